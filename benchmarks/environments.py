"""What the envs cost on one core: steps a second through `gym.make`, and building the scheduling model."""

import time
import tracemalloc
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from harness import figure, in_turns, pin_to_one_core, print_table, run_parts, spread

from fedrl_envs.models import model_of

STEPS = 20_000
ENVS: list[tuple[str, dict[str, Any]]] = [
    ("fedrl/GridWorld-v0", {}),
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


def build_costs(users: int, turn: int) -> tuple[float, float]:
    """Milliseconds and peak MB. Each turn moves a chance a little, so that no model comes from the cache."""
    tracemalloc.start()
    began = time.perf_counter()
    model_of(gym.make("fedrl/Scheduling-v0", users=users, p_data=0.5 + turn / 1000))
    seconds, peak = time.perf_counter() - began, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return 1e3 * seconds, peak / 1e6


def steps() -> None:
    envs = [gym.make(name, **arguments) for name, arguments in ENVS]
    rates = in_turns({env: partial(steps_a_second, env) for env in envs})
    rows = (
        (name, ", ".join(f"{key}={value}" for key, value in arguments.items()), spread(rates[env]))
        for (name, arguments), env in zip(ENVS, envs, strict=True)
    )
    print_table(("Env", "Arguments", "Steps a second"), rows)


def models() -> None:
    rows = []
    for users in (2, 3, 4):
        model = model_of(gym.make("fedrl/Scheduling-v0", users=users))
        times, peaks = zip(*(build_costs(users, turn) for turn in range(1, 4)), strict=True)
        rows.append(
            (users, f"{model.states:,}", f"{model.rows.shape[0]:,}", spread(times), figure(max(peaks)))
        )
    print_table(("Users", "States", "Rows", "ms to build", "Peak MB"), rows)


if __name__ == "__main__":
    pin_to_one_core()
    run_parts(steps, models)
