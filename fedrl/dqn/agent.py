"""DQN's training loop: act, remember, update."""

from collections import deque
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedrl.dqn.behaviour import explore, q_model
from fedrl.dqn.goals import Goals
from fedrl.dqn.learner import Learner, Mask
from fedrl.environments import Env
from fedrl.episodes import Stepper
from fedrl.job.dqn import DQNSettings
from fedrl.networks.features import Features
from fedrl.tabular.sampling import random_bits

STEPS_A_ROW = 1000
RECENT_EPISODES = 100


class Agent:
    """`collect` steps its own env. Steps made elsewhere go through `begin`, `observe` and `end_episode`."""

    def __init__(self, settings: DQNSettings, env: Env, seed: int, train_return: float | None = None) -> None:
        self.settings = settings = settings.resolved()
        self.stepper = Stepper(env, seed, "train")
        self.model = q_model(settings, self.stepper, seed)
        self.learner = Learner(settings, self.model, seed, Goals(env) if settings.her else None)
        self.steps = self.episodes = 0
        self.recent: deque[float] = deque(maxlen=RECENT_EPISODES)
        self.recent_lengths: deque[int] = deque(maxlen=RECENT_EPISODES)
        self.train_return = train_return
        """Stop when the mean return of the recent episodes reaches this."""
        self.finished: str | None = None
        """Why `collect` takes no more steps."""
        self._key = np.uint64(random_bits(seed, 0))
        self._rows: list[dict[str, Any]] = []
        self._new_returns: list[float] = []
        self._loss, self._losses = 0.0, 0
        self._adopted = False
        self._begin_own()

    def adopt(self, features: Features) -> None:
        """Go on from weights that were written into the network, and that expect these features."""
        self.model.set_features(features)
        self._adopted = True
        if self.learner.target:
            self.learner.target.follow(self.model.network, 1.0)

    def collect(self, until: int) -> None:
        stepper, model = self.stepper, self.model
        while self.steps < until and not self.finished:
            action = explore(model, stepper, self.epsilon(), self._key, self.steps)
            reward, terminated, truncated = stepper.step(action)
            self.observe(
                action, reward, terminated, stepper.observation, stepper.mask if stepper.masked else None
            )
            if terminated or truncated:
                self.end_episode(stepper.total, len(stepper.taken))
                stepper.reset(stepper.episode + 1)
                self._begin_own()

    def epsilon(self) -> float:
        settings = self.settings
        if self.steps < (settings.learning_starts or 0):
            return 1.0
        unit = settings.epsilon.unit
        return settings.epsilon.at(
            self.steps if unit == "step" else self.episodes if unit == "episode" else self.learner.updates
        )

    def begin(self, observation: NDArray[Any], mask: Mask) -> None:
        self.learner.begin(observation, mask)

    def observe(
        self, action: int, reward: float, terminated: bool, observation: NDArray[Any], mask: Mask
    ) -> None:
        """Remember a step, and update if it is time to."""
        settings, learner = self.settings, self.learner
        learner.remember(action, reward, terminated, observation, mask)
        self.steps = steps = self.steps + 1
        if steps % settings.train_every == 0 and steps >= (settings.learning_starts or 0):
            if not learner.updates and not self._adopted:
                learner.fit_scales()
            progress = min(steps / (settings.lr_steps or 1), 1.0)
            for _ in range(settings.updates):
                self._loss += learner.update(progress)
            self._losses += settings.updates
        if steps % STEPS_A_ROW == 0:
            self.close_row()

    def end_episode(self, total: float, length: int) -> None:
        self.episodes += 1
        self.recent_lengths.append(length)
        self.recent.append(total)
        self._new_returns.append(total)
        self._check_finished()

    def close_row(self) -> None:
        """Sum up the steps since the last row of metrics."""
        row = {
            "env_steps": self.steps,
            **self.counts(),
            "epsilon": self.epsilon(),
            "episode_returns": self._new_returns,
        }
        if self._losses:
            row["loss"] = self._loss / self._losses
        self._rows.append(row)
        self._new_returns, self._loss, self._losses = [], 0.0, 0

    def take_rows(self) -> list[dict[str, Any]]:
        rows, self._rows = self._rows, []
        return rows

    def counts(self) -> dict[str, Any]:
        counts = {"episodes": self.episodes, "updates": self.learner.updates}
        return {**counts, "mean_return": fmean(self.recent)} if self.recent else counts

    def get_state(self) -> dict[str, Any]:
        """Its arrays may be the live ones: save or copy them before training on."""
        return {
            "learner": self.learner.get_state(),
            "features": vars(self.model.features),
            "episode": self.stepper.get_state(),
            "counts": [self.steps, self.episodes, self._loss, self._losses, self._adopted],
            "recent": list(self.recent),
            "recent_lengths": list(self.recent_lengths),
            "new_returns": list(self._new_returns),
        }

    def set_state(self, state: dict[str, Any]) -> None:
        self.learner.set_state(state["learner"])
        self.model.set_features(Features(**state["features"]))
        self.steps, self.episodes, self._loss, self._losses, self._adopted = state["counts"]
        self.recent = deque(state["recent"], RECENT_EPISODES)
        self.recent_lengths = deque(state["recent_lengths"], RECENT_EPISODES)
        self._new_returns, self._rows = list(state["new_returns"]), []
        followed, replay = self.stepper.set_state(state["episode"]), self.learner.replay
        own = self.stepper.observation.astype(replay.observations.dtype)
        # After steps made elsewhere, the newest observation is not from this env.
        if not (followed and np.array_equal(replay.observations[replay.newest], own)):
            self._begin_own()
        self._check_finished()

    def _begin_own(self) -> None:
        self.begin(self.stepper.observation, self.stepper.mask if self.stepper.masked else None)

    def _check_finished(self) -> None:
        recent, self.finished = self.recent, None
        if self.settings.episodes and self.episodes >= self.settings.episodes:
            self.finished = "episodes"
        if (
            self.train_return is not None
            and len(recent) == RECENT_EPISODES
            and fmean(recent) >= self.train_return
        ):
            self.finished = "train_return"
