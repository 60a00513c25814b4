"""`value-iteration` and `policy-iteration`."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fedrl.algorithms.tabular.limits import check_reward
from fedrl.algorithms.tabular.settings import PlanningSettings
from fedrl.core.environments import make_env
from fedrl.core.finite_models import checksum, required_model
from fedrl.core.policy import Policy
from fedrl.core.sections import Setup
from fedrl.core.trainer import Metrics, State, Trainer
from fedrl.errors import InputError, RunError
from fedrl.storage.spreadsheet import write_solution
from fedrl.tabular.evaluation import action_values
from fedrl.tabular.exact_evaluator import ExactEvaluator
from fedrl.tabular.planning import PolicyIteration, Solution, ToleranceError, ValueIteration
from fedrl.tabular.policies import deterministic
from fedrl.tabular.scales import smallest_reward, solve_by_scales


class PlanningTrainer(Trainer):
    unit = "iteration"

    def __init__(self, settings: PlanningSettings, setup: Setup) -> None:
        with make_env(setup) as env:
            self.model = required_model(setup, env, settings.name)
            self._spaces = env.observation_space, env.action_space
        check_reward(np.abs(self.model.rewards).max())
        self.settings, self.setup, self.gamma = settings, setup, settings.gamma
        self._must_prove, self._at_rounding = settings.tolerance is not None, False
        tolerance = settings.tolerance or 1e-9 * smallest_reward(self.model)
        method = ValueIteration if settings.name == "value-iteration" else PolicyIteration
        try:
            self.planner = method(self.model, self.gamma, tolerance)
        except ValueError as error:
            raise InputError(str(error)) from error

    @property
    def position(self) -> int:
        return self.planner.iterations

    def finished(self) -> str | None:
        return "tolerance" if self.planner.done else "rounding" if self._at_rounding else None

    def advance(self, until: int) -> list[Metrics]:
        rows = []
        while self.position < until and not self.finished():
            try:
                self.planner.step()
            except ToleranceError as error:
                if self._must_prove:
                    raise RunError(str(error)) from error
                self._at_rounding = True
                break
            rows.append({"iterations": self.position, "error_bound": self.planner.error_bound})
        return rows

    def evaluate(self) -> Metrics:
        return {"value": float(self.model.initial @ self._policy_values())}

    def summary(self) -> Metrics:
        solution, values, start = self._solution(), self._policy_values(), self.model.initial
        value, policy = float(start @ values), deterministic(solution.actions, self.model.mask)
        return {
            "value": value,
            **ExactEvaluator(self.model, self.gamma).within_limit(value, policy),
            "optimal_value": float(start @ self._optimum.values),
            # State by state, so that a huge value in one cannot round away the loss in another.
            "gap": float(start @ np.maximum(self._optimum.values - values, 0.0)),
            "terminal_states": int(np.count_nonzero(~self.model.mask.any(axis=1))),
            "error_bound": solution.error_bound,
            "loss_bound": solution.loss_bound,
        }

    def policy(self) -> Policy:
        """Its scores are the action values, with the planner's own choice first among near equals."""
        solution = self._solution()
        scores = action_values(self.model, solution.values, self.gamma, invalid=0.0)
        best = np.max(scores, axis=1, initial=-np.finfo(float).max, where=self.model.mask)
        scores[np.arange(self.model.states), solution.actions] = np.nextafter(best, np.inf)
        return Policy.tabular(*self._spaces, scores, self.model.mask, stochastic=False)

    def write_extras(self, directory: Path) -> None:
        solution = self._solution()
        write_solution(directory / "policy.csv", self.model, *self._spaces, solution.actions, solution.values)

    def fingerprint(self) -> int:
        return checksum([self.model])

    def get_state(self) -> State:
        return {**self.planner.get_state(), "at_rounding": self._at_rounding}

    def set_state(self, state: State) -> None:
        self.planner.set_state(state)
        self._at_rounding = state["at_rounding"] and not self._must_prove

    @cached_property
    def _optimum(self) -> Solution:
        """It goes on from the planner's values. Ask only once those are final, or its bits may not repeat."""
        return solve_by_scales(self.model, self.gamma, self.planner.get_state())

    def _solution(self) -> Solution:
        return self._optimum if self._at_rounding else self.planner.solution

    def _policy_values(self) -> NDArray[np.float64]:
        """The policy's exact values: the optimum of the model that allows nothing else."""
        actions = self._solution().actions
        if self.finished() and np.array_equal(actions, self._optimum.actions):
            return self._optimum.values
        taken = deterministic(actions, self.model.mask) > 0
        only = replace(self.model, mask=taken, rewards=self.model.rewards * taken)
        # From zeros: the planner's rounding is of another scale.
        return solve_by_scales(only, self.gamma).values
