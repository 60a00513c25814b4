"""Tabular policies: (S, A) probabilities that are 0 for invalid actions, and so in terminal states."""

import numpy as np
from numpy.typing import NDArray

from fedrl.tabular._kernels import products
from fedrl.tabular._kernels.base import Bools, Floats

_TINY = float(np.finfo(np.float64).tiny)


def softmax(logits: Floats, mask: Bools) -> Floats:
    """Probabilities in proportion to exp(logits) over the valid actions. Large logits do not overflow."""
    if logits.shape != mask.shape:
        raise ValueError(f"The logits have shape {logits.shape}, and the mask {mask.shape}.")
    return products.softmax(np.ascontiguousarray(logits, np.float64), np.ascontiguousarray(mask))


def uniform(mask: Bools) -> Floats:
    return np.asarray(mask / np.maximum(mask.sum(axis=1, keepdims=True), 1))


def deterministic(actions: NDArray[np.integer], mask: Bools) -> Floats:
    """The policy that takes `actions` (S,). The entries of terminal states are ignored."""
    chosen = (np.arange(mask.shape[1]) == actions[:, None]) & mask
    wrong = np.flatnonzero(mask.any(axis=1) & ~chosen.any(axis=1))
    if len(wrong):
        raise ValueError(f"Action {actions[wrong[0]]} is not valid in state {wrong[0]}.")
    return np.asarray(chosen, np.float64)


def surprisal(policy: Floats) -> Floats:
    """-log(policy), kept finite where the policy is 0, so that 0 log 0 comes out as 0."""
    return -np.log(np.maximum(policy, _TINY))
