"""The temporal-difference rule of DQN (Mnih et al. 2015), with n-step returns and Double DQN's targets.

    y = r_0 + gamma r_1 + ... + gamma^n Q_target(s_n, argmax over valid a of Q_chooser(s_n, a))

The sum ends early, with no last term, where the episode terminates. A time limit only shortens n.
"""

from typing import Any

import numpy as np

from fedrl.compiling import lean


@lean
def td_gradient(
    q: Any,
    chooser: Any,
    target: Any,
    valid: Any,
    actions: Any,
    rewards: Any,
    step_types: Any,
    weights: Any,
    gamma: float,
    per_reward: float,
    reward_limit: float,
    huber: bool,
    errors: Any,
    gradient: Any,
) -> float:
    """The weighted mean loss. Fills in the `errors` Q - y, and the loss's `gradient` with respect to `q`.

    `q`, `chooser`, `target` and `valid` are (batch, actions), the last three at s_n. `rewards` is (batch, n).
    `step_types` is 1 after a step that goes on, 0 after one that terminates, and -1 past the last step.
    `per_reward` is what a reward of 1 comes to in the units of the Q-values, where rewards are clipped to
    within `reward_limit`.
    """
    batch, n_actions = q.shape
    total = 0.0
    for row in range(batch):
        y, discount = 0.0, 1.0
        for step in range(rewards.shape[1]):
            if step_types[row, step] >= 0:
                y += discount * min(max(rewards[row, step] * per_reward, -reward_limit), reward_limit)
                discount *= gamma * step_types[row, step]
        best, future = -np.inf, 0.0
        for action in range(n_actions):
            gradient[row, action] = 0
            better = valid[row, action] & (chooser[row, action] > best)
            best = chooser[row, action] if better else best
            future = target[row, action] if better else future
        error = q[row, actions[row]] - (y + discount * future)

        slope = min(max(error, -1.0), 1.0) if huber else 2 * error
        total += weights[row] * (slope * (error - slope / 2) if huber else error * error)
        errors[row] = error
        gradient[row, actions[row]] = weights[row] * slope / batch
    return float(total / batch)
