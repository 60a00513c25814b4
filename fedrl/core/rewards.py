"""An agent's own reward function, laid over its env."""

import inspect
import pkgutil
from copy import deepcopy
from typing import Any, SupportsFloat

import gymnasium as gym

from fedrl.core.sections import Reward
from fedrl.errors import InputError, failed_call
from fedrl.masking import resolved

CALL = "(observation, action, next_observation, reward, **args)"


class OwnReward(gym.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: gym.Env[Any, Any], reward: Reward) -> None:
        super().__init__(env)
        self._args = resolved(reward.args)
        self._name, self._steps = reward.function, 0
        try:
            self._function = pkgutil.resolve_name(reward.function)
            signature = inspect.signature(self._function)
            self._wants_info = "info" in signature.parameters
            signature.bind(0, 0, 0, 0, **self._args, **({"info": {}} if self._wants_info else {}))
        except (AttributeError, TypeError, ValueError) as error:
            raise InputError(f"Cannot call the reward as {reward.function}{CALL}: {error}.") from error

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._steps = 0
        self._keep(observation)
        return observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        args = {**self._args, "info": info} if self._wants_info else self._args
        self._steps += 1
        try:
            own = float(self._function(self._before, action, observation, reward, **args))
        except (Exception, SystemExit) as error:
            raise failed_call(
                f"The reward {self._name} in step {self._steps} of an episode", error
            ) from error
        self._keep(observation)
        return observation, own, terminated, truncated, info

    def _keep(self, observation: Any) -> None:
        """A copy, since an env may write its next observation into the same array."""
        self._before = deepcopy(observation)
