"""The group of remote env runners. Each samples its next fragment while the agent learns from the last."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import ray
from ray.exceptions import RayActorError, RayError, RayTaskError
from ray.rllib.env.env_runner_group import EnvRunnerGroup
from ray.util.placement_group import get_current_placement_group

from fedrl.algorithms.dqn.agent import DQNAgent
from fedrl.errors import RunError
from fedrl.rllib.config import FastDQNConfig
from fedrl.rllib.envs import Creator
from fedrl.rllib.runner import Behaviour, Chunk, FastDQNEnvRunner, feed
from fedrl.runtime.pool import ActorPool, cause_of, raised_in
from fedrl.runtime.resources import require
from fedrl.runtime.waiting import wait

_ATTEMPTS = 5  # at one fragment, so that an env that always crashes its process ends the run
_CLOSING_SECONDS = 1
_SIGN_OF_LIFE_SECONDS = 0.5
_STREAMS_A_STEP = 2**20


class Runners(EnvRunnerGroup):
    def __init__(self, config: FastDQNConfig, env_creator: Creator, agent: DQNAgent, seed: int) -> None:
        require(config.runner_bundles())
        super().__init__(env_creator=env_creator, config=config, local_env_runner=False, _setup=False)
        self._local_env_runner = None
        self._config, self._agent, self._seed = config, agent, seed
        self.restarts = 0
        self._started = 0
        self._pool = ActorPool(_ATTEMPTS)
        self._asked: dict[Any, int] = {}
        """The fragments on order, oldest first, each with its runner's index in the pool."""
        self._steps: Iterator[bool] = iter(())
        for number in range(1, len(config.runner_bundles()) + 1):
            self._pool.start(
                f"env runner {number}",
                FastDQNEnvRunner,
                partial(self._arguments, number),
                num_cpus=config.num_cpus_per_env_runner,
                num_gpus=config.num_gpus_per_env_runner,
                resources=config.custom_resources_per_env_runner,
                # By default an actor joins its trial's placement group, which is spread already.
                scheduling_strategy=None if get_current_placement_group() else "SPREAD",
            )
        self._tell_rllib()

    def wait_until_ready(self) -> None:
        """Wait for the first fragment, and raise its runner's error if there is one."""
        self._steps = feed(self._agent, self._next_fragment())

    def collect(self, until: int) -> None:
        """Like `DQNAgent.collect`. What is left of a fragment waits for the next call."""
        agent = self._agent
        while agent.steps < until and not agent.finished:
            if not next(self._steps, False):
                self._steps = feed(agent, self._next_fragment())

    def serve(self, agent: DQNAgent) -> None:
        """Drop what was sampled so far, for a new agent or one that has been restored."""
        self._agent, self._steps = agent, iter(())
        self._asked.clear()

    def stop(self) -> None:
        stop_runners(self)

    def _next_fragment(self) -> list[Chunk]:
        while True:
            self._ask_the_idle()
            [ready] = wait({call: self._pool.label(index) for call, index in self._asked.items()})
            index = self._asked.pop(ready)
            try:
                fragment: list[Chunk] = ray.get(ready)
            except RayError as error:
                self._recover(index, error)
            else:
                self._pool.succeeded(index)
                self._ask_the_idle()
                return fragment

    def _ask_the_idle(self) -> None:
        for index, actor in enumerate(self._pool.actors):
            if index not in self._asked.values():
                self._asked[actor.sample.remote(behaviour=Behaviour.of(self._agent))] = index

    def _recover(self, index: int, error: RayError) -> None:
        config, label, context = self._config, self._pool.label(index), f"at env step {self._agent.steps}"
        allowed = config.restart_failed_env_runners and self.restarts < config.max_num_env_runner_restarts
        if isinstance(error, RayTaskError):
            raise raised_in(f"{label} {context}", error) from error
        if isinstance(error, RayActorError) and not allowed:
            raise RunError(f"Lost {label} {context}, with no more restarts allowed: {cause_of(error)}")
        lost = self._pool.recover(error, context, _SIGN_OF_LIFE_SECONDS)
        self.restarts += len(lost)
        self._asked = {call: asked for call, asked in self._asked.items() if asked not in lost}
        self._tell_rllib()

    def _tell_rllib(self) -> None:
        """Its `foreach_env_runner` calls the actors of its own manager."""
        manager = self._worker_manager
        for number, actor in list(manager.actors().items()):
            if actor not in self._pool.actors:
                manager.remove_actor(number)
        manager.add_actors([actor for actor in self._pool.actors if actor not in manager.actors().values()])

    def _arguments(self, number: int) -> tuple[Any, ...]:
        self._started += 1
        stream = self._agent.steps * _STREAMS_A_STEP + self._started  # new episodes after a resume, too
        return self._remote_config_obj_ref, self._env_creator, number, self._seed, stream


def stop_runners(group: EnvRunnerGroup) -> None:
    """Let the remote runners close their envs, and kill them. RLlib would wait for a hung one for ever."""
    if ray.is_initialized():
        closing = [actor.stop.remote() for actor in group._worker_manager.actors().values()]
        with suppress(RayError):
            ray.wait(closing, num_returns=len(closing), timeout=_CLOSING_SECONDS)
        group._worker_manager.clear()
