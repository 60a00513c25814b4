"""`value-iteration` and `policy-iteration`."""

from pathlib import Path

import numpy as np

from fedrl.environments import checksum, make_env, required_model
from fedrl.errors import RunError
from fedrl.job.schema import Job
from fedrl.job.tabular import PlanningSettings
from fedrl.runs.policy import Policy
from fedrl.runs.spreadsheet import write_solution
from fedrl.runs.trainer import Metrics, State, Trainer
from fedrl.tabular.evaluation import action_values
from fedrl.tabular.planning import PolicyIteration, ToleranceError, ValueIteration
from fedrl.tabular.yardstick import Yardstick


class PlanningTrainer(Trainer):
    unit = "iteration"

    def __init__(self, job: Job) -> None:
        settings = job.algorithm
        assert isinstance(settings, PlanningSettings)
        with make_env(job) as env:
            self.model = required_model(job, env)
            self._spaces = env.observation_space, env.action_space
        largest_value = (np.abs(self.model.rewards).max() or 1.0) / (1 - settings.gamma)
        tolerance = settings.tolerance or float(f"{1e-9 * largest_value:.0e}")
        self.job = job.with_algorithm(tolerance=tolerance)
        method = ValueIteration if settings.name == "value-iteration" else PolicyIteration
        self.planner = method(self.model, settings.gamma, tolerance)

    @property
    def position(self) -> int:
        return self.planner.iterations

    def finished(self) -> str | None:
        return "tolerance" if self.planner.done else None

    def advance(self, until: int) -> list[Metrics]:
        rows = []
        while self.position < until and not self.planner.done:
            try:
                self.planner.step()
            except ToleranceError as error:
                raise RunError(str(error)) from error
            rows.append({"iterations": self.position, "error_bound": self.planner.error_bound})
        return rows

    def evaluate(self) -> Metrics:
        yardstick = Yardstick(self.model, self.job.algorithm.gamma)
        return {"value": yardstick.value_of_actions(self.planner.solution.actions)}

    def summary(self) -> Metrics:
        solution, value = self.planner.solution, self.evaluate()["value"]
        optimum = float(self.model.initial @ solution.values)
        return {
            "value": value,
            "optimal_value": optimum,
            "gap": max(optimum - value, 0.0),
            "error_bound": solution.error_bound,
            "loss_bound": solution.loss_bound,
        }

    def policy(self) -> Policy:
        """Its scores are the action values, with the planner's own choice first among near equals."""
        solution = self.planner.solution
        scores = action_values(self.model, solution.values, self.job.algorithm.gamma, invalid=0.0)
        best = np.max(scores, axis=1, initial=-np.finfo(float).max, where=self.model.mask)
        scores[np.arange(self.model.states), solution.actions] = np.nextafter(best, np.inf)
        return Policy.tabular(*self._spaces, scores, self.model.mask, stochastic=False)

    def write_extras(self, directory: Path) -> None:
        solution = self.planner.solution
        write_solution(directory / "policy.csv", self.model, *self._spaces, solution.actions, solution.values)

    def fingerprint(self) -> int:
        return checksum([self.model])

    def get_state(self) -> State:
        return self.planner.get_state()

    def set_state(self, state: State) -> None:
        self.planner.set_state(state)
