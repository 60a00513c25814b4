"""Means with 95% intervals."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import betaincinv, stdtrit


def mean_interval(
    groups: Sequence[Sequence[float]], shares: Sequence[float]
) -> tuple[float, list[float] | None]:
    """The weighted mean of the groups' means, and Student's interval, by Welch's degrees of freedom."""
    weights, sizes = np.array(shares), np.array([len(group) for group in groups])
    mean = float(weights @ [np.mean(group) for group in groups])
    if sizes.min() < 2:
        return mean, None
    parts = weights**2 * [np.var(group, ddof=1) for group in groups] / sizes
    if not parts.any():
        return mean, [mean, mean]
    freedom = 1 / ((parts / parts.sum()) ** 2 / (sizes - 1)).sum()
    margin = float(stdtrit(freedom, 0.975)) * math.sqrt(parts.sum())
    return mean, [mean - margin, mean + margin]


def rate_interval(groups: Sequence[Sequence[bool]], shares: Sequence[float]) -> tuple[float, list[float]]:
    """The weighted rate, and Clopper and Pearson's interval, which holds at 0% and 100% too."""
    weights = np.array(shares)
    rate = min(float(weights @ [np.mean(group) for group in groups]), 1.0)
    trials = 1 / (weights**2 / [len(group) for group in groups]).sum()  # Kish's effective size
    hits = rate * trials
    low = betaincinv(hits, trials - hits + 1, 0.025) if rate > 0 else 0.0
    high = betaincinv(hits + 1, trials - hits, 0.975) if rate < 1 else 1.0
    return rate, [float(low), float(high)]
