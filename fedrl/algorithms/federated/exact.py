"""The exact policy gradient of a tabular softmax policy, from the model."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fedrl.tabular.chain import Chain
from fedrl.tabular.evaluation import action_values, policy_rewards
from fedrl.tabular.policies import softmax, surprisal
from fedrl_envs.mdp import MDP


def exact_gradient(
    mdp: MDP, logits: NDArray[np.float64], gamma: float, entropy: float = 0.0
) -> NDArray[np.float64]:
    """(S, A): the gradient of initial . V by the logits, where a step pays r - entropy * log(policy).

    By the policy gradient theorem it is occupancy(s) * policy(a | s) * advantage(s, a).
    """
    policy = softmax(logits.reshape(mdp.mask.shape), mdp.mask)
    chain = Chain.of_policy(mdp, policy, gamma)
    values = chain.values(policy_rewards(mdp, policy, entropy))
    returns = action_values(mdp, values, gamma, invalid=0.0)
    if entropy:
        returns += entropy * surprisal(policy)
    advantages = returns - values[:, None]
    return chain.occupancy(mdp.initial)[:, None] * policy * advantages


def with_exploring_starts(mdp: MDP) -> MDP:
    """The model with half of its starts spread over all states.

    On shared dynamics this only multiplies each state's gradient by a positive factor that is the same for
    every agent. So it acts as a larger step for rarely visited states, and leaves the optimum where it was.
    """
    live = np.any(mdp.mask, axis=1)
    return replace(mdp, initial=(mdp.initial + live / live.sum()) / 2)
