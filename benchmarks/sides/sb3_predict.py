"""Stable-Baselines3's `predict`, called on the policy itself, which is its shortest way."""

from functools import partial

import gymnasium as gym
from answering import serve
from policy_shapes import ACTIONS, SHAPES, calls_a_second
from stable_baselines3 import DQN


def answer(shape: str, save: str | None = None) -> float:
    env = gym.Env()
    (env.observation_space, hidden), env.action_space = SHAPES[shape], gym.spaces.Discrete(ACTIONS)
    kind = "MultiInputPolicy" if isinstance(env.observation_space, gym.spaces.Dict) else "MlpPolicy"
    model = DQN(kind, env, buffer_size=1, policy_kwargs={"net_arch": hidden}, device="cpu")
    if save:
        model.save(save)
    return calls_a_second(partial(model.policy.predict, deterministic=True), env.observation_space)


serve(answer)
