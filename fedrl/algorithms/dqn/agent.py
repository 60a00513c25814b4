"""DQN's training loop: act, remember, update."""

from collections import deque
from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedrl.algorithms.dqn.behaviour import epsilon_schedule, explore, q_model
from fedrl.algorithms.dqn.episode_stats import RECENT_EPISODES, STEPS_A_ROW, EpisodeStats
from fedrl.algorithms.dqn.goals import Goals
from fedrl.algorithms.dqn.learner import Learner, Mask
from fedrl.algorithms.dqn.settings import DQNSettings
from fedrl.core.env_runner import EnvRunner
from fedrl.core.environments import Env
from fedrl.core.features import Features
from fedrl.errors import Interrupted
from fedrl.tabular.sampling import random_bits


class DQNAgent:
    """`collect` steps its own env. Steps made elsewhere go through `begin` and `observe`."""

    def __init__(self, settings: DQNSettings, env: Env, seed: int, train_return: float | None = None) -> None:
        self.settings = settings = settings.resolved()
        self.runner = EnvRunner(env, seed, "train")
        self.model = q_model(settings, self.runner, seed)
        self.learner = Learner(settings, self.model, seed, Goals(env) if settings.her else None)
        self.steps = 0
        self.stats = EpisodeStats(settings.episodes, train_return)
        self.recent_lengths: deque[int] = deque(maxlen=RECENT_EPISODES)
        self._epsilon = epsilon_schedule(settings)
        self._key = np.uint64(random_bits(seed, 0))
        self._rows: list[dict[str, Any]] = []
        self._adopted = False
        self._cut: str | None = None
        """The call of the env that was interrupted."""
        self._begin_own()

    @property
    def episodes(self) -> int:
        return self.stats.episodes

    @property
    def finished(self) -> str | None:
        return self.stats.finished

    def adopt(self, features: Features) -> None:
        """Go on from weights that were written into the network, and that expect these features."""
        self.model.set_features(features)
        numbers = features.scale[features.categories == 0]
        self._adopted = bool(numbers.any() or not len(numbers))  # else they come from before the first fit
        if self.learner.target:
            self.learner.target.polyak_update(self.model.network, 1.0)

    def collect(self, until: int) -> None:
        runner, model, stats = self.runner, self.model, self.stats
        with runner.generators:
            while self.steps < until and not stats.finished:
                action = explore(model, runner, self.epsilon(), self._key, self.steps)
                try:
                    reward, terminated, truncated = runner.step(action)
                except Interrupted:
                    self._cut = "step"
                    raise
                episode = (runner.total, len(runner.taken)) if terminated or truncated else None
                mask = runner.mask if runner.masked else None
                self.observe(action, reward, terminated, runner.observation, mask, episode)
                if episode:
                    self._cut = "reset"
                    runner.reset(runner.episode + 1)
                    self._cut = None
                    self._begin_own()

    def epsilon(self) -> float:
        return self._epsilon(self.steps, self.stats.episodes, self.learner.updates)

    def begin(self, observation: NDArray[Any], mask: Mask) -> None:
        self.learner.begin(observation, mask)

    def observe(
        self,
        action: int,
        reward: float,
        terminated: bool,
        observation: NDArray[Any],
        mask: Mask,
        episode: tuple[float, int] | None,
    ) -> None:
        """Remember a step, and update if it is time to. `episode` is the return and length of one it ends."""
        learner, stats = self.learner, self.stats
        settings = learner.settings
        if episode and self.model.features.one_hot:  # no action follows, so envs let it leave its space
            layout = self.model.layout
            nearest = np.where(layout.categorical, observation.clip(layout.low, layout.high), 0)
            observation = np.where(layout.categorical, nearest.astype(observation.dtype), observation)
        learner.remember(action, reward, terminated, observation, mask)
        if learner.hindsight:
            learner.hindsight.check_reward(reward)
        self.steps = steps = self.steps + 1
        if steps % settings.train_every == 0 and steps >= (settings.learning_starts or 0):
            learner.check_scales(self._adopted)
            span = settings.lr_steps or 1
            progress = steps / span if steps < span else 1.0
            for _ in range(settings.updates):
                stats.loss += learner.update(progress)
            stats.losses += settings.updates
        if episode:
            stats.end_episode(episode[0])
            self.recent_lengths.append(episode[1])
        if steps % STEPS_A_ROW == 0:
            self._rows.append(self.close_row())

    def close_row(self) -> dict[str, Any]:
        return self.stats.close_row(self.steps, self.learner.updates, self.epsilon())

    def take_rows(self) -> list[dict[str, Any]]:
        rows, self._rows = self._rows, []
        return rows

    def get_state(self) -> dict[str, Any]:
        """Its arrays may be the live ones: save or copy them before training on."""
        return {
            "learner": self.learner.get_state(),
            "features": asdict(self.model.features),
            "episode": self.runner.get_state(cut=self._cut is not None),
            "resetting": self._cut == "reset",
            "counts": [self.steps, self._adopted],
            "tally": self.stats.get_state(),
            "recent_lengths": list(self.recent_lengths),
        }

    def set_state(self, state: dict[str, Any]) -> None:
        followed, replay = self.runner.set_state(state["episode"]), self.learner.replay
        self.learner.set_state(state["learner"])
        self.model.set_features(Features(**state["features"]))
        self.stats.set_state(state["tally"])
        self.steps, self._adopted = state["counts"]
        self.recent_lengths, self._rows = deque(state["recent_lengths"], RECENT_EPISODES), []
        own = self.runner.observation.astype(replay.observations.dtype)
        # After steps made elsewhere, the newest observation is not from this env.
        if state.get("resetting") or not (
            followed and np.array_equal(replay.observations[replay.newest], own)
        ):
            self._begin_own()

    def _begin_own(self) -> None:
        self.begin(self.runner.observation, self.runner.mask if self.runner.masked else None)
