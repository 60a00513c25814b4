"""fedrl/BitFlip-v0."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Dict, Discrete, MultiBinary
from numpy.typing import ArrayLike, NDArray

from fedrl_envs.arguments import checked_keywords, integer, number, one_of
from fedrl_envs.base import DrawnEnv, action_index
from fedrl_envs.drawing import Image
from fedrl_envs.scenes import draw_bits

Bits = NDArray[np.int8]
Infos = Mapping[str, Any] | Iterable[Mapping[str, Any]] | None

MAX_BITS = 10_000
REWARDS = ("binary", "euclidean", "stepwise")
_PARTS = ("observation", "achieved_goal", "desired_goal")


class BitFlipEnv(DrawnEnv):
    """Flip `bits` bits, one a step, until they equal a goal (Andrychowicz et al. 2017).

    Start and goal are uniform, and differ. Action i flips bit i. Reaching the goal terminates, and `bits`
    steps without reaching it truncate. `info` holds `is_success`, and the `action` that was taken.

    `reward` is one of:

    - `binary`: `success_reward` at the goal, else `fail_reward`.
    - `euclidean`: minus the Euclidean distance from the new state to the goal.
    - `stepwise`: 0 if the flipped bit now matches the goal's, else -1.

    This is a goal env. The observation is a Dict of `observation` and `achieved_goal`, both the state, and
    `desired_goal`. The env has `compute_reward`, `compute_terminated` and `compute_truncated` of `GoalRules`.
    With `show_goal=False` the observation is the state alone and those three are absent: a control in which
    the goal can only be met by luck.
    """

    @checked_keywords
    def __init__(
        self,
        bits: int = 10,
        reward: str = "binary",
        success_reward: float = 0.0,
        fail_reward: float = -1.0,
        show_goal: bool = True,
        render_mode: str | None = None,
    ) -> None:
        super().__init__(render_mode)
        self.bits = integer("bits", bits, 1, MAX_BITS)
        one_of("reward", reward, REWARDS)
        if not isinstance(show_goal, bool | np.bool_):
            raise ValueError(f"show_goal must be true or false, not {show_goal!r}")
        self.show_goal = show_goal
        self._rules = GoalRules(
            self.bits, reward, number("success_reward", success_reward), number("fail_reward", fail_reward)
        )
        self.action_space = Discrete(self.bits)
        self.observation_space = MultiBinary(self.bits)
        if show_goal:
            self.observation_space = Dict({part: MultiBinary(self.bits) for part in _PARTS})
            # Libraries recognise a goal env by these attributes, and then insist on the Dict.
            self.compute_reward = self._rules.compute_reward
            self.compute_terminated = self._rules.compute_terminated
            self.compute_truncated = self._rules.compute_truncated
        self._start(np.zeros(self.bits, dtype=np.int8), np.ones(self.bits, dtype=np.int8))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Bits | dict[str, Bits], dict[str, Any]]:
        super().reset(seed=seed)
        while True:
            self._start(*(self.np_random.random((2, self.bits)) < 0.5).view(np.int8))
            if self._wrong_bits:
                return self._observation(), {"is_success": False}

    def step(self, action: int) -> tuple[Bits | dict[str, Bits], float, bool, bool, dict[str, Any]]:
        bit = action_index(action, self.bits)
        self._state[bit] = flipped = 1 - self._state.item(bit)
        now_wrong = flipped ^ self._goal.item(bit)
        self._wrong_bits += 1 if now_wrong else -1
        self._steps += 1

        reward = self._rules.rewards.item(now_wrong if self._rules.stepwise else self._wrong_bits)
        success = self._wrong_bits == 0
        truncated = self._steps >= self.bits and not success
        return self._observation(), reward, success, truncated, {"is_success": success, "action": bit}

    def _start(self, state: Bits, goal: Bits) -> None:
        self._state, self._goal, self._steps = state, goal, 0
        self._wrong_bits = int(np.count_nonzero(state != goal))

    def _observation(self) -> Bits | dict[str, Bits]:
        state = self._state
        if not self.show_goal:
            return state.copy()
        return {"observation": state.copy(), "achieved_goal": state.copy(), "desired_goal": self._goal.copy()}

    def _draw(self) -> Image:
        return draw_bits(self._state, self._goal)


class GoalRules:
    """What a step would have given under another goal. Goals (..., bits) give results (...)."""

    def __init__(self, bits: int, reward: str, success_reward: float, fail_reward: float) -> None:
        self.stepwise = reward == "stepwise"
        self.rewards: NDArray[np.float64] = {
            "binary": np.append(success_reward, np.full(bits, fail_reward)),
            "euclidean": 0.0 - np.sqrt(np.arange(bits + 1)),
            "stepwise": np.array([0.0, -1.0]),
        }[reward]
        """By the number of wrong bits: among all of them, or in `stepwise` just the flipped one."""

    def compute_reward(self, achieved_goal: ArrayLike, desired_goal: ArrayLike, info: Infos = None) -> Any:
        """`stepwise` needs the actions: `info` is one dict with an `action` for each goal, or a dict each."""
        wrong = np.not_equal(achieved_goal, desired_goal)
        if self.stepwise:
            actions = np.broadcast_to(_actions(info), wrong.shape[:-1])
            wrong = np.take_along_axis(wrong, actions[..., None], axis=-1)
        return self.rewards[wrong.sum(axis=-1)]

    def compute_terminated(
        self, achieved_goal: ArrayLike, desired_goal: ArrayLike, info: Infos = None
    ) -> Any:
        return np.equal(achieved_goal, desired_goal).all(axis=-1)

    def compute_truncated(self, achieved_goal: ArrayLike, desired_goal: ArrayLike, info: Infos = None) -> Any:
        """Never, since the time limit does not depend on the goal."""
        return self.compute_terminated(achieved_goal, desired_goal) & False


def _actions(info: Infos) -> NDArray[np.intp]:
    info = {} if info is None else info
    try:
        actions = info["action"] if isinstance(info, Mapping) else [one["action"] for one in info]
    except KeyError:
        raise ValueError(
            "the stepwise reward needs each step's info['action']; "
            "in Stable-Baselines3, give the replay buffer copy_info_dict=True"
        ) from None
    return np.asarray(actions, dtype=np.intp)
