"""The interquartile mean over seeds, with a percentile bootstrap interval."""

import numpy as np

from fedrl.reports.curves import Floats

_RESAMPLES = 2000


def interquartile_mean(scores: Floats) -> tuple[Floats, Floats, Floats]:
    """Over the first axis: the mean without the lowest and the highest quarter, and its 95% interval."""
    ordered, size = np.sort(scores, axis=0), len(scores)
    middle = slice(size // 4, size - size // 4)
    # A resample's middle half is a multiset of ranks, so one matrix of weights serves every column.
    ranks = np.sort(np.random.default_rng(0).integers(size, size=(_RESAMPLES, size)))[:, middle]
    weights = np.zeros((_RESAMPLES, size))
    np.add.at(weights, (np.arange(_RESAMPLES)[:, None], ranks), 1 / ranks.shape[1])
    means, tail = np.sort(weights @ ordered, axis=0), _RESAMPLES // 40
    centre, low, high = np.clip(
        [ordered[middle].mean(axis=0), means[tail], means[~tail]], ordered[0], ordered[-1]
    )
    return centre, low, high
