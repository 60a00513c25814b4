"""DQN as a job. It checks the job without Ray, and then trains through the RLlib algorithm."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TYPE_CHECKING

from fedrl.algorithms.dqn.agent import Agent
from fedrl.algorithms.dqn.examiner import Examiner
from fedrl.algorithms.dqn.settings import DQNSettings
from fedrl.algorithms.dqn.warm_up import warm_up
from fedrl.core.environments import Env, make_env
from fedrl.core.policy import Policy
from fedrl.core.sections import Setup
from fedrl.core.trainer import Metrics, State, Trainer, warn_unused
from fedrl.rllib.importing import import_rllib
from fedrl.runtime.session import session
from fedrl.user_code import user_modules

if TYPE_CHECKING:
    from fedrl.rllib import FastDQN, FastDQNConfig

_SWITCHES = {"priority_alpha": "prioritized", "priority_beta": "prioritized", "her_goals": "her"}


class DQNTrainer(Trainer):
    unit = "env_step"
    algorithm: "FastDQN"
    """Exists while the trainer is `running`."""

    def __init__(self, settings: DQNSettings, setup: Setup) -> None:
        self.settings = settings = settings.resolved()
        self.setup = setup
        self.agent = Agent(settings, make_env(setup), setup.seed, setup.stop.train_return)
        self._examiner = Examiner(self.setup, self.agent.model)
        self._examiner.runner.check_spaces(self.agent.runner.spaces, "The evaluation")
        self.reports = self._examiner.reports | {"train_return"}

    @property
    def position(self) -> int:
        return self.agent.steps

    @contextmanager
    def running(self, address: str | None) -> Iterator[None]:
        warn_of_idle_settings(self.agent.settings)
        with ExitStack() as stack:
            if self.setup.resources.env_runners:
                stack.enter_context(session(address, user_modules(self.setup), import_rllib))
            else:
                warn_unused(address)
            import_rllib(needs_torch=bool(self.setup.resources.env_runners))
            from fedrl.rllib import FastDQN

            warm_up(self.agent)
            self.algorithm = FastDQN(self._config(), agent=self.agent)
            stack.callback(self.algorithm.stop)
            yield

    def finished(self) -> str | None:
        return self.agent.finished

    def advance(self, until: int) -> list[Metrics]:
        self.algorithm.train(until)
        return self.algorithm.rows

    def flush(self) -> Metrics:
        return self.agent.close_row()

    def evaluate(self) -> Metrics:
        return self._examiner.evaluate(self.setup, self.position)

    def summary(self) -> Metrics:
        counts = self.agent.stats.counts(self.agent.learner.updates)
        return {**counts, **self._examiner.summary(self.setup, self.position)}

    def policy(self) -> Policy:
        return self._examiner.policy(self.position)

    def close(self) -> None:
        self.agent.runner.env.close()
        self._examiner.env.close()

    def fingerprint(self) -> int:
        return self._examiner.fingerprint()

    def get_state(self) -> State:
        return {"agent": self.agent.get_state(), "examiner": self._examiner.get_state()}

    def set_state(self, state: State) -> None:
        self.agent.set_state(state["agent"])
        self._examiner.set_state(state["examiner"])

    def _config(self) -> "FastDQNConfig":
        from fedrl.rllib import FastDQNConfig

        setup, resources = self.setup, self.setup.resources
        config = FastDQNConfig().training(**self.settings.model_dump(exclude={"name"}))
        return config.update_from_dict(
            {
                "env": partial(_job_env, setup),
                "seed": setup.seed,
                "num_env_runners": resources.env_runners,
                "num_cpus_per_env_runner": resources.cpus or 1,
            }
        )


def warn_of_idle_settings(settings: DQNSettings) -> None:
    warn = logging.getLogger("fedrl").warning
    if (settings.learning_starts or 0) >= settings.steps:
        warn("algorithm.learning_starts is not below algorithm.steps, so this run will learn nothing.")
    for key, switch in _SWITCHES.items():
        if not getattr(settings, switch) and getattr(settings, key) != DQNSettings.model_fields[key].default:
            warn("algorithm.%s does nothing without algorithm.%s.", key, switch)


def _job_env(setup: Setup, context: object) -> Env:
    return make_env(setup)
