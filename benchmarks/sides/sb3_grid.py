"""A grid of CartPole trials on Stable-Baselines3, two at a time, each of a given number of updates."""

import math
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from answering import serve


def trial(gamma: float, lr: float, updates: int) -> None:
    """The network and the batch of `cartpole-classic`. Its target network is copied at each step."""
    import torch
    from stable_baselines3 import DQN

    torch.set_num_threads(1)
    model = DQN(
        "MlpPolicy",
        "CartPole-v1",
        learning_rate=lr,
        gamma=gamma,
        buffer_size=150_000,
        batch_size=32,
        learning_starts=32,
        train_freq=1,
        target_update_interval=1,
        exploration_final_eps=0.01,
        exploration_fraction=min(900 / updates, 1),
        policy_kwargs={"net_arch": [24, 24]},
        max_grad_norm=math.inf,
        seed=1000,
        device="cpu",
    )
    model.learn(updates + 32)


def grid(trials: list[tuple[float, float, int]]) -> None:
    """The longest go first, so that both cores stay busy to the end."""
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        list(pool.map(trial, *zip(*sorted(trials, key=lambda one: -one[2]), strict=True)))


if __name__ == "__main__":
    serve(grid)
