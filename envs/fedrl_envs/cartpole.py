"""fedrl/CartPole-v0."""

from typing import Any

import numpy as np
from gymnasium.envs.classic_control import cartpole
from numpy.typing import NDArray

from fedrl_envs.arguments import checked_keywords, number
from fedrl_envs.base import DrawnEnv, action_index
from fedrl_envs.drawing import Image
from fedrl_envs.scenes import draw_cart

_DISTANCE_COST = 0.2
"""The track is 4.8 long, so with this cost a step still pays more than 0 wherever the cart is."""


class CartPoleEnv(DrawnEnv, cartpole.CartPoleEnv):
    """Gymnasium's CartPole-v1, for agents that want different things or live in different worlds.

    Physics, observation, start and termination are inherited, and with no arguments so are the rewards.

    - `pole_length` is Gymnasium's `length`: half the pole's.
    - A step pays 1 - `distance_cost` x |x - `target_x`|, where x is the cart's new position. The cost
      defaults to 0.2 if a target is given, and otherwise to 0. The target defaults to the centre.
    - The step that terminates, by a fall or by leaving the track, pays `fall_reward` instead.

    Episodes are truncated at 500 steps. Rendering needs no pygame.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 50}  # noqa: RUF012

    @checked_keywords
    def __init__(
        self,
        fall_reward: float = 1.0,
        target_x: float | None = None,
        distance_cost: float | None = None,
        pole_length: float = 0.5,
        render_mode: str | None = None,
    ) -> None:
        cartpole.CartPoleEnv.__init__(self)
        DrawnEnv.__init__(self, render_mode)
        if distance_cost is None:
            distance_cost = 0.0 if target_x is None else _DISTANCE_COST
        edge = self.x_threshold
        self.target_x = 0.0 if target_x is None else number("target_x", target_x, -edge, edge)
        self.distance_cost = number("distance_cost", distance_cost, 0)
        self.fall_reward = number("fall_reward", fall_reward)
        self.length = number("pole_length", pole_length, 0.01)
        self.polemass_length = self.masspole * self.length

    def step(self, action: int) -> tuple[NDArray[np.float32], float, bool, bool, dict[str, Any]]:
        outcome = super().step(action_index(action, 2))  # type: ignore[no-untyped-call]
        observation, reward, terminated, truncated, info = outcome
        if not terminated:
            reward -= self.distance_cost * abs(observation.item(0) - self.target_x)
        elif self.steps_beyond_terminated == 0:
            reward = self.fall_reward
        return observation, reward, terminated, truncated, info

    def _draw(self) -> Image:
        x, _, tilt, _ = np.zeros(4) if self.state is None else self.state
        target = self.target_x if self.distance_cost else None
        return draw_cart(x, tilt, 2 * self.length, self.x_threshold, target)
