"""The claims about sampled gradients: linear speed-up, and the defaults beside their alternatives."""

import tempfile
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from claims_tools import (
    COLOURS,
    EXCHANGES_A_ROUND,
    EXCHANGES_AXIS,
    FAST,
    FEDAVG,
    LABELS,
    SEEDS,
    Json,
    band,
    column,
    evaluations,
    figure,
    geometric,
    random_federation,
    slopes,
    tuned_lr,
)
from harness import print_table

from fedrl_envs import model_of
from fedrl_envs.random_mdp import RandomMDPEnv

SIZES = (1, 2, 4, 8, 16, 32, 64)
TEXTBOOK_GAP = 0.02
TEXTBOOK_SEEDS = range(1000, 1020)  # samples to a gap vary widely at a constant step
EXCHANGES = 600  # what the default 300 rounds of Fast-FedPG take


class Setting(NamedTuple):
    label: str
    baseline: bool
    spread: float
    """The standard deviation of an agent's reward about the mean reward."""
    gap: float
    first_lr: float


SETTINGS = (
    Setting("Plain REINFORCE, different rewards", False, 0.25, 0.15, 0.007),
    Setting("Baseline, different rewards", True, 0.25, 0.01, 0.11),
    Setting("Baseline, equal rewards", True, 0.0, 0.01, 0.11),
)


def around_one_reward(seed: int, count: int, spread: float, folder: Path) -> list[Json]:
    """Agents whose mean reward is that of the seed's MDP, for every `count`."""
    paths = [folder / f"{seed}-{count}-{spread}-{agent}.npz" for agent in range(count)]
    if not paths[0].exists():
        mdp = model_of(RandomMDPEnv(model_seed=seed, reward_heterogeneity=0))
        assert mdp is not None
        transitions = mdp.rows.toarray()[mdp.row_of]
        offsets = np.random.default_rng(seed).normal(0, spread, (count, *mdp.rewards.shape))
        for path, offset in zip(paths, offsets - offsets.mean(axis=0), strict=True):
            np.savez(path, transitions=transitions, rewards=mdp.rewards + offset, initial=mdp.initial)
    return [{"args": {"path": path}} for path in paths]


def until_the_gap(setting: Setting, folder: Path, count: int, seed: int, lr: float) -> Json:
    """For every `count`, evaluations and the budget fall at the same totals of samples."""
    every = max(SIZES) // count
    job = random_federation(
        seed, every, lr=lr, entropy=0.3, local_steps=2, batch_size=2, baseline=setting.baseline
    )
    job["algorithm"]["rounds"] = 300 * every
    job["env"] = {"id": "fedrl/Tabular-v0"}
    job["agents"] = around_one_reward(seed, count, setting.spread, folder)
    return evaluations(job | {"stop": {"gap": setting.gap}})[-1]


def cost_of_reaching(gap: float, run: Callable[..., Json], seed: int, lr: float) -> float:
    """For tuning: the samples, raised in proportion where the budget ended short of the gap."""
    last = run(seed, lr)
    return float(last["env_steps"] * max(last["gap"] / gap, 1))


def samples_by_size(setting: Setting, folder: Path) -> Any:
    """(seeds, sizes): env steps per agent. Each N's search for a step starts at twice the last one's."""
    rows, samples, start = [], [], setting.first_lr
    for count in SIZES:
        run = partial(until_the_gap, setting, folder, count)
        lr = tuned_lr(partial(cost_of_reaching, setting.gap, run), start, seeds=5, factor=2**0.5)
        ends, start = [run(seed, lr) for seed in SEEDS], 2 * lr
        samples.append([end["env_steps"] / count for end in ends])
        exchanges = geometric([end["exchanges"] for end in ends]).mean
        reached = sum(end["gap"] <= setting.gap for end in ends)
        rows.append((count, f"{lr:.2g}", f"{geometric(samples[-1]):,.0f}", f"{exchanges:,.0f}", reached))
    print_table(("N", "lr", "Env steps per agent", "Exchanges", f"Reached, of {len(SEEDS)}"), rows)
    return np.transpose(samples)


