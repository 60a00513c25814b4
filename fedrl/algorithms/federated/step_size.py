"""The default step size, read from the size of the agents' gradients.

A softmax objective curves in proportion to its own gradient (Mei et al., ICML 2021), so dividing by the
agents' root-mean-square gradient bounds how far a round moves each parameter, at any reward scale. Every
agent uses the same step for the whole round, so the corrections still cancel and the objective is kept.
"""

import numpy as np

from fedrl.algorithms.federated.rules import Vector, weighted_mean

TABLE_REACH = 0.7  # how far a parameter moves in the first round if all agents agree on it
NETWORK_REACH = 0.01
MEMORY = 0.9  # the share of the scale that a round keeps
FLOOR = 0.03  # this share of the largest size is added to each, so a rare state takes no wild step
PATIENCE = 200  # rounds until the reach has fallen by a factor of sqrt(2)


def track_scale(scale: Vector, gradients: Vector, weights: Vector) -> Vector:
    """The root mean square gradient of each parameter. It rises at once and falls slowly."""
    # In this unit, the squares stay in range.
    unit = np.float64(max(gradients.max(), -gradients.min(), scale.max()) or 1.0)
    latest = weighted_mean(np.square(gradients / unit), weights)
    return unit * np.sqrt(np.maximum(latest, MEMORY * np.square(scale / unit) + (1 - MEMORY) * latest))


def default_lr(scale: Vector, round_: int, local_steps: int, reach: float, limit: float) -> Vector:
    """A step size for each parameter, of at most `limit`."""
    largest = scale.max()
    if largest == 0:
        return scale
    reach /= np.sqrt(1 + round_ / PATIENCE)
    lr: Vector = np.minimum(reach / local_steps / (scale + FLOOR * largest), limit)
    return lr


def within_reach(update: Vector, reach: float) -> Vector:
    """A rare action that the anchors missed can come up in a local step, far above their scale."""
    return np.clip(update, -reach, reach)


def entropy_limit(gamma: float, entropy: float) -> float:
    """Entropy curves the objective by up to tau / (2 (1 - gamma)), even where the gradient vanishes."""
    return 2 * (1 - gamma) / entropy if entropy else np.inf
