"""The DQN of Stable-Baselines3 or of SBX, whichever package the second argument names."""

import math
import sys
import time
from copy import deepcopy
from importlib import import_module
from typing import Any

import gymnasium as gym
import numpy as np
from answering import serve

LIBRARY = sys.argv[2]


def dqn(hidden: list[int], **settings: Any) -> Any:
    network = {"net_arch": hidden}
    return import_module(LIBRARY).DQN(
        "MlpPolicy", "CartPole-v1", policy_kwargs=network, device="cpu", **settings
    )


def speed(updates: int, burst: int = 1, **work: Any) -> float:
    """Updates a second. A `burst` of steps is followed by as many updates."""
    model = dqn(
        work["hidden"],
        learning_rate=work["lr"],
        buffer_size=work["buffer_size"],
        learning_starts=work["learning_starts"],
        batch_size=work["batch_size"],
        train_freq=burst,
        gradient_steps=burst,
        target_update_interval=work["target_every"],
        exploration_initial_eps=work["epsilon"],
        exploration_final_eps=work["epsilon"],
        seed=0,
        **({} if LIBRARY == "sbx" else {"max_grad_norm": math.inf}),
    )
    model.learn(work["learning_starts"] + 2 * burst)
    began, before = time.perf_counter(), model._n_updates
    model.learn(updates, reset_num_timesteps=False)
    return float((model._n_updates - before) / (time.perf_counter() - began))


def greedy_return(model: Any, episodes: int, seed: int) -> float:
    """The episodes are played side by side, so that they cost little of the time that is compared."""
    envs = gym.make_vec("CartPole-v1", episodes, vectorization_mode="vector_entry_point")
    observations, _ = envs.reset(seed=seed)
    playing, total = np.ones(episodes, bool), 0.0
    while playing.any():
        actions, _ = model.predict(observations, deterministic=True)
        observations, rewards, terminated, truncated, _ = envs.step(actions)
        total += float(rewards[playing].sum())
        playing &= ~(terminated | truncated)
    return total / episodes


def solve(seed: int, goal: dict[str, Any], steps: int, **settings: Any) -> dict[str, Any]:
    """Until an evaluation reaches the goal, or the budget ends. The best policy plays fresh episodes."""
    model = dqn(seed=seed, **settings)
    best, part = -np.inf, "qf_state" if LIBRARY == "sbx" else "q_net"
    kept = getattr(model.policy, part)

    def goes_on(*_: object) -> bool:
        nonlocal best, kept
        if model.num_timesteps % goal["every"] == 0:
            score = greedy_return(model, goal["episodes"], 2 * seed)
            if score >= best:
                best, kept = score, deepcopy(getattr(model.policy, part))
        return best < goal["target"]

    model.learn(steps, callback=goes_on)
    setattr(model.policy, part, kept)
    return {
        "env_steps": model.num_timesteps,
        "eval_return": greedy_return(model, goal["final_episodes"], 2 * seed + 1),
    }


if __name__ == "__main__":
    serve({"speed": speed, "solve": solve}[sys.argv[1]])
