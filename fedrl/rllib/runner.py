"""The remote env runner, and the fragments that it sends to the agent."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.env.env_context import EnvContext
from ray.rllib.env.env_runner import EnvRunner as RLlibEnvRunner

from fedrl.algorithms.dqn.agent import DQNAgent
from fedrl.algorithms.dqn.behaviour import explore, q_model
from fedrl.core.env_runner import EnvRunner
from fedrl.core.episodes import ENDLESS_EPISODE
from fedrl.core.features import Features
from fedrl.core.spaces import check_spaces
from fedrl.core.streams import GlobalGenerators
from fedrl.errors import exit_as_error
from fedrl.rllib.config import FastDQNConfig
from fedrl.rllib.envs import Creator
from fedrl.tabular.sampling import random_bits


class Behaviour(NamedTuple):
    """How to act during one fragment."""

    network: dict[str, Any]
    features: Features
    epsilon: float
    spaces: str

    @classmethod
    def of(cls, agent: DQNAgent) -> "Behaviour":
        model = agent.model
        return cls(model.network.get_state(), model.features, agent.epsilon(), str(agent.runner.spaces))


class Chunk(NamedTuple):
    """Consecutive steps of one episode. There is one more observation, and mask, than there are steps."""

    observations: NDArray[Any]
    masks: NDArray[np.bool_] | None
    actions: list[int]
    rewards: list[float]
    terminated: bool
    episode: tuple[float, int] | None
    """The return and the length of the whole episode, if it ends here."""


def feed(agent: DQNAgent, fragment: list[Chunk]) -> Iterator[bool]:
    """Give the agent one step each time that this is advanced."""
    for observations, masks, actions, rewards, terminated, episode in fragment:
        agent.begin(observations[0], None if masks is None else masks[0])
        for step, (action, reward) in enumerate(zip(actions, rewards, strict=True), 1):
            last, mask = step == len(actions), None if masks is None else masks[step]
            ended = episode if last else None
            agent.observe(action, reward, terminated and last, observations[step], mask, ended)
            yield True


class FastDQNEnvRunner(RLlibEnvRunner):
    """Acts with its own copy of the network, on the CPU. `stream` gives it random numbers of its own."""

    def __init__(
        self, config: FastDQNConfig, env_creator: Creator, worker_index: int, seed: int, stream: int
    ) -> None:
        # Given a seed, RLlib would import torch's compiler, which takes a second, to make it deterministic.
        config = config.copy(copy_frozen=False).debugging(seed=None)
        super().__init__(config=config, worker_index=worker_index)
        self._settings = config.settings().model_copy(update={"device": "cpu"})
        context = EnvContext(config.env_config, worker_index, remote=True, num_workers=config.num_env_runners)
        with GlobalGenerators(seed, None):
            self._runner = EnvRunner(env_creator(context), seed, "runner", stream)
        self.env: Any = self._runner.env
        self._model = q_model(self._settings, self._runner, seed)
        self._key = np.uint64(random_bits(np.uint64(random_bits(seed, 2)), stream))
        self._length = int(config.rollout_fragment_length)
        # Hindsight takes its goals from whole episodes.
        self._whole = config.batch_mode == "complete_episodes" or self._settings.her is not None

    @exit_as_error()
    def sample(self, *, behaviour: Behaviour | None = None, **kwargs: Any) -> list[Chunk]:
        """A fragment. With no `behaviour`, it comes from the latest network, acting greedily."""
        if behaviour:
            check_spaces(
                self._runner.spaces, f"Env runner {self.worker_index}'s env", behaviour.spaces, "the agent"
            )
            self._model.network.set_state(behaviour.network)
            self._model.set_features(behaviour.features)
        fragment, end = [], self.num_env_steps_sampled_lifetime + self._length
        with self._runner.generators:
            while (left := end - self.num_env_steps_sampled_lifetime) > 0:
                limit = max(left, ENDLESS_EPISODE) if self._whole else left
                fragment.append(self._chunk(limit, behaviour.epsilon if behaviour else 0.0))
        return fragment

    def assert_healthy(self) -> None:
        assert self.env is not None

    def get_spaces(self) -> dict[str, tuple[Any, Any]]:
        return {DEFAULT_MODULE_ID: (self.env.observation_space, self.env.action_space)}

    def stop(self) -> None:
        self.env.close()

    def _chunk(self, limit: int, epsilon: float) -> Chunk:
        runner = self._runner
        observations, masks, actions, rewards = [runner.observation.copy()], [runner.mask], [], []
        terminated = truncated = False
        for _ in range(limit):
            action = explore(self._model, runner, epsilon, self._key, self.num_env_steps_sampled_lifetime)
            reward, terminated, truncated = runner.step(action)
            self.num_env_steps_sampled_lifetime += 1
            observations.append(runner.observation.copy())
            masks.append(runner.mask)
            actions.append(action)
            rewards.append(reward)
            if terminated or truncated:
                break
        episode = (runner.total, len(runner.taken)) if terminated or truncated else None
        stacked = np.array(observations), np.array(masks) if runner.masked else None
        if episode:
            runner.reset(runner.episode + 1)
        return Chunk(*stacked, actions, rewards, terminated, episode)
