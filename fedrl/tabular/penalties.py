"""Finds the actions that a model forbids by a huge penalty in place of a mask."""

import numpy as np

from fedrl.tabular._kernels.base import Bools, Floats
from fedrl.tabular.evaluation import action_values
from fedrl_envs.mdp import MDP

_JUMP = 20
"""A cost is a penalty if it is this many times the size of every better reward."""


def penalty_step(mdp: MDP, jump: float) -> tuple[float, float] | None:
    """The largest ordinary size of a reward and the least penalty, which is `jump` times that or more."""
    best = np.max(mdp.rewards, axis=1, initial=-np.inf, where=mdp.mask)[mdp.mask.any(axis=1)]
    # A cost that most states cannot avoid is ordinary, however small the least cost is.
    usual = max(best.max(), np.quantile(-best, 0.5, method="lower"), 0.0)
    sizes = np.unique(np.append(-mdp.rewards[mdp.rewards < -usual], usual))
    jumps = np.flatnonzero((sizes[1:] > jump * sizes[:-1]) & (sizes[:-1] > 0))
    return (sizes[jumps[0]], sizes[jumps[0] + 1]) if len(jumps) else None


def safe_actions(mdp: MDP, optimal_values: Floats, gamma: float) -> Bools:
    """(S, A): the valid actions, less those that incur or lead to a penalty that could be avoided."""
    if (step := penalty_step(mdp, _JUMP)) is None:
        return mdp.mask
    ordinary, penalty = step
    # Ordinary rewards cannot make one action worse than another by more than the first of these.
    tolerated = min(2 * ordinary / (1 - gamma), penalty / 2)
    q = action_values(mdp, optimal_values, gamma)
    return np.asarray(mdp.mask & (q >= q.max(axis=1, keepdims=True) - tolerated))
