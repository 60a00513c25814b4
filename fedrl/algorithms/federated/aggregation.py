"""Aggregation rules. Each takes the agents' replies, stacked along the first axis, and their weights."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Rule = Callable[[Array, Array], Array]


def mean(replies: Array, weights: Array) -> Array:
    """The replies are added in order, so the bits do not depend on a BLAS."""
    shares = (weights / weights.sum()).astype(replies.dtype)
    return np.asarray(np.add.reduce((shares * replies.T).T))


def median(replies: Array, weights: Array) -> Array:
    """Of each entry by itself (Yin et al., ICML 2018). Where the weights split evenly, it lies midway."""
    lower, upper = (
        np.quantile(sign * replies, 0.5, axis=0, weights=weights, method="inverted_cdf") for sign in (1, -1)
    )
    return np.asarray((lower - upper) / 2, replies.dtype)


RULES: dict[str, Rule] = {rule.__name__: rule for rule in (mean, median)}


def root_mean_square(replies: Array, weights: Array, rule: Rule) -> Array:
    unit = np.float64(max(replies.max(), -replies.min()) or 1.0)  # in which the squares stay in range
    return np.asarray(unit * np.sqrt(rule(np.square(replies / unit), weights)))
