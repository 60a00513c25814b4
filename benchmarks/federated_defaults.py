"""How close default Fast-FedPG comes to the optimum, on federations drawn at random."""

import tempfile

import numpy as np
from harness import print_table

import fedrl

FEDERATIONS = 20
SCALES = (0.001, 1, 1000)


def random_federation(seed: int, reward_scale: float) -> dict:
    rng = np.random.default_rng(seed)
    states = int(rng.integers(5, 101))
    args = {
        "states": states,
        "actions": int(rng.integers(2, 9)),
        "branching": int(rng.integers(1, min(states, 10) + 1)),
        "reward_heterogeneity": rng.uniform(0.3, 1),
        "reward_scale": reward_scale,
        "model_seed": seed,
    }
    return {
        "seed": seed,
        "env": {"id": "fedrl/RandomMDP-v0", "args": args},
        "agents": int(rng.integers(2, 13)),
        "algorithm": {"name": "fast-fedpg", "gamma": rng.choice([0.8, 0.9, 0.95, 0.99])},
        "resources": {"actors": 0},
    }


def closed(job: dict) -> float:
    with tempfile.TemporaryDirectory() as out:
        return fedrl.train(job, out).get("gap_closed", 1.0)


def deterministic_federation(seed: int, folder: str) -> dict:
    """The hardest kind: one successor for each action, one start state, and unrelated rewards."""
    rng = np.random.default_rng(seed)
    states, actions = rng.integers(8, 50), rng.integers(2, 6)
    shared = {
        "transitions": np.eye(states)[rng.integers(states, size=(states, actions))],
        "initial": np.eye(states)[0],
    }
    paths = [f"{folder}/{agent}.npz" for agent in range(4)]
    for path in paths:
        np.savez(path, rewards=rng.normal(size=(states, actions)), **shared)
    return {
        "seed": seed,
        "env": {"id": "fedrl/Tabular-v0"},
        "agents": [{"args": {"path": path}} for path in paths],
        "algorithm": {"name": "fast-fedpg", "gamma": 0.95},
        "resources": {"actors": 0},
    }


def row(label: str, shares: list[float]) -> tuple[str, ...]:
    reached = f"{sum(share >= 0.98 for share in shares)} of {len(shares)}"
    return label, reached, f"{min(shares):.1%}", f"{np.median(shares):.2%}"


def main() -> None:
    rows = []
    for index, scale in enumerate(SCALES):
        first = 1000 + index * FEDERATIONS
        shares = [closed(random_federation(seed, scale)) for seed in range(first, first + FEDERATIONS)]
        rows.append(row(f"RandomMDP, rewards x {scale}", shares))
    with tempfile.TemporaryDirectory() as folder:
        shares = [closed(deterministic_federation(seed, folder)) for seed in range(2000, 2000 + FEDERATIONS)]
    rows.append(row("Deterministic, one start state", shares))
    print_table(("Federations", "At 98% or more", "Worst", "Median"), rows)


if __name__ == "__main__":
    main()
