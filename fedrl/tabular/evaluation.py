"""Exact policy evaluation. Relative errors are of the order of 1e-16 / (1 - gamma), in norm."""

import numpy as np

from fedrl.tabular._kernels.base import Floats
from fedrl.tabular._sparse import Sparse
from fedrl.tabular.chain import Chain
from fedrl.tabular.policies import surprisal
from fedrl_envs.mdp import MDP


def policy_rewards(mdp: MDP, policy: Floats, entropy: float = 0.0) -> Floats:
    """(S,): the mean of r - entropy * log(policy). Its product with the occupancy is the policy's value."""
    rewards = mdp.rewards + entropy * surprisal(policy) if entropy else mdp.rewards
    return np.asarray(np.einsum("sa,sa->s", policy, rewards))


def state_values(mdp: MDP, policy: Floats, gamma: float, entropy: float = 0.0) -> Floats:
    """(S,): the expected discounted sum of r - entropy * log(policy) from each state."""
    return Chain.of_policy(mdp, policy, gamma).values(policy_rewards(mdp, policy, entropy))


def value_within_limit(mdp: MDP, policy: Floats, gamma: float, entropy: float = 0.0) -> float:
    """The value from `mdp.initial`, counting only the steps within `mdp.time_limit`."""
    chain, rewards = Chain.of_policy(mdp, policy, gamma), policy_rewards(mdp, policy, entropy)
    if mdp.time_limit is None or gamma**mdp.time_limit < 1e-30:
        return float(mdp.initial @ chain.values(rewards))
    return chain.value_within(rewards, mdp.initial, mdp.time_limit)


def occupancy(mdp: MDP, policy: Floats, gamma: float) -> Floats:
    """(S,): the discounted visits to each state from `mdp.initial`, with no (1 - gamma) factor."""
    return Chain.of_policy(mdp, policy, gamma).occupancy(mdp.initial)


def action_values(mdp: MDP, values: Floats, gamma: float, *, invalid: float = -np.inf) -> Floats:
    """(S, A): the reward plus gamma times the expected next value. An invalid pair is given `invalid`."""
    if values.shape != (mdp.states,):
        raise ValueError(f"The values have shape {values.shape}, and the model has {mdp.states} states.")
    futures = gamma * Sparse.of(mdp.rows).dot(np.ascontiguousarray(values, np.float64))
    return np.where(mdp.mask, mdp.rewards + futures.take(mdp.row_of), invalid)
