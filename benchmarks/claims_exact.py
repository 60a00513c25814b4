"""The claims about exact gradients: no heterogeneity bias, linear convergence, and different dynamics."""

from typing import Any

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
)
from harness import print_table

from fedrl.algorithms.federated.exact import exact_gradient

FEW_SEEDS = SEEDS[:5]
ROUNDING = 1e-14  # a smaller gap is lost in the values' last bits


def exact_job(name: str, seed: int, exchanges: int, env_args: Json | None = None, **algorithm: Any) -> Json:
    rounds = exchanges // EXCHANGES_A_ROUND[name]
    return random_federation(
        seed, rounds // 20, env_args, name=name, rounds=rounds, gradient="exact", **algorithm
    )


def bias() -> None:
    """Claim 1: the gap after 200 exchanges at lr 1, as heterogeneity and H grow."""
    spreads, local_steps, rows = (0.25, 0.5, 0.75, 1.0), (2, 5, 20), []
    cases = sorted({(spread, 20) for spread in spreads} | {(1.0, steps) for steps in local_steps})
    with figure("bias", 3) as (by_time, by_spread, by_steps):
        for name in (FAST, FEDAVG):
            gaps, style = {}, {"label": LABELS[name], "color": COLOURS[name]}
            for spread, steps in cases:
                jobs = (
                    exact_job(name, seed, 200, {"reward_heterogeneity": spread}, lr=1, local_steps=steps)
                    for seed in FEW_SEEDS
                )
                runs = list(map(evaluations, jobs))
                gaps[spread, steps] = column(runs, "gap")
            band(by_time, column(runs, "exchanges")[0], gaps[1.0, 20], **style)
            last = {case: curves[:, -1] for case, curves in gaps.items()}
            band(by_spread, spreads, np.transpose([last[s, 20] for s in spreads]), marker="o", **style)
            band(
                by_steps, local_steps, np.transpose([last[1.0, h] for h in local_steps]), marker="o", **style
            )
            rows.append([f"{geometric(last[case]):.2g}" for case in cases])
        by_time.set(title="Heterogeneity 1, H = 20", xlabel=EXCHANGES_AXIS, ylabel="Gap")
        by_spread.set(title="After 200 exchanges, H = 20", xlabel="Reward heterogeneity", xticks=spreads)
        by_steps.set(title="After 200 exchanges, heterogeneity 1", xlabel="H", xticks=local_steps)
    print_table(
        ("Heterogeneity", "H", "Fast-FedPG, 100 rounds", "FedAvg, 200 rounds"),
        [(*case, *cells) for case, *cells in zip(cases, *rows, strict=True)],
    )


def convergence() -> None:
    """Claim 2: the gap with and without entropy, at H = 10 and lr 1."""
    rows = []
    with figure("convergence", 2) as (soft, plain):
        for axes, entropy, exchanges in ((soft, 0.3, 80), (plain, 0.0, 800)):
            for name in (FAST, FEDAVG):
                runs = [
                    evaluations(exact_job(name, seed, exchanges, lr=1, local_steps=10, entropy=entropy))
                    for seed in FEW_SEEDS
                ]
                x, gaps = column(runs, "exchanges")[0], np.maximum(column(runs, "gap"), ROUNDING)
                band(axes, x, gaps, label=LABELS[name], color=COLOURS[name])
                slope = "" if entropy else f"{slopes(x[9:], gaps[:, 9:]):.2f}"
                last = f"{geometric(gaps[:, -1]):.2g}"
                rows.append((entropy, LABELS[name], runs[0][-1]["rounds"], x[-1], last, slope))
        soft.set(title="entropy: 0.3", xlabel=EXCHANGES_AXIS, ylabel="Gap")
        plain.set(title="Plain softmax", xlabel=EXCHANGES_AXIS, xscale="log")
    print_table(("Entropy", "Algorithm", "Rounds", "Exchanges", "Gap", "Log-log slope, second half"), rows)


def true_gradient_norm(trainer: Any) -> Json:
    """FedAvg sends no anchors, so its metrics have no `gradient_norm`."""
    logits, settings = trainer.policy().scorer.scores, trainer.settings
    gradient = sum(
        share * exact_gradient(model, logits, settings.gamma, settings.entropy)
        for share, model in zip(trainer.scores.shares, trainer.scores.objective.models, strict=True)
    )
    return {"norm": np.linalg.norm(gradient)}


def dynamics() -> None:
    """Claim 4: the mean gradient's norm with unrelated rewards and transitions, at H = 10 and lr 1."""
    rows, env_args = [], {"dynamics_heterogeneity": 1}
    with figure("dynamics", 2) as (soft, plain):
        for axes, entropy, exchanges in ((soft, 0.3, 80), (plain, 0.0, 800)):
            for name in (FAST, FEDAVG):
                jobs = (
                    exact_job(name, seed, exchanges, env_args, lr=1, local_steps=10, entropy=entropy)
                    for seed in FEW_SEEDS
                )
                runs = [evaluations(job, true_gradient_norm) for job in jobs]
                x, norms = column(runs, "exchanges")[0], column(runs, "norm")
                band(axes, x, norms, label=LABELS[name], color=COLOURS[name])
                last = f"{geometric(norms[:, -1]):.2g}"
                rows.append((entropy, LABELS[name], runs[0][-1]["rounds"], x[-1], last))
        soft.set(title="entropy: 0.3", xlabel=EXCHANGES_AXIS, ylabel="Norm of the mean gradient")
        plain.set(title="Plain softmax", xlabel=EXCHANGES_AXIS, xscale="log")
    print_table(("Entropy", "Algorithm", "Rounds", "Exchanges", "Gradient norm"), rows)
