"""What the envs cost on one core: steps a second through `gym.make`, and building the scheduling model."""

import time
import tracemalloc
from statistics import median
from typing import Any

import gymnasium as gym
import numpy as np
from harness import print_table

from fedrl_envs.models import model_of

STEPS = 30_000
ENVS: list[tuple[str, dict[str, Any]]] = [
    ("fedrl/Scheduling-v0", {}),
    ("fedrl/Scheduling-v0", {"users": 12}),
    ("fedrl/BitFlip-v0", {}),
    ("fedrl/BitFlip-v0", {"bits": 50}),
    ("fedrl/CartPole-v0", {}),
    ("CartPole-v1", {}),
    ("fedrl/Banana-v0", {}),
]


def steps_a_second(env: gym.Env[Any, Any]) -> float:
    """Under random actions, resets included."""
    actions = np.random.default_rng(0).integers(env.action_space.n, size=STEPS).tolist()
    env.reset(seed=0)
    env.step(0)  # loads any compiled kernel
    env.reset()
    began = time.perf_counter()
    for action in actions:
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            env.reset()
    return STEPS / (time.perf_counter() - began)


def scheduling_model_row(users: int) -> tuple[object, ...]:
    tracemalloc.start()
    began = time.perf_counter()
    model = model_of(gym.make("fedrl/Scheduling-v0", users=users))
    seconds, peak = time.perf_counter() - began, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return users, f"{model.states:,}", model.rows.shape[0], f"{seconds:.3f}", f"{peak / 1e6:.0f}"


def main() -> None:
    rows = []
    for name, arguments in ENVS:
        rate = median(steps_a_second(gym.make(name, **arguments)) for _ in range(3))
        rows.append((name, arguments or "", f"{rate:,.0f}"))
    print_table(("Env", "Arguments", "Steps a second"), rows)
    print_table(
        ("Users", "States", "Rows", "Seconds to build", "Peak MB"), map(scheduling_model_row, (2, 3, 4))
    )


if __name__ == "__main__":
    main()
