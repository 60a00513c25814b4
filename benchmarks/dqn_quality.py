"""How well DQN's presets and defaults learn, through `fedrl train`, on seeds that tuning never saw.

Tuning used seeds below 100. A row's `seconds` are those of whole commands, which run one at a time.
"""

import argparse
import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import Any

from harness import fedrl_train, print_table

FIRST_SEED = 1000
HEADER = ("Run", "Measure", "Median", "Least", "Most", "Target", "Met")

PUBLIC_BANANA = (
    "algorithm.lr=5e-4",
    "algorithm.batch_size=64",
    "algorithm.train_every=4",
    "algorithm.epsilon.start=1",
    "algorithm.epsilon.factor=0.995",
)
"""What turns `banana-classic` into the plain DQN of the public logs on the Unity build."""
DEFAULT_TARGETS = (
    ("Acrobot-v1", 100_000, -85),
    ("LunarLander-v3", 100_000, 154),
    ("MountainCar-v0", 120_000, -110),
)
UNTUNED: tuple[tuple[str, dict[str, Any], str], ...] = (
    ("CartPole-v1", {}, "eval_return"),
    ("FrozenLake-v1", {}, "gap_closed"),
    ("Taxi-v3", {}, "eval_return"),
    ("LunarLander-v3", {"enable_wind": True}, "eval_return"),
)
"""Tasks that had no part in choosing the defaults, each with its measure."""

Result = dict[str, Any]
Row = tuple[str, ...]


def row(run: str, measure: str, values: Sequence[float], target: str = "", met: bool | None = None) -> Row:
    figures = (f"{round(figure(values), 3):,g}" for figure in (median, min, max))
    return (run, measure, *figures, target, {None: "", True: "yes", False: "NO"}[met])


def column(results: Sequence[Result], key: str) -> list[float]:
    return [result[key] for result in results]


def side_by_side(job: str | Mapping[str, Any], seeds: range, *overrides: str) -> list[Result]:
    result = fedrl_train(job, *overrides, f"seed={seeds.start}", "--seeds", str(len(seeds)))
    return list(result["seeds"])


def with_defaults(env: str, args: Mapping[str, Any], steps: int, seeds: range) -> list[Result]:
    job = {"env": {"id": env, "args": args}, "algorithm": {"name": "dqn", "steps": steps}}
    return side_by_side(job, seeds, "evaluation.final_episodes=100")


def episodes_to_13(preset: str, seeds: range, *overrides: str) -> list[float]:
    """The episode at which the mean of the last 100 reaches +13, or infinity."""
    quick = (
        "stop.train_return=13",
        "evaluation.every=0",
        "evaluation.episodes=1",
        "evaluation.final_episodes=1",
    )
    results = side_by_side(preset, seeds, *overrides, *quick)
    return [result["episodes"] if result["stopped_by"] == "train_return" else math.inf for result in results]


def bitflip(seeds: range) -> Iterator[Row]:
    fedrl_train("bitflip-her", "algorithm.steps=1000", "evaluation.episodes=1")  # fills Numba's cache
    results = [fedrl_train("bitflip-her", f"seed={seed}") for seed in seeds]
    rates, seconds = column(results, "success_rate"), column(results, "wall_seconds")
    yield row("bitflip-her, 50 bits", "success", rates, "0.99 on every seed", min(rates) >= 0.99)
    yield row("bitflip-her, 50 bits", "seconds", seconds, "under 60 on every seed", max(seconds) < 60)
    rates = column(side_by_side("bitflip-her", seeds, "env.args.bits=15"), "success_rate")
    yield row("bitflip-her, 15 bits", "success", rates, "0.99 on every seed", min(rates) >= 0.99)
    control = side_by_side(
        "bitflip-her", seeds, "env.args.bits=15", "algorithm.her=null", "algorithm.steps=100000"
    )
    yield row("the same without hindsight, 100,000 steps", "success", column(control, "success_rate"))


def scheduling(seeds: range) -> Iterator[Row]:
    """The last policy. The one that the preset saves is chosen by its exact value, and so is no worse."""
    shares = column(side_by_side("scheduling-dqn", seeds, "evaluation.every=0"), "baseline_gap_closed")
    measure = "share of the way from myopic to optimal"
    yield row("scheduling-dqn, last policy", measure, shares, "0.9 on every seed", min(shares) >= 0.9)


def banana(seeds: range) -> Iterator[Row]:
    plain = episodes_to_13("banana-classic", seeds, *PUBLIC_BANANA)
    within = all(400 <= episode <= 650 for episode in plain)
    yield row("plain DQN of the public logs", "episodes to +13", plain, "400 to 650 on every seed", within)
    yield row("banana-classic", "episodes to +13", episodes_to_13("banana-classic", seeds))
    tuned = episodes_to_13("banana", seeds)
    yield row("banana", "episodes to +13", tuned, "a median of 150", median(tuned) <= 150)
    scores = column(side_by_side("banana", seeds), "eval_return")
    yield row("banana", "greedy score", scores, "15 on every seed", min(scores) >= 15)


def defaults(seeds: range) -> Iterator[Row]:
    for env, steps, target in DEFAULT_TARGETS:
        returns = column(with_defaults(env, {}, steps, seeds), "eval_return")
        yield row(
            f"{env}, {steps:,} steps", "return", returns, f"a median of {target}", median(returns) >= target
        )


def untuned(seeds: range) -> Iterator[Row]:
    for env, args, measure in UNTUNED:
        yield row(" ".join([env, *args]), measure, column(with_defaults(env, args, 100_000, seeds), measure))


def on_grid(env: str, seeds: range, *overrides: str) -> list[float]:
    """The defaults' returns on an env of `grid_envs.py`."""
    job = {
        "env": {"id": f"grid_envs:{env}"},
        "algorithm": {"name": "dqn"},
        "evaluation": {"final_episodes": 100},
    }
    path = os.pathsep.join(filter(None, [str(Path(__file__).resolve().parent), os.environ.get("PYTHONPATH")]))
    results = [fedrl_train(job, f"seed={seed}", *overrides, env={"PYTHONPATH": path}) for seed in seeds]
    return column(results, "eval_return")


def grids(seeds: range) -> Iterator[Row]:
    returns = on_grid("DoorKey-v0", seeds, "stop.eval_return=0.95")
    solved = sum(value >= 0.9 for value in returns) >= 0.8 * len(returns)
    yield row("MiniGrid DoorKey-5x5", "return", returns, "0.9 on 4 seeds in 5", solved)
    unscaled = on_grid("Breakout-v0", seeds, "algorithm.scale_inputs=false")
    yield row("MinAtar Breakout, `scale_inputs: false`", "return", unscaled)
    returns = on_grid("Breakout-v0", seeds)
    yield row("MinAtar Breakout", "return", returns, "the median above", median(returns) >= median(unscaled))


PARTS: dict[str, Callable[[range], Iterator[Row]]] = {
    part.__name__: part for part in (bitflip, scheduling, banana, defaults, untuned, grids)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--seeds", type=int, default=10, help="how many")
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    options = parser.parse_args()
    if unknown := [name for name in options.parts if name not in PARTS]:
        parser.error(f"there is no part {unknown[0]}")
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    print_table(HEADER, (row for name in options.parts or PARTS for row in PARTS[name](seeds)))


if __name__ == "__main__":
    main()
