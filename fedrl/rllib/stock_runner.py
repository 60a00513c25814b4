"""RLlib's stock env runner, sampled ahead of `training_step`, whose own wait could not be stopped."""

from typing import Any

import ray
from ray.exceptions import RayActorError, RayTaskError
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner
from ray.rllib.utils.schedules.scheduler import Scheduler

from fedrl.errors import RunError, exit_as_error
from fedrl.runtime.pool import cause_of, raised_in
from fedrl.runtime.waiting import wait


class PacedRunner(SingleAgentEnvRunner):
    @exit_as_error()
    def prepare(self, steps: int, epsilon: float) -> None:
        """Sample what the next `sample` returns."""
        vars(self.config)["rollout_fragment_length"] = steps  # frozen, but read each time
        self.module.epsilon_schedule = Scheduler(epsilon)  # type: ignore[union-attr]
        try:
            self._prepared = super().sample()
        except RuntimeError as error:
            raise error.__cause__ or error from None  # RLlib wraps what the env raised

    def sample(self, **_: Any) -> Any:
        return self._prepared


def prepare_steps(group: Any, start: int, until: int, epsilon: float) -> None:
    """Deal these env steps out to an EnvRunnerGroup's runners in turn."""
    if not (actors := group._worker_manager.actors()):
        group.local_env_runner.prepare(until - start, epsilon)
    calls = {}
    for number, actor in actors.items():
        share = len(range((number - start) % len(actors), until - start, len(actors)))
        calls[actor.prepare.remote(share, epsilon)] = f"env runner {number}"
    while calls:
        [ready] = wait(calls)
        where = f"{calls.pop(ready)} at env step {start}"
        try:
            ray.get(ready)
        except RayTaskError as error:
            raise raised_in(where, error) from error
        except RayActorError as error:
            raise RunError(f"Lost {where}. Ray says: {cause_of(error)}") from error
