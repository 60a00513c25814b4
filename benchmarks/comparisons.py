"""The comparisons of docs/comparisons.md. Each part prints its table and draws its figure."""

import argparse
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from harness import print_table
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import fedrl
from fedrl.storage.directory import RunDirectory

ROOT = Path(__file__).parents[1]
FIRST_SEED = "seed=1000"
SMALLEST_GAP = 1e-6


@contextmanager
def figure(name: str, **labels: Any) -> Iterator[Axes]:
    drawing = Figure(figsize=(6.4, 3.8), layout="constrained")
    axes = drawing.add_subplot(**labels)
    yield axes
    axes.grid(alpha=0.25)
    axes.legend(fontsize="small")
    drawing.savefig(ROOT / f"docs/figures/{name}.png", dpi=100)


def band(axes: Axes, x: Any, seeds: Any, **style: Any) -> None:
    """The median of the seeds, within their range."""
    [line] = axes.plot(x, np.median(seeds, axis=0), **style)
    axes.fill_between(
        x, np.min(seeds, axis=0), np.max(seeds, axis=0), color=line.get_color(), alpha=0.15, lw=0
    )


def runs_of(preset: str, seeds: int, *overrides: str) -> list[tuple[dict[str, Any], list[dict[str, Any]]]]:
    """Each seed's result and metrics."""
    with tempfile.TemporaryDirectory() as out:
        fedrl.train(preset, out, overrides=[FIRST_SEED, f"seeds={seeds}", *overrides])
        return [
            (run.read_result(), run.read_metrics())
            for run in map(RunDirectory, sorted(Path(out).glob("seed-*")))
        ]


def grid_of(job: str, seeds: int, lines: str, across: str, **labels: Any) -> None:
    """A search over two keys, with a line for each value of the first."""
    with tempfile.TemporaryDirectory() as out:
        result = fedrl.tune(ROOT / f"tune_jobs/{job}.yaml", out, overrides=[FIRST_SEED, f"seeds={seeds}"])
    trials = sorted(result.trials, key=lambda trial: trial["trial"])
    scores = {(trial["values"][lines], trial["values"][across]): trial["seed_scores"] for trial in trials}
    names, xs = (list(dict.fromkeys(key[side] for key in scores)) for side in (0, 1))
    short = lines.rpartition(".")[2]
    with figure(job.replace("_", "-"), **labels) as axes:
        for name in names:
            band(axes, xs, np.transpose([scores[name, x] for x in xs]), marker="o", label=f"{short}: {name}")
    print_table(
        (short, *map(str, xs)), [(name, *(f"{np.mean(scores[name, x]):.3g}" for x in xs)) for name in names]
    )
    print(f"Best: {result.best}\n")


def scheduling(seeds: int) -> None:
    rows = []
    with figure(
        "scheduling", xscale="log", yscale="log", xlabel="Env steps", ylabel="Gap to the optimum"
    ) as axes:
        for label, preset, every in (
            ("DQN", "scheduling-dqn", 10_000),
            ("Q-learning", "scheduling-q", 100_000),
        ):
            runs = runs_of(preset, seeds, f"evaluation.every={every}")
            curves = [[row for row in metrics if "gap" in row] for _, metrics in runs]
            gaps = np.maximum([[row["gap"] for row in curve] for curve in curves], SMALLEST_GAP)
            band(axes, [row["env_steps"] for row in curves[0]], gaps, label=label)
            results = [result for result, _ in runs]
            rows.append(
                (
                    label,
                    f"{max(r['gap'] for r in results):.1e}",
                    f"{np.median([r['train_seconds'] for r in results]):.2g}",
                )
            )
        axes.axhline(
            results[0]["optimal_value"] - results[0]["baseline_value"], color="grey", label="Myopic rule"
        )
        for label, preset, dashes in (
            ("Value iteration", "scheduling-vi", "--"),
            ("Policy iteration", "scheduling-pi", ":"),
        ):
            [(result, _)] = runs_of(preset, 1)
            axes.axhline(max(result["gap"], SMALLEST_GAP), color="black", linestyle=dashes, label=label)
            rows.append((label, f"{result['gap']:.1e}", f"{result['train_seconds']:.2g}"))
    print_table(("Method", "Largest gap", "Training seconds"), rows)


def bitflip(seeds: int) -> None:
    grid_of("bitflip_sweep", seeds, "method", "env.args.bits", xlabel="Bits", ylabel="Success rate")


def rewards(seeds: int) -> None:
    grid_of(
        "bitflip_rewards", seeds, "env.args.reward", "env.args.bits", xlabel="Bits", ylabel="Success rate"
    )


def cartpole(seeds: int) -> None:
    grid_of(
        "cartpole_grid", seeds, "algorithm.gamma", "algorithm.lr", xscale="log", xlabel="lr", ylabel="Return"
    )


def banana(seeds: int) -> None:
    with figure("banana", xlabel="Episode", ylabel="Mean score of the last 100 episodes") as axes:
        for preset in ("banana", "banana-classic"):
            changes = (
                "algorithm.episodes=400",
                "stop.train_return=null",
                "evaluation={every: 0, episodes: 1}",
            )
            curves = [
                [row for row in metrics if "mean_return" in row]
                for _, metrics in runs_of(preset, seeds, *changes)
            ]
            band(
                axes,
                [row["episodes"] for row in curves[0]],
                [[row["mean_return"] for row in c] for c in curves],
                label=preset,
            )
        axes.axhline(13, color="grey", label="Solved")


def main() -> None:
    parts = {part.__name__: part for part in (scheduling, bitflip, rewards, cartpole, banana)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    parts[options.part](options.seeds)


if __name__ == "__main__":
    main()
