"""The sampled policy gradient of a network, from the logits of its rollouts.

    g = mean over rollouts of sum_t gamma^t (G_t - b(s_t, t)) grad log pi(a_t | s_t)

Steps are listed by time, and `rollouts` says which rollout each belongs to.
"""

from typing import Any

import numpy as np
from numba import njit

from fedrl.tabular.sampling import uniform


@njit(cache=True)
def sample_actions(logits: Any, valid: Any, key: int, first: int, policy: Any, actions: Any) -> None:
    """Draw an action for each row of `logits`, which are the steps from `first` on, and keep their policy."""
    for row in range(len(logits)):
        step, top, total = first + row, -np.inf, 0.0
        for action in range(logits.shape[1]):
            top = max(top, logits[row, action] if valid[step, action] else -np.inf)
        for action in range(logits.shape[1]):
            policy[step, action] = np.exp(logits[row, action] - top) if valid[step, action] else 0.0
            total += policy[step, action]
        left, actions[step] = uniform(key, step), np.argmax(valid[step])
        for action in range(logits.shape[1]):
            policy[step, action] /= total
            if left >= 0 and policy[step, action] > 0:
                actions[step] = action
            left -= policy[step, action]


@njit(cache=True)
def rewards_to_go(rewards: Any, rollouts: Any, count: int, gamma: float) -> Any:
    returns, later = np.empty(len(rewards)), np.zeros(count)
    for step in range(len(rewards) - 1, -1, -1):
        returns[step] = later[rollouts[step]] = rewards[step] + gamma * later[rollouts[step]]
    return returns


def logit_gradient(policy: Any, actions: Any, weights: Any) -> Any:
    """Of sum(weights * log pi(action)) with respect to the logits."""
    gradient = -policy
    gradient[np.arange(len(actions)), actions] += 1
    return (gradient * weights[:, None]).astype(np.float32)
