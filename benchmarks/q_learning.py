"""Q-learning on the scheduling env: quality over ten seeds, and compiled steps a second."""

import tempfile

import gymnasium as gym
import numpy as np
from harness import figure, pin_to_one_core, print_table, spread

import fedrl
from fedrl.tabular.planning import optimal_values
from fedrl_envs.models import model_of


def main() -> None:
    pin_to_one_core()
    model = model_of(gym.make("fedrl/Scheduling-v0"))
    optimum, runs = optimal_values(model, 0.99), []
    for seed in range(1000, 1010):
        with tempfile.TemporaryDirectory() as out:
            result = fedrl.train("scheduling-q", out, overrides=[f"seed={seed}"])
            learnt = np.where(model.mask, fedrl.load_policy(out).scorer.scores, -np.inf).max(axis=1)
        error = np.abs(learnt / optimum - 1).max()
        runs.append((result.baseline_gap_closed, error, result.env_steps / result.train_seconds))
    closed, errors, rates = np.transpose(runs)
    print_table(
        ("", "Worst seed", "Median"),
        [
            ("Share of the way from myopic to optimal", f"{closed.min():.1%}", f"{np.median(closed):.1%}"),
            ("Largest error of a state's value", f"{errors.max():.2%}", f"{np.median(errors):.2%}"),
            ("Million steps a second", figure(rates.min() / 1e6), spread((rates / 1e6).tolist())),
        ],
    )


if __name__ == "__main__":
    main()
