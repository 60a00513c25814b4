"""DQN as a job. The agent steps its env and learns in this process."""

import logging
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

from fedrl.algorithms.dqn.agent import DQNAgent
from fedrl.algorithms.dqn.evaluator import DQNEvaluator
from fedrl.algorithms.dqn.settings import DQNSettings
from fedrl.algorithms.dqn.warm_up import warm_up
from fedrl.core.environments import make_env
from fedrl.core.model import Model
from fedrl.core.policy import Policy
from fedrl.core.sections import Setup
from fedrl.core.spaces import Spaces, check_spaces
from fedrl.core.trainer import Metrics, State, Trainer, warn_unused

_SWITCHES = {"priority_alpha": "prioritized", "priority_beta": "prioritized", "her_goals": "her"}


class BaseDQNTrainer(Trainer):
    """How fedrl's DQN and RLlib's are both evaluated: through `model`, for an agent with these `spaces`."""

    unit = "env_step"
    settings: DQNSettings

    def __init__(self, settings: DQNSettings, setup: Setup, model: Model, spaces: Spaces) -> None:
        self.settings, self.setup = settings, setup
        self._evaluator = DQNEvaluator(setup, model)
        check_spaces(self._evaluator.runner.spaces, "The evaluation env", spaces, "the agent")
        self.reports = self._evaluator.reports | {"train_return"}

    def evaluate(self) -> Metrics:
        return self._current_evaluator().evaluate(self.setup.evaluation, self.position)

    def summary(self) -> Metrics:
        return {**self._counts(), **self._current_evaluator().summary(self.setup.evaluation, self.position)}

    def policy(self) -> Policy:
        return self._current_evaluator().policy(self.position)

    def fingerprint(self) -> int:
        return self._evaluator.fingerprint()

    def close(self) -> None:
        self._evaluator.runner.env.close()

    @abstractmethod
    def _counts(self) -> Metrics: ...

    def _current_evaluator(self) -> DQNEvaluator:
        """The evaluator, with the present weights in its model."""
        return self._evaluator


class DQNTrainer(BaseDQNTrainer):
    def __init__(self, settings: DQNSettings, setup: Setup) -> None:
        self.agent = agent = DQNAgent(settings, make_env(setup), setup.seed, setup.stop.train_return)
        super().__init__(agent.settings, setup, agent.model, agent.runner.spaces)

    @property
    def position(self) -> int:
        return self.agent.steps

    @contextmanager
    def running(self, address: str | None) -> Iterator[None]:
        warn_of_idle_settings(self.settings)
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

    def close(self) -> None:
        self.agent.runner.env.close()
        super().close()

    def get_state(self) -> State:
        return {"agent": self.agent.get_state(), "examiner": self._evaluator.get_state()}

    def set_state(self, state: State) -> None:
        self.agent.set_state(state["agent"])
        self._evaluator.set_state(state["examiner"])

    def _counts(self) -> Metrics:
        return self.agent.stats.counts(self.agent.learner.updates)


def warn_of_idle_settings(settings: DQNSettings) -> None:
    warn = logging.getLogger("fedrl").warning
    if (settings.learning_starts or 0) >= settings.steps:
        warn("algorithm.learning_starts is not below algorithm.steps, so this run will learn nothing.")
    for key, switch in _SWITCHES.items():
        if not getattr(settings, switch) and getattr(settings, key) != DQNSettings.model_fields[key].default:
            warn("algorithm.%s does nothing without algorithm.%s.", key, switch)
