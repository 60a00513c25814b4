"""`rllib-dqn` as a Trainer: the schedules of `dqn`, played on RLlib's stock DQN."""

import logging
import warnings
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from statistics import fmean

from fedrl.dqn.agent import RECENT_EPISODES, STEPS_A_ROW
from fedrl.dqn.behaviour import q_model
from fedrl.dqn.examiner import Examiner
from fedrl.environments import make_env, user_modules
from fedrl.episodes import Stepper
from fedrl.job.schema import Job
from fedrl.job.stock_dqn import StockDQNSettings
from fedrl.runs.policy import Policy
from fedrl.runs.trainer import Metrics, State, Trainer
from fedrl.runtime.session import session


class StockTrainer(Trainer):
    """RLlib's algorithm exists only while `running`, since it needs Ray."""

    unit = "env_step"

    def __init__(self, job: Job) -> None:
        assert isinstance(job.algorithm, StockDQNSettings)
        self.settings = job.algorithm.resolved()
        self.job = job.model_copy(update={"algorithm": self.settings})
        with closing(make_env(job)) as env:
            self._examiner = Examiner(job, q_model(self.settings, Stepper(env), job.seed))
        self.reports = self._examiner.reports | {"train_return"}
        self._steps = self._episodes = self._losses = 0
        self._recent: deque[float] = deque(maxlen=RECENT_EPISODES)
        self._new_returns: list[float] = []
        self._restored: State | None = None

    @property
    def position(self) -> int:
        return self._steps

    @contextmanager
    def running(self, address: str | None) -> Iterator[None]:
        resources = self.job.resources
        with session(address, user_modules(self.job)), _quiet_and_serial(), ExitStack() as stack:
            from fedrl.rllib.stock import PacedDQN, stock_config
            from fedrl.runtime.resources import require

            require([{"CPU": resources.cpus or 1}] * resources.env_runners)
            self.algorithm = PacedDQN(stock_config(self.job, self.settings, self._steps))
            stack.callback(self.algorithm.stop)
            self._filled_at = self._steps + (self.settings.learning_starts or 0)
            self._epsilon = 1.0
            if self._restored:
                self.algorithm.set_arrays(self._restored)
                logging.getLogger("fedrl").warning(
                    "rllib-dqn keeps no replay in checkpoints. It gathers a new one until env step %d.",
                    self._filled_at,
                )
            self._set_epsilon()
            yield

    def finished(self) -> str | None:
        goal = self.job.stop.train_return
        if goal is not None and len(self._recent) == RECENT_EPISODES and fmean(self._recent) >= goal:
            return "train_return"
        return "episodes" if self.settings.episodes and self._episodes >= self.settings.episodes else None

    def advance(self, until: int) -> list[Metrics]:
        rows = []
        while self._steps < until and not self.finished():
            self._burst(min(until, self._next(self.settings.train_every), self._next(STEPS_A_ROW)))
            if self._steps % STEPS_A_ROW == 0:
                rows.append(self._close_row())
        return rows

    def evaluate(self) -> Metrics:
        return {**self._counts(), **self._briefed_examiner().evaluate(self.job, self._steps)}

    def summary(self) -> Metrics:
        return {**self._counts(), **self._briefed_examiner().summary(self.job, self._steps)}

    def policy(self) -> Policy:
        return self._briefed_examiner().policy(self._steps)

    def fingerprint(self) -> int:
        return self._examiner.fingerprint()

    def close(self) -> None:
        self._examiner.env.close()

    def get_state(self) -> State:
        return {
            "learner": self.algorithm.learner.get_arrays(),
            "examiner": self._examiner.get_state(),
            "counts": [self._steps, self._episodes],
            "recent": list(self._recent),
            "new_returns": list(self._new_returns),
        }

    def set_state(self, state: State) -> None:
        self._restored = state["learner"]
        self._examiner.set_state(state["examiner"])
        self._steps, self._episodes = state["counts"]
        self._recent, self._new_returns = deque(state["recent"], RECENT_EPISODES), list(state["new_returns"])

    def _next(self, every: int) -> int:
        return self._steps - self._steps % every + every

    def _burst(self, until: int) -> None:
        settings = self.settings
        whole = until % settings.train_every == 0
        updates = settings.updates if whole and until >= self._filled_at else 0
        progress = min(until / (settings.lr_steps or 1), 1.0)
        lr = settings.lr * (1 - (1 - settings.lr_decay) * progress)
        beta = settings.priority_beta + (1 - settings.priority_beta) * progress
        returns = self.algorithm.burst(until - self._steps, self._epsilon, updates, lr, beta)
        self._steps = until
        self._episodes += len(returns)
        self._losses += updates
        self._recent += returns
        self._new_returns += returns
        if whole:
            self._set_epsilon()

    def _set_epsilon(self) -> None:
        if self._steps >= (self.settings.learning_starts or 0):
            counts = {
                "step": self._steps,
                "episode": self._episodes,
                "update": self.algorithm.learner.updates,
            }
            self._epsilon = self.settings.epsilon.at(counts[self.settings.epsilon.unit])

    def _counts(self) -> Metrics:
        counts = {"episodes": self._episodes, "updates": self.algorithm.learner.updates}
        return {**counts, "mean_return": fmean(self._recent)} if self._recent else counts

    def _close_row(self) -> Metrics:
        learner = self.algorithm.learner
        row = {"env_steps": self._steps, **self._counts(), "epsilon": self._epsilon}
        row["episode_returns"] = self._new_returns
        if self._losses:
            row["loss"] = learner.loss / self._losses
        self._new_returns, learner.loss, self._losses = [], 0.0, 0
        self.algorithm.metrics.reduce()  # else RLlib's own metrics pile up
        return row

    def _briefed_examiner(self) -> Examiner:
        self._examiner.model.network.set_parameters(self.algorithm.learner.network.flat_parameters())
        return self._examiner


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
