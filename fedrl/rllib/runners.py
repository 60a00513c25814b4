"""The group of remote env runners. Each samples its next fragment while the agent learns from the last."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import ray
from ray.exceptions import ObjectLostError, RayActorError, RayError, RayTaskError
from ray.rllib.env.env_runner_group import EnvRunnerGroup
from ray.util.placement_group import get_current_placement_group

from fedrl.algorithms.dqn.agent import DQNAgent
from fedrl.core.stopping import wait_for
from fedrl.errors import RunError
from fedrl.rllib.config import FastDQNConfig
from fedrl.rllib.envs import Creator
from fedrl.rllib.runner import Behaviour, Chunk, FastDQNEnvRunner, feed
from fedrl.runtime.replacement import places
from fedrl.runtime.resources import require

_ATTEMPTS = 5  # at one fragment, so that an env that always crashes its process ends the run
_CLOSING_SECONDS = 2
_STREAMS_A_STEP = 2**20


class Runners(EnvRunnerGroup):
    def __init__(self, config: FastDQNConfig, env_creator: Creator, agent: DQNAgent, seed: int) -> None:
        require(config.runner_bundles())
        super().__init__(env_creator=env_creator, config=config, local_env_runner=False, _setup=False)
        self._local_env_runner = None
        self._config, self._agent, self._seed = config, agent, seed
        self.restarts = 0
        self._started = 0
        self._ids: dict[int, int] = {}
        """The actor manager's id for each `worker_index`."""
        self._asked: dict[Any, int] = {}
        """The fragments on order, oldest first, each with its runner's index."""
        self._losses: Counter[int] = Counter()
        self._steps: Iterator[bool] = iter(())
        for index in range(1, len(config.runner_bundles()) + 1):
            self._start(index, self._first_place())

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
        if ray.is_initialized():
            closing = [actor.stop.remote() for actor in self._worker_manager.actors().values()]
            with suppress(RayError):
                ray.wait(closing, num_returns=len(closing), timeout=_CLOSING_SECONDS)
            self._worker_manager.clear()

    def _next_fragment(self) -> list[Chunk]:
        while True:
            self._ask_the_idle()
            [ready] = wait_for(
                lambda seconds: ray.wait(list(self._asked), timeout=seconds)[0], lambda: "the env runners"
            )
            index = self._asked.pop(ready)
            try:
                fragment: list[Chunk] = ray.get(ready)
            except RayTaskError as error:
                raise error.cause from error
            except (RayActorError, ObjectLostError) as error:
                self._replace(index, error)
            else:
                self._losses[index] = 0
                self._ask_the_idle()
                return fragment

    def _ask_the_idle(self) -> None:
        actors = self._worker_manager.actors()
        for index in self._ids.keys() - self._asked.values():
            self._asked[actors[self._ids[index]].sample.remote(behaviour=Behaviour.of(self._agent))] = index

    def _replace(self, index: int, error: Exception) -> None:
        config = self._config
        self._losses[index] += 1
        if getattr(error, "actor_init_failed", False):
            raise RunError(f"Env runner {index} could not start: {error}") from error
        if self._losses[index] >= _ATTEMPTS:
            raise RunError(f"Env runner {index} was lost {_ATTEMPTS} times in a row. The last time: {error}")
        if not config.restart_failed_env_runners or self.restarts >= config.max_num_env_runner_restarts:
            raise RunError(f"Env runner {index} was lost, and the config allows no more restarts: {error}")
        self.restarts += 1
        ray.kill(self._worker_manager.remove_actor(self._ids[index]))
        self._start(index, self._first_place() if get_current_placement_group() else next(places()))

    def _first_place(self) -> dict[str, Any]:
        # By default an actor joins its trial's placement group, which is spread already.
        strategy = None if get_current_placement_group() else "SPREAD"
        return {"num_cpus": self._config.num_cpus_per_env_runner, "scheduling_strategy": strategy}

    def _start(self, index: int, place: dict[str, Any]) -> None:
        config = self._config
        self._started += 1
        remote = ray.remote(FastDQNEnvRunner).options(
            num_gpus=config.num_gpus_per_env_runner,
            resources=config.custom_resources_per_env_runner,
            **place,
        )
        actor: Any = remote.remote(
            config=self._remote_config_obj_ref,
            env_creator=self._env_creator,
            worker_index=index,
            seed=self._seed,
            stream=self._agent.steps * _STREAMS_A_STEP + self._started,  # new episodes after a resume, too
        )
        self._worker_manager.add_actors([actor])
        self._ids[index] = max(self._worker_manager.actor_ids())
