"""fedrl/Banana-v0."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete
from numpy.typing import NDArray

from fedrl_envs import banana_physics as physics
from fedrl_envs.arguments import checked_keywords, number
from fedrl_envs.banana_physics import AWAY, COS, HEADING, OBSERVED, SIN, X, Y
from fedrl_envs.banana_scene import draw_arena
from fedrl_envs.base import DrawnEnv, action_index
from fedrl_envs.drawing import Image

SPAWN = 45.0
_SPEED_BOUND = 12.0


class BananaEnv(DrawnEnv):
    """Collect yellow bananas and avoid blue ones: a 2-D re-creation of Udacity's Unity navigation task.

    Scores are only roughly comparable with the Unity build's. A mean of +13 over 100 episodes solves it.

    Walls stand at +-49.5. The agent (1 x 1), 30 yellow and 30 blue bananas (1.09 x 2.90) start uniformly
    within +-45, at uniform angles. Actions are 0 forward, 1 back, 2 left and 3 right. A step is 5 ticks of
    0.02 s, and 300 steps truncate. A tick:

    1. Turn 6 degrees, if turning.
    2. If the speed is over 5, v *= 0.85. If moving, v += 2 x direction. Then v *= 0.99, and the speed falls
       by 0.2, but not below 0. The top speed is about 11.2.
    3. x += 0.02 v. The agent's box slides along walls, which cost nothing.
    4. A banana whose box overlaps the agent's pays `yellow_reward` or `blue_reward`, with no impulse. It
       moves to a uniform point, keeps its angle, and cannot be seen or touched for 32 ticks.

    The observation is 37 floats. Seven rays at 20, 90, 160, 45, 135, 70 and 110 degrees (90 is ahead, and 20
    to the right) sweep a circle of radius 0.5 for a length of 50. Each gives [yellow, wall, blue, nothing,
    distance / 50] for its first hit, the distance being how far the circle's centre went. A miss is
    [0, 0, 0, 1, 0]. The rightward and forward velocity follow, unscaled.

    With `nearness`, a ray's yellow, wall or blue entry is 1 - distance / 50 in place of 1.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    @checked_keywords
    def __init__(
        self,
        yellow_reward: float = 1.0,
        blue_reward: float = -1.0,
        nearness: bool = False,
        render_mode: str | None = None,
    ) -> None:
        super().__init__(render_mode)
        self.yellow_reward = number("yellow_reward", yellow_reward)
        self.blue_reward = number("blue_reward", blue_reward)
        if not isinstance(nearness, bool | np.bool_):
            raise ValueError(f"nearness must be true or false, not {nearness!r}")
        self.nearness = nearness
        low, high = np.zeros(OBSERVED, dtype=np.float32), np.ones(OBSERVED, dtype=np.float32)
        low[-2:], high[-2:] = -_SPEED_BOUND, _SPEED_BOUND
        self.observation_space = Box(low, high)
        self.action_space = Discrete(4)
        self.agent = np.zeros(5)
        self.bananas = np.zeros((2 * physics.EACH_COLOUR, 5))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[NDArray[np.float32], dict[str, Any]]:
        super().reset(seed=seed)
        angles = self.np_random.uniform(-np.pi, np.pi, 1 + len(self.bananas))
        self.agent[:] = self.bananas[:] = 0
        self.agent[[X, Y]], self.agent[HEADING] = self._spawn_points(1)[0], angles[0]
        self.bananas[:, [X, Y]] = self._spawn_points(len(self.bananas))
        self.bananas[:, COS], self.bananas[:, SIN] = np.cos(angles[1:]), np.sin(angles[1:])
        return self._observation(), {}

    def step(self, action: int) -> tuple[NDArray[np.float32], float, bool, bool, dict[str, Any]]:
        observation = np.empty(OBSERVED, dtype=np.float32)
        yellow, blue = physics.advance(self.agent, self.bananas, action_index(action, 4), observation)
        if yellow or blue:
            # They stay out of play for longer than a step, so moving them can wait until its end.
            just_taken = self.bananas[:, AWAY] > physics.TICKS_AWAY - physics.TICKS
            self.bananas[just_taken, X : Y + 1] = self._spawn_points(yellow + blue)
        if self.nearness:
            physics.weigh_by_nearness(observation)
        return observation, yellow * self.yellow_reward + blue * self.blue_reward, False, False, {}

    def _spawn_points(self, count: int) -> NDArray[np.float64]:
        return self.np_random.uniform(-SPAWN, SPAWN, (count, 2))

    def _observation(self) -> NDArray[np.float32]:
        observation = np.empty(OBSERVED, dtype=np.float32)
        physics.observe(self.agent, self.bananas, observation)
        if self.nearness:
            physics.weigh_by_nearness(observation)
        return observation

    def _draw(self) -> Image:
        return draw_arena(self.agent, self.bananas, self._observation())
