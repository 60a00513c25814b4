"""MiniGrid and MinAtar, as `grid_envs:DoorKey-v0` and `grid_envs:Breakout-v0`. See the `bench` extra."""

from typing import Any

import gymnasium as gym


def door_key() -> gym.Env[Any, Any]:
    from minigrid.wrappers import ImgObsWrapper

    env: gym.Env[Any, Any] = ImgObsWrapper(gym.make("MiniGrid-DoorKey-5x5-v0"))
    return env


gym.register("DoorKey-v0", door_key)
gym.register(
    "Breakout-v0",
    "minatar.gym:BaseEnv",
    kwargs={"game": "breakout", "use_minimal_action_set": True},
    max_episode_steps=10_000,
)
