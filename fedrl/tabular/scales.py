"""Solves a model whose values differ by many orders of magnitude, one scale at a time.

A solver's rounding error follows the largest value, so one unavoidable penalty of -1e15 drowns every other
state. The largest values are accurate, though. With those fixed, what is left is a model of a smaller scale.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from fedrl.tabular._kernels.base import Floats
from fedrl.tabular.evaluation import action_values
from fedrl.tabular.planning import PolicyIteration, Solution
from fedrl_envs.mdp import MDP

_SCALE = 1e-6
"""Values down to this share of the largest are taken from one solve."""


def smallest_reward(mdp: MDP) -> float:
    """The least magnitude of a reward that is not 0, or 1 if there is none."""
    sizes = np.abs(mdp.rewards[mdp.rewards != 0])
    return float(sizes.min()) if len(sizes) else 1.0


def solve_by_scales(mdp: MDP, gamma: float, start: Mapping[str, Floats] | None = None) -> Solution:
    """The optimum, as accurately as float64 allows at each state's scale. The bounds are the coarsest.

    `start` is the state of a planner to go on from.
    """
    planner = PolicyIteration(mdp, gamma, 0.0)
    if start is not None:
        planner.set_state(start)
    values, whole = planner.limit(), planner.solution
    actions, left, finest = whole.actions, mdp.mask.any(axis=1), smallest_reward(mdp)
    while (bar := _SCALE * np.abs(values[left]).max(initial=0.0)) > finest:
        left &= np.abs(values) < bar
        if not left.any():
            break
        mask = mdp.mask & left[:, None]
        rewards = action_values(replace(mdp, mask=mask), np.where(left, 0.0, values), gamma, invalid=0.0)
        planner = PolicyIteration(replace(mdp, mask=mask, rewards=rewards), gamma, 0.0)
        values = np.where(left, planner.limit(), values)
        actions = np.where(left, planner.solution.actions, actions)
    moved = float(np.abs(values - whole.values).max())
    return replace(whole, values=values, actions=actions, error_bound=whole.error_bound + moved)
