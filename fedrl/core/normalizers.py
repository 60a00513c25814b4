"""Refusing wrappers that normalise by running statistics, which no saved policy carries.

Copies of each wrapper are tried on made-up episodes, so that the env itself is neither stepped nor changed.
"""

import pickle
import random
import warnings
from collections import defaultdict
from copy import deepcopy
from typing import Any

import gymnasium as gym
import numpy as np

from fedrl.core.streams import GlobalGenerators
from fedrl.errors import InputError

_UNTRIED = ("gymnasium.wrappers.common", "gymnasium.wrappers.rendering", "fedrl.core.rewards")
_GENERATOR = np.random.Generator | np.random.RandomState | random.Random


def layers(env: Any) -> list[Any]:
    """The env's wrappers from the outermost, and then the env within them."""
    return [env, *layers(env.env)] if isinstance(env, gym.Wrapper) else [env]


def refuse_normalizers(env: gym.Env[Any, Any]) -> None:
    for wrapper in layers(env)[:-1]:
        if type(wrapper).__module__ not in _UNTRIED and (state := _carried_over(wrapper)):
            raise InputError(
                f"The env's observations or rewards depend on earlier episodes ({state}), as with running "
                "statistics, and a saved policy and its score would too. Remove that wrapper, since fedrl "
                "scales observations and rewards itself, or fix its state (in Gymnasium's, "
                "update_running_mean = False), or clear it in reset()."
            )


def _carried_over(wrapper: Any) -> str | None:
    """The state by which one episode comes out differently after two pasts, and alike after the same past."""
    generators = GlobalGenerators()
    try:
        with warnings.catch_warnings(action="ignore"), generators:
            (outputs, state), (others, other_state) = (_replay(wrapper, past, generators) for past in (1, 2))
            if outputs == others or outputs != _replay(wrapper, 1, generators)[0]:
                return None
    except (Exception, SystemExit):  # it cannot be copied, or needs the real env
        return None
    names = [f".{name}" for name in state if state[name] != other_state.get(name)]
    return type(wrapper).__name__ + "".join(names[:1])


def _replay(wrapper: Any, past: int, generators: GlobalGenerators) -> tuple[list[bytes], dict[str, str]]:
    """What a copy makes of one fixed episode after that past, and the state that it began the episode in."""
    inner, copy = _MadeUp(wrapper.env), object.__new__(type(wrapper))
    stand_ins = {id(layer): inner for layer in layers(wrapper.env)} | {id(wrapper): copy}
    vars(copy).update(deepcopy(vars(wrapper), stand_ins))

    def play(seed: int, length: int, steps: int) -> list[bytes]:
        vars(copy).update(deepcopy({k: v for k, v in vars(wrapper).items() if isinstance(v, _GENERATOR)}))
        generators.seed(seed)
        inner.begin(seed, length)
        outputs = [pickle.dumps(copy.reset(seed=seed)[0])]
        while len(outputs) <= steps and inner.left > 0:
            outputs.append(pickle.dumps(copy.step(int(wrapper.action_space.start))[:2]))
        return outputs

    for seed in (past, past + 2):
        play(seed, 24, 24)
    state = {k: repr(getattr(v, "__dict__", v)) for k, v in vars(copy).items() if not isinstance(v, gym.Env)}
    return play(0, 200, 4), state


class _MadeUp(gym.Env[Any, Any]):
    """Random episodes in an env's spaces, whatever the actions."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        self._real = env
        self.observation_space, self.action_space = deepcopy((env.observation_space, env.action_space))

    def __getattr__(self, name: str) -> Any:
        """Plain values only, by which a wrapper cannot change the real env."""
        if isinstance(value := self._real.get_wrapper_attr(name), int | float | str | np.number | np.ndarray):
            return deepcopy(value)
        raise AttributeError(name)

    def begin(self, seed: int, length: int) -> None:
        self.left, self._rewards, self._size = length, random.Random(seed), 10.0**seed
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        self.action_space.seed(seed)

    def reset(self, **_: Any) -> tuple[Any, dict[str, Any]]:
        observation = self.observation_space.sample()
        if isinstance(observation, np.ndarray) and observation.dtype.kind == "f":
            observation = np.fmod(
                observation, 9973
            )  # bounds near the largest float would overflow a variance
        return observation, defaultdict(float)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self.left -= 1
        if self.left < -100:
            raise RuntimeError("The wrapper waits for something that only the real env gives.")
        observation, info = self.reset()
        return observation, self._rewards.gauss(0, self._size), self.left <= 0, False, info
