"""fedrl/Scheduling-v0."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from gymnasium.spaces import Discrete, MultiDiscrete
from numpy.typing import NDArray

from fedrl_envs.arguments import checked_keywords, integer, number, one_of
from fedrl_envs.base import DrawnEnv, action_index
from fedrl_envs.drawing import Image
from fedrl_envs.policy_map import PolicyMap
from fedrl_envs.scenes import draw_users
from fedrl_envs.scheduling_cell import CHANNELS, LEVELS, Cell, valid_actions
from fedrl_envs.scheduling_map import scheduling_map

if TYPE_CHECKING:
    from fedrl_envs.mdp import MDP

T = TypeVar("T")

MAX_USERS = 16
"""Each user doubles the actions, and with them the mask of every step."""
_MAX_COUNT = 10**6


class SchedulingEnv(DrawnEnv):
    """A base station picks, slot by slot, which of its energy-harvesting `users` send.

    A user has a buffer D (0 if empty, else the age of its one packet, up to `max_delay`), a battery B (0 to
    `battery`) and an SNR level (0 to 2). The observation is [D1, B1, SNR1, D2, B2, SNR2, ...], and bit u of
    the action says that user u + 1 sends. In one slot:

    1. A sender needs a packet, an energy unit and the channel. `info["action_mask"]` marks the valid actions.
       An invalid one acts as "nobody sends", and costs `invalid_penalty` on top.
    2. Senders spend a unit and empty their buffer. Unsent packets age, and one at `max_delay` is lost.
    3. Each user gets a packet with chance `p_data`, which is lost if the buffer is still full, and a unit
       with chance `p_energy`, if the battery has room. Levels are drawn anew, uniformly.
    4. The reward is minus `loss_weights[u]` for each packet that u lost, minus `energy_cost` for each sender.

    `max_delay`, `p_data`, `p_energy` and `loss_weights` take one value for all, or one for each user.

    `channel` is one of:

    - `noma`: when k users send together, each needs a level of at least k.
    - `orthogonal`: any user at level 1 or more may send.
    - `shared`: two users and one level, observed as [D1, B1, D2, B2, level]. At level 0 only user 1 may send,
      at 1 only user 2, and at 2 both.

    The start is uniform over all states. Nothing terminates, and episodes are truncated at 200 slots.
    The problem comes from a 2024 teaching lab by Bounhar and Djemai.
    """

    @checked_keywords
    def __init__(
        self,
        users: int = 2,
        channel: str = "noma",
        max_delay: int | Sequence[int] = 1,
        battery: int = 2,
        p_data: float | Sequence[float] = 0.85,
        p_energy: float | Sequence[float] = 0.25,
        loss_weights: float | Sequence[float] = 1.0,
        energy_cost: float = 0.0,
        invalid_penalty: float = 5.0,
        render_mode: str | None = None,
    ) -> None:
        super().__init__(render_mode)
        users = integer("users", users, 1)
        if users > MAX_USERS:
            raise ValueError(f"{users} users have 2^{users} actions; users may be at most {MAX_USERS}")
        one_of("channel", channel, CHANNELS)
        if channel == "shared" and users != 2:
            raise ValueError(f"users must be 2 on the shared channel, not {users}")
        self.cell = Cell(
            channel=channel,
            battery=integer("battery", battery, 1, _MAX_COUNT),
            max_delay=_per_user(users, integer, "max_delay", max_delay, 1, _MAX_COUNT),
            p_data=_per_user(users, number, "p_data", p_data, 0, 1),
            p_energy=_per_user(users, number, "p_energy", p_energy, 0, 1),
        )
        self.loss_weights = _per_user(users, number, "loss_weights", loss_weights)
        self.energy_cost = number("energy_cost", energy_cost)
        self.invalid_penalty = number("invalid_penalty", invalid_penalty, 0)
        self.observation_space = MultiDiscrete(list(self.cell.shape))
        self.action_space = Discrete(2**users)
        self.state = [0] * len(self.cell.shape)

    @property
    def model(self) -> "MDP":
        """The exact model, built on first use. Raises ModelTooLargeError if it would not fit."""
        from fedrl_envs.scheduling_model import scheduling_model  # Stepping needs no SciPy.

        return scheduling_model(self.cell, tuple(self.loss_weights), self.energy_cost)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[NDArray[np.int64], dict[str, Any]]:
        super().reset(seed=seed)
        observation = self.np_random.integers(self.cell.shape)
        self.state = observation.tolist()
        return observation, {"action_mask": self._mask().copy()}

    def step(self, action: int) -> tuple[NDArray[np.int64], float, bool, bool, dict[str, Any]]:
        cell, state, mask = self.cell, self.state, self._mask()
        senders, reward = action_index(action, len(mask)), 0.0
        if not mask[senders]:
            senders, reward = 0, -self.invalid_penalty

        draws = self.np_random.random(len(state)).tolist()
        for user, (buffer, battery, level) in enumerate(cell.slots):
            age = state[buffer]
            if senders >> user & 1:
                age = 0
                state[battery] -= 1
                reward -= self.energy_cost
            elif age == cell.max_delay[user]:
                age = 0
                reward -= self.loss_weights[user]

            arrives = draws[buffer] < cell.p_data[user]
            if age and arrives:
                reward -= self.loss_weights[user]
            state[buffer] = age + 1 if age or arrives else 0
            if draws[battery] < cell.p_energy[user] and state[battery] < cell.battery:
                state[battery] += 1
            state[level] = int(draws[level] * LEVELS)
        return np.array(state, dtype=np.int64), reward, False, False, {"action_mask": self._mask().copy()}

    def policy_map(self) -> PolicyMap:
        return scheduling_map(self.cell)

    def _mask(self) -> NDArray[np.int8]:
        state, by_level = self.state, self.cell.group_limits
        limits = [
            by_level[user][state[level]] if state[buffer] and state[battery] else 0
            for user, (buffer, battery, level) in enumerate(self.cell.slots)
        ]
        return _mask_within(*limits)

    def _draw(self) -> Image:
        shares = np.divide(self.state, np.subtract(self.cell.shape, 1))
        return draw_users(shares[np.array(self.cell.slots)])


@lru_cache(maxsize=512)
def _mask_within(*limits: int) -> NDArray[np.int8]:
    return valid_actions(np.array(limits, dtype=np.int8)).view(np.int8)


def _per_user(users: int, check: Callable[..., T], name: str, given: object, *bounds: float) -> tuple[T, ...]:
    """One value, or one for each user, as a tuple of values that pass `check`."""
    if isinstance(given, np.ndarray):
        given = given.tolist()
    if isinstance(given, str) or not isinstance(given, Sequence):
        return (check(name, given, *bounds),) * users
    if len(given) != users:
        raise ValueError(f"{name} must be one value, or one for each of {users} users, not {given!r}")
    return tuple(check(f"{name}[{user}]", value, *bounds) for user, value in enumerate(given))
