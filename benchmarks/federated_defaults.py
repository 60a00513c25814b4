"""How close default Fast-FedPG comes to the optimum, on federations drawn at random."""

import tempfile

import numpy as np
from harness import print_table

import fedrl

FEDERATIONS = 30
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
        return fedrl.train(job, out).gap_closed


def main() -> None:
    rows = []
    for index, scale in enumerate(SCALES):
        first = 1000 + index * FEDERATIONS
        shares = [closed(random_federation(seed, scale)) for seed in range(first, first + FEDERATIONS)]
        rows.append((scale, FEDERATIONS, f"{min(shares):.2%}", f"{np.median(shares):.2%}"))
    print_table(("Reward scale", "Federations", "Worst", "Median"), rows)


if __name__ == "__main__":
    main()
