"""Default Fast-FedPG on CartPoles of different pole lengths: its time, and the steps that agents save."""

import os
from collections.abc import Sequence

import numpy as np
from claims_tools import FAST, SEEDS, Json, evaluations, geometric
from harness import fedrl_train, print_table

POLES = np.linspace(0.25, 1, 8).tolist()
SOLVED, BEST, SECONDS = 475, 500, 60
EPISODES = 16  # of all agents together, in each check of whether the task is solved


def poles(seed: int, lengths: Sequence[float]) -> Json:
    return {
        "seed": seed,
        "env": {"id": "fedrl/CartPole-v0"},
        "agents": [{"args": {"pole_length": length}} for length in lengths],
        "algorithm": {"name": FAST},
    }


def whole_runs() -> None:
    """The real command with nothing set, scored on the final policy and timed from start to exit."""
    passed = 0
    for seed in SEEDS:
        result = fedrl_train(poles(seed, POLES))
        worst, seconds = min(agent["eval_return"] for agent in result["agents"]), result["wall_seconds"]
        passed += worst >= SOLVED and seconds < SECONDS
        load = os.getloadavg()[0]
        print(f"Seed {seed}: {worst:.1f} at worst, in {seconds:.0f} s (load {load:.1f})", flush=True)
    print(f"\n{passed} of {len(SEEDS)} score {SOLVED} on each pole within {SECONDS} s. Target: 9.")


def first_solved(seed: int, lengths: Sequence[float], batch_size: int | None) -> Json:
    """The first round after which every agent scores enough. The mean to stop at implies that."""
    job = poles(seed, lengths)
    job["algorithm"] |= {"batch_size": batch_size, "rounds": 1000}
    job["evaluation"] = {"every": 1, "episodes": EPISODES // len(lengths)}
    job["stop"] = {"eval_return": BEST - (BEST - SOLVED) / len(lengths)}
    return next(row for row in evaluations(job) if min(row["agent_returns"]) >= SOLVED)


def steps_saved() -> None:
    """An agent alone has the easier task: only its own pole, which the seed picks from the eight."""
    rows, together = [], None
    for count, batch_size in ((8, None), (1, None), (1, 2), (1, 1)):
        ends = [
            first_solved(seed, POLES if count > 1 else [POLES[seed % len(POLES)]], batch_size)
            for seed in SEEDS
        ]
        steps = np.array([end["env_steps"] / count for end in ends])
        together = steps if together is None else together
        exchanges = geometric([end["exchanges"] for end in ends]).mean
        share = f"{geometric(together / steps):.2f}" if count == 1 else ""
        rows.append((count, batch_size or "default", f"{geometric(steps):,.0f}", f"{exchanges:.0f}", share))
    print_table(("Agents", "batch_size", "Env steps per agent", "Exchanges", "The eight's share"), rows)
    print("Target: a share of 0.25 at most, with default settings.\n", flush=True)


if __name__ == "__main__":
    steps_saved()
    whole_runs()
