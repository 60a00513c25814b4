"""Stable-Baselines3's DQN on CartPole-v1 with RL Zoo's settings, stopped as the `cartpole` preset is.

An evaluation plays its episodes side by side, so that it costs little of the time that is compared.
"""

import json
import sys
from copy import deepcopy
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3 import DQN

ZOO_STEPS = 50_000
ZOO: dict[str, Any] = {
    "learning_rate": 2.3e-3,
    "batch_size": 64,
    "buffer_size": 100_000,
    "learning_starts": 1000,
    "gamma": 0.99,
    "target_update_interval": 10,
    "train_freq": 256,
    "gradient_steps": 128,
    "exploration_fraction": 0.16,
    "exploration_final_eps": 0.04,
    "policy_kwargs": {"net_arch": [256, 256]},
}


def greedy_return(model: DQN, episodes: int, seed: int) -> float:
    envs = gym.make_vec("CartPole-v1", episodes, vectorization_mode="vector_entry_point")
    observations, _ = envs.reset(seed=seed)
    playing, total = np.ones(episodes, bool), 0.0
    while playing.any():
        actions, _ = model.predict(observations, deterministic=True)
        observations, rewards, terminated, truncated, _ = envs.step(actions)
        total += float(rewards[playing].sum())
        playing &= ~(terminated | truncated)
    return total / episodes


def train(seed: int, every: int, episodes: int, final_episodes: int, target: float) -> dict[str, Any]:
    """Until an evaluation reaches `target`, or the budget ends. The best policy plays fresh episodes."""
    model = DQN("MlpPolicy", "CartPole-v1", seed=seed, device="cpu", **ZOO)
    best, weights = -np.inf, model.policy.state_dict()

    def goes_on(*_: object) -> bool:
        nonlocal best, weights
        if model.num_timesteps % every == 0 and (score := greedy_return(model, episodes, 2 * seed)) >= best:
            best, weights = score, deepcopy(model.policy.state_dict())
        return best < target

    model.learn(ZOO_STEPS, callback=goes_on)
    model.policy.load_state_dict(weights)
    return {
        "env_steps": model.num_timesteps,
        "stopped_by": "eval_return" if best >= target else "budget",
        "eval_return": greedy_return(model, final_episodes, 2 * seed + 1),
    }


if __name__ == "__main__":
    print(json.dumps(train(**json.loads(sys.argv[1]))))