def speed_up() -> None:
    """Claim 3: samples per agent to a fixed gap, with the step tuned for each N."""
    with tempfile.TemporaryDirectory() as folder, figure("speed-up", 1) as [axes]:
        for setting in SETTINGS:
            print(f"{setting.label}, to a gap of {setting.gap}\n")
            samples = samples_by_size(setting, Path(folder))
            slope = slopes(SIZES, samples)
            print(f"Slope: {slope:.2f}. Target: -0.9 or steeper.")
            print(f"From N = 2: {slopes(SIZES[1:], samples[:, 1:]):.2f}.\n")
            band(axes, SIZES, samples, marker="o", label=f"{setting.label}, gap {setting.gap}")
        axes.plot(SIZES, geometric(samples[:, 0]).mean / np.array(SIZES), ":", color="grey", label="1 / N")
        axes.set(xscale="log", xlabel="Agents", ylabel="Env steps per agent")
        axes.set_xticks(SIZES, map(str, SIZES))


def textbook() -> None:
    """The defaults beside plain REINFORCE at its best constant step, at H = 20."""

    def run(seed: int, lr: float | None, baseline: bool) -> Json:
        job = random_federation(seed, 1, local_steps=20, rounds=600, lr=lr, baseline=baseline)
        return evaluations(job | {"stop": {"gap": TEXTBOOK_GAP}})[-1]

    def best_lr(baseline: bool, start: float) -> float:
        return tuned_lr(
            partial(cost_of_reaching, TEXTBOOK_GAP, partial(run, baseline=baseline)), start, seeds=5
        )

    rows, samples = [], []
    for label, lr, baseline in (
        ("Textbook", best_lr(False, 0.5), False),
        ("With the baseline", best_lr(True, 2), True),
        ("Defaults", None, True),
    ):
        ends = [run(seed, lr, baseline) for seed in TEXTBOOK_SEEDS]
        samples.append(np.array([end["env_steps"] / 1e6 for end in ends]))
        share = f"{geometric(samples[-1] / samples[0]):.2f}"
        exchanges = f"{geometric([end['exchanges'] for end in ends]).mean:.0f}"
        reached = sum(end["gap"] <= TEXTBOOK_GAP for end in ends)
        rows.append((label, lr or "default", f"{geometric(samples[-1]):.1f}", share, exchanges, reached))
    header = (
        "Million env steps",
        "Share of the textbook's",
        "Exchanges",
        f"Reached, of {len(TEXTBOOK_SEEDS)}",
    )
    print_table((f"To a gap of {TEXTBOOK_GAP}", "lr", *header), rows)
    print("Target: a share of 0.5 at most.\n")


def at_equal_exchanges(name: str, local_steps: int, seed: int, lr: float | None) -> list[Json]:
    rounds = EXCHANGES // EXCHANGES_A_ROUND[name]
    return evaluations(
        random_federation(seed, rounds // 30, name=name, local_steps=local_steps, rounds=rounds, lr=lr)
    )


def last_gap(run: Callable[..., list[Json]], seed: int, lr: float) -> float:
    return float(run(seed, lr)[-1]["gap"])


def exchanges() -> None:
    """The gap on conflicting rewards at equal exchanges. With H = 1, FedAvg is plain parallel SGD."""
    rows, last = [], {}
    with figure("exchanges", 2) as (by_exchanges, by_samples):
        for name, steps, start in ((FAST, 20, 4), (FEDAVG, 20, 0.0625), (FEDAVG, 1, 32)):
            run = partial(at_equal_exchanges, name, steps)
            colour = COLOURS[name] if steps > 1 else "tab:green"
            for step, lr in (("tuned", tuned_lr(partial(last_gap, run), start, seeds=3)), ("default", None)):
                runs = [run(seed, lr) for seed in SEEDS]
                gaps, end = column(runs, "gap"), runs[0][-1]
                label = f"{LABELS[name]}, H = {steps}, {step} step"
                style = {"label": label, "color": colour, "linestyle": "-" if lr else "--"}
                band(by_exchanges, column(runs, "exchanges")[0], gaps, **style)
                band(by_samples, column(runs, "env_steps")[0], gaps, **style)
                last[name, steps, step] = gaps[:, -1]
                cost = end["rounds"], f"{end['env_steps'] / 1e6:.0f}"
                rows.append((LABELS[name], steps, lr or step, *cost, f"{geometric(gaps[:, -1]):.2g}"))
        by_exchanges.set(xlabel=EXCHANGES_AXIS, ylabel="Gap")
        by_samples.set(xlabel="Env steps", xscale="log")
    print_table((f"After {EXCHANGES} exchanges", "H", "lr", "Rounds", "Million env steps", "Gap"), rows)
    for ours, theirs in product(("tuned", "default"), repeat=2):
        ratio = geometric(last[FEDAVG, 20, theirs] / last[FAST, 20, ours])
        print(f"FedAvg's gap ({theirs} step) over Fast-FedPG's ({ours} step): {ratio:.1f}")
    print("Target: 10 or more, with the step tuned for each.\n")
