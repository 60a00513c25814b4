"""`rllib-dqn` as a Trainer: the schedules of `dqn`, played on RLlib's stock DQN."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from importlib import import_module

from fedrl.algorithms.dqn.behaviour import epsilon_schedule, q_model
from fedrl.algorithms.dqn.episode_stats import STEPS_A_ROW, EpisodeStats
from fedrl.algorithms.dqn.evaluator import DQNEvaluator
from fedrl.algorithms.dqn.stock_settings import StockDQNSettings
from fedrl.algorithms.dqn.trainer import BaseDQNTrainer, warn_of_idle_settings
from fedrl.core.env_runner import EnvRunner
from fedrl.core.environments import make_env
from fedrl.core.sections import Setup
from fedrl.core.trainer import Metrics, State
from fedrl.runtime.private import supported_ray
from fedrl.runtime.session import session
from fedrl.stopping import check_stop
from fedrl.user_code import user_modules


class StockTrainer(BaseDQNTrainer):
    """RLlib's algorithm exists only while `running`, since it needs Ray."""

    settings: StockDQNSettings

    def __init__(self, settings: StockDQNSettings, setup: Setup) -> None:
        settings = settings.resolved()
        with closing(make_env(setup)) as env:
            runner = EnvRunner(env)
            super().__init__(settings, setup, q_model(settings, runner, setup.seed), runner.spaces)
        self._steps = 0
        self._stats = EpisodeStats(self.settings.episodes, setup.stop.train_return)
        self._schedule = epsilon_schedule(self.settings)
        self._restored: State | None = None
        self._rows: list[Metrics] = []

    @property
    def position(self) -> int:
        return self._steps

    @contextmanager
    def running(self, address: str | None) -> Iterator[None]:
        resources = self.setup.resources
        warn_of_idle_settings(self.settings)
        with (
            session(address, user_modules(self.setup), _import_rllib),
            _quiet_and_serial(),
            ExitStack() as stack,
        ):
            _import_rllib()
            from fedrl.rllib.stock import PacedDQN, stock_config
            from fedrl.runtime.resources import require

            require([{"CPU": resources.cpus or 1}] * resources.env_runners)
            self.algorithm = PacedDQN(stock_config(self.setup, self.settings, self._steps))
            stack.callback(self.algorithm.stop)
            self._filled_at = self._steps + (self.settings.learning_starts or 0)
            if self._restored:
                self.algorithm.set_arrays(self._restored)
                logging.getLogger("fedrl").warning(
                    "rllib-dqn keeps no replay in checkpoints. It gathers a new one until env step %d.",
                    self._filled_at,
                )
            self._set_epsilon()
            yield

    def finished(self) -> str | None:
        return self._stats.finished

    def advance(self, until: int) -> list[Metrics]:
        while self._steps < until and not self.finished():
            check_stop()
            self._burst(min(until, self._next(self.settings.train_every), self._next(STEPS_A_ROW)))
            if self._steps % STEPS_A_ROW == 0:
                self._rows.append(self.flush())
        return self.take_rows()

    def take_rows(self) -> list[Metrics]:
        rows, self._rows = self._rows, []
        return rows

    def flush(self) -> Metrics:
        self.algorithm.metrics.reduce()  # else RLlib's own metrics pile up
        return self._stats.close_row(self._steps, self.algorithm.learner.updates, self._epsilon)

    def evaluate(self) -> Metrics:
        return {**self._counts(), **super().evaluate()}

    def get_state(self) -> State:
        return {
            "learner": self.algorithm.learner.get_arrays(),
            "examiner": self._evaluator.get_state(),
            "steps": self._steps,
            "tally": self._stats.get_state(),
        }

    def set_state(self, state: State) -> None:
        self._restored = state["learner"]
        self._evaluator.set_state(state["examiner"])
        self._steps = state["steps"]
        self._stats.set_state(state["tally"])

    def _next(self, every: int) -> int:
        return self._steps - self._steps % every + every

    def _burst(self, until: int) -> None:
        from fedrl.rllib.stock_runner import prepare_steps

        settings = self.settings
        whole = until % settings.train_every == 0
        updates = settings.updates if whole and until >= self._filled_at else 0
        progress = min(until / (settings.lr_steps or 1), 1.0)
        lr = settings.lr * (1 - (1 - settings.lr_decay) * progress)
        beta = settings.priority_beta + (1 - settings.priority_beta) * progress
        prepare_steps(self.algorithm.env_runner_group, self._steps, until, self._epsilon)
        returns = self.algorithm.burst(updates, lr, beta)
        self._steps = until
        for total in returns:
            self._stats.end_episode(total)
        learner = self.algorithm.learner
        self._stats.loss += learner.loss
        self._stats.losses += updates
        learner.loss = 0.0
        if whole:
            self._set_epsilon()

    def _set_epsilon(self) -> None:
        self._epsilon = self._schedule(self._steps, self._stats.episodes, self.algorithm.learner.updates)

    def _counts(self) -> Metrics:
        return self._stats.counts(self.algorithm.learner.updates)

    def _current_evaluator(self) -> DQNEvaluator:
        self._evaluator.model.network.set_parameters(self.algorithm.learner.network.flat_parameters())
        return self._evaluator


@supported_ray()
def _import_rllib() -> None:
    import_module("fedrl.rllib.stock")


@contextmanager
def _quiet_and_serial() -> Iterator[None]:
    """One torch thread, and none of RLlib's notices."""
    import torch

    with ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)
        notices = logging.getLogger("ray.rllib")
        stack.callback(notices.setLevel, notices.level)
        notices.setLevel(logging.CRITICAL)
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", module=r"(ray|gymnasium)\b")
        yield
