"""DQN as a job. The agent steps its env and learns in this process."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from fedrl.algorithms.dqn.agent import DQNAgent
from fedrl.algorithms.dqn.evaluator import DQNEvaluator
from fedrl.algorithms.dqn.settings import DQNSettings
from fedrl.algorithms.dqn.warm_up import warm_up
from fedrl.core.environments import make_env
from fedrl.core.policy import Policy
from fedrl.core.sections import Setup
from fedrl.core.spaces import check_spaces
from fedrl.core.trainer import Metrics, State, Trainer, warn_unused

_SWITCHES = {"priority_alpha": "prioritized", "priority_beta": "prioritized", "her_goals": "her"}


class DQNTrainer(Trainer):
    unit = "env_step"

    def __init__(self, settings: DQNSettings, setup: Setup) -> None:
        self.settings = settings = settings.resolved()
        self.setup = setup
        self.agent = DQNAgent(settings, make_env(setup), setup.seed, setup.stop.train_return)
        self._evaluator = DQNEvaluator(self.setup, self.agent.model)
        check_spaces(
            self._evaluator.runner.spaces, "The evaluation env", self.agent.runner.spaces, "the agent"
        )
        self.reports = self._evaluator.reports | {"train_return"}

    @property
    def position(self) -> int:
        return self.agent.steps

    @contextmanager
    def running(self, address: str | None) -> Iterator[None]:
        warn_of_idle_settings(self.agent.settings)
        warn_unused(address)
        warm_up(self.agent)
        yield

    def finished(self) -> str | None:
        return self.agent.finished

    def advance(self, until: int) -> list[Metrics]:
        self.agent.collect(until)
        return self.agent.take_rows()

    def take_rows(self) -> list[Metrics]:
        return self.agent.take_rows()

    def flush(self) -> Metrics:
        return self.agent.close_row()

    def evaluate(self) -> Metrics:
        return self._evaluator.evaluate(self.setup.evaluation, self.position)

    def summary(self) -> Metrics:
        counts = self.agent.stats.counts(self.agent.learner.updates)
        return {**counts, **self._evaluator.summary(self.setup.evaluation, self.position)}

    def policy(self) -> Policy:
        return self._evaluator.policy(self.position)

    def close(self) -> None:
        self.agent.runner.env.close()
        self._evaluator.runner.env.close()

    def fingerprint(self) -> int:
        return self._evaluator.fingerprint()

    def get_state(self) -> State:
        return {"agent": self.agent.get_state(), "examiner": self._evaluator.get_state()}

    def set_state(self, state: State) -> None:
        self.agent.set_state(state["agent"])
        self._evaluator.set_state(state["examiner"])


def warn_of_idle_settings(settings: DQNSettings) -> None:
    warn = logging.getLogger("fedrl").warning
    if (settings.learning_starts or 0) >= settings.steps:
        warn("algorithm.learning_starts is not below algorithm.steps, so this run will learn nothing.")
    for key, switch in _SWITCHES.items():
        if not getattr(settings, switch) and getattr(settings, key) != DQNSettings.model_fields[key].default:
            warn("algorithm.%s does nothing without algorithm.%s.", key, switch)
