"""What the measurements of the federated claims share: runs in process, tuning, intervals and figures."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from scipy import stats

from fedrl.job.load import load_job
from fedrl.runs.loop import Loop

Json = dict[str, Any]

SEEDS = range(1000, 1010)
FIGURES = Path(__file__).parent.parent / "docs" / "figures"
FAST, FEDAVG = "fast-fedpg", "fedavg-pg"
EXCHANGES_A_ROUND = {FAST: 2, FEDAVG: 1}
LABELS = {FAST: "Fast-FedPG", FEDAVG: "FedAvg"}
COLOURS = {FAST: "tab:blue", FEDAVG: "tab:orange"}
EXCHANGES_AXIS = "Exchanges (Fast-FedPG: 2 a round, FedAvg: 1)"
_LINES_IN_A_LEGEND = 4  # a longer one would hide the curves, and goes below them


def random_federation(seed: int, every: int = 0, env_args: Json | None = None, **algorithm: Any) -> Json:
    """Eight agents with unrelated rewards. The seed draws the MDP as well as the rollouts."""
    args = {"model_seed": seed, "reward_heterogeneity": 1, **(env_args or {})}
    return {
        "seed": seed,
        "env": {"id": "fedrl/RandomMDP-v0", "args": args},
        "agents": 8,
        "algorithm": {"name": FAST, "gamma": 0.9, **algorithm},
        "evaluation": {"every": every},
    }


def evaluations(job: Json, probe: Callable[[Any], Json] = lambda trainer: {}) -> list[Json]:
    """Train with no run directory. To each evaluation's metrics, add what `probe` reads from the trainer."""
    loop, rows = Loop(load_job({**job, "resources": {"actors": 0}})), []
    with closing(loop), loop.trainer.running(None):
        while not loop.stopped_by():
            rows += [row | probe(loop.trainer) for row in loop.advance() if _is_scored(row)]
    return rows


def _is_scored(row: Json) -> bool:
    return "value" in row or "eval_return" in row


def column(runs: Iterable[list[Json]], key: str) -> Any:
    """(runs, evaluations)."""
    return np.array([[row[key] for row in run] for run in runs])


def tuned_lr(cost: Callable[[int, float], float], start: float, seeds: int, factor: float = 2) -> float:
    """Walk from `start` by `factor` to a minimum of the mean log `cost(seed, lr)`, on seeds from 0."""

    @cache
    def mean_cost(power: int) -> float:
        return float(np.mean([np.log(cost(seed, start * factor**power)) for seed in range(seeds)]))

    power = 0
    while (best := min(power, power - 1, power + 1, key=mean_cost)) != power:
        power = best
    return start * factor**power


class Estimate(NamedTuple):
    """A mean over seeds, which are the first axis, with its 95% Student's t interval."""

    mean: Any
    low: Any
    high: Any

    def __format__(self, spec: str) -> str:
        return f"{self.mean:{spec}} ({self.low:{spec}} to {self.high:{spec}})"


def arithmetic(samples: ArrayLike) -> Estimate:
    samples = np.asarray(samples)
    mean = samples.mean(axis=0)
    margin = stats.t.ppf(0.975, len(samples) - 1) * samples.std(axis=0, ddof=1) / np.sqrt(len(samples))
    return Estimate(mean, mean - margin, mean + margin)


def geometric(samples: ArrayLike) -> Estimate:
    return Estimate(*map(np.exp, arithmetic(np.log(samples))))


def slopes(x: ArrayLike, curves: ArrayLike) -> Estimate:
    """Of log(curve) on log(x), fitted to each seed's curve."""
    return arithmetic(np.polyfit(np.log(x), np.log(curves).T, 1)[0])


def band(axes: Axes, x: ArrayLike, curves: ArrayLike, **style: Any) -> None:
    mean, low, high = geometric(curves)
    [line] = axes.plot(x, mean, **style)
    axes.fill_between(x, low, high, color=line.get_color(), alpha=0.15, linewidth=0)


@contextmanager
def figure(name: str, panels: int) -> Iterator[Sequence[Axes]]:
    drawing = Figure(figsize=(max(4.8 * panels, 6), 3.8), layout="constrained")
    row = drawing.subplots(1, panels, squeeze=False, subplot_kw={"yscale": "log"})[0]
    yield list(row)
    for axes in row:
        axes.tick_params(axis="x", which="minor", labelbottom=False)
        axes.grid(alpha=0.25)
        if len(axes.lines) <= _LINES_IN_A_LEGEND:
            axes.legend(fontsize="small")
    if len(row[0].lines) > _LINES_IN_A_LEGEND:
        drawing.legend(handles=list(row[0].lines), loc="outside lower center", ncols=3, fontsize="small")
    FIGURES.mkdir(exist_ok=True)
    drawing.savefig(FIGURES / f"claims-{name}.png", dpi=100)
