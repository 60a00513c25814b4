"""The steps that the built-in strategies share: the local step size, and the server's optimiser.

The default step size is read from the size of the agents' gradients. A softmax objective curves in proportion
to its own gradient (Mei et al., ICML 2021), so dividing by the agents' root-mean-square gradient bounds how
far a round moves each parameter, at any reward scale. Every agent uses the same step for the whole round, so
corrections still cancel and the objective is kept.

A server optimiser (Reddi et al. 2021) treats the mean update as a gradient.
"""

from typing import Any, Literal

import numpy as np
from pydantic import Field, PositiveFloat

from fedrl.algorithms.federated.aggregation import Array
from fedrl.algorithms.federated.settings import StrategySettings
from fedrl.transport.messages import Arrays

TABLE_MAX_STEP = 0.7  # how far a parameter moves in the first round if all agents agree on it
NETWORK_MAX_STEP = 0.01
MEMORY = 0.9  # the share of the scale that a round keeps
FLOOR = 0.03  # this share of the largest size is added to each, so a rare state takes no wild step
PATIENCE = 200  # rounds until the step has fallen by a factor of sqrt(2)
STALE_RATIO, STALE_ROUNDS = 10, 3  # a scale this far above the gradients of this many rounds is dropped

_MOMENTS = {"sgd": 0, "momentum": 1, "adam": 2}
_SQUARE_DECAY = 0.99
_SMALLEST_UPDATE = 1e-8
_LARGEST = 1e4  # of a network's parameters, between two local steps


class StepSettings(StrategySettings):
    mutable_keys = (*StrategySettings.mutable_keys, "lr", "server_lr", "server_momentum", "fraction")

    lr: PositiveFloat | None = None
    """The local step size, used as it is. Absent: set each round from the size of the anchors."""
    server_optimizer: Literal["sgd", "momentum", "adam"] | None = None
    """What the server steps with. Absent: `sgd`, or `adam` for a network with no step given."""
    server_lr: PositiveFloat | None = None
    """The server's step size. Absent: 1, which applies the whole mean update, or 0.01 for `adam`."""
    server_momentum: float = Field(default=0.5, ge=0, lt=1)
    """The decay of the mean update's running mean, for `momentum` and `adam`."""
    fraction: float = Field(default=1.0, gt=0, le=1)
    """The share of the agents that take local steps in a round. All of them send anchors."""

    def defaults(self, network: bool, on_model: bool, agents: float) -> dict[str, Any]:
        steps_given = self.lr is not None or self.server_lr is not None
        optimizer = self.server_optimizer or ("adam" if network and not steps_given else "sgd")
        server = {"server_optimizer": optimizer, "server_lr": 0.01 if optimizer == "adam" else 1.0}
        return super().defaults(network, on_model, max(agents * self.fraction, 1)) | server

    @property
    def wants_exploring_starts(self) -> bool:
        wanted = self.lr is None if self.exploring_starts is None else self.exploring_starts
        return wanted and not self.asks_for_network

    @property
    def max_step(self) -> float:
        return NETWORK_MAX_STEP if self.asks_for_network else TABLE_MAX_STEP


def first_state(settings: StepSettings, x: Array) -> Arrays:
    moments = np.zeros((_MOMENTS[settings.server_optimizer or "sgd"], len(x)), x.dtype)
    step_size = {"scale": np.zeros(x.shape), "recent": np.zeros(STALE_ROUNDS)}
    return {"parameters": x, **step_size, "moments": moments, "server_steps": 0}


def track_scale(state: Arrays, rms: Array) -> Arrays:
    """The gradients' running `scale` rises at once and falls slowly, unless they have left it far behind."""
    scale, recent, size = state["scale"], state["recent"], rms.max()
    if size:
        recent = np.append(recent[1:], size)
    if STALE_RATIO * recent.max() < scale.max():
        scale = rms
    unit = max(size, scale.max()) or 1.0  # in which the squares stay in range
    kept = unit * np.sqrt(MEMORY * np.square(scale / unit) + (1 - MEMORY) * np.square(rms / unit))
    return {**state, "scale": np.maximum(rms, kept), "recent": recent}


def local_lr(settings: StepSettings, state: Arrays, round_: int) -> Array | float:
    """The given step size, or else one for each parameter."""
    scale, dtype = state["scale"], state["parameters"].dtype
    if settings.lr or not scale.any():
        return settings.lr or np.zeros(scale.shape, dtype)
    step = settings.max_step / np.sqrt(1 + round_ / PATIENCE)
    lr: Array = step / settings.local_steps / (scale + FLOOR * scale.max())
    if settings.entropy and not settings.asks_for_network:
        # Entropy curves the objective by up to tau / (2 (1 - gamma)), even where the gradient vanishes.
        lr = np.minimum(lr, 2 * (1 - settings.gamma) / settings.entropy)
    return np.asarray(np.minimum(lr, np.finfo(dtype).max / 1e4), dtype)


def local_step(settings: StepSettings, y: Array, step: Array) -> Array:
    """Where a policy is all but certain, the automatic `lr` is so large that one surprise would overflow."""
    y = y + step
    return y.clip(-_LARGEST, _LARGEST) if settings.lr is None and y.dtype == np.float32 else y


def server_step(settings: StepSettings, state: Arrays, update: Array) -> Arrays:
    moments, steps, decay = state["moments"], state["server_steps"] + 1, settings.server_momentum
    if settings.lr is None:  # a rare action that the anchors missed can come up in a local step
        update = np.clip(update, -settings.max_step, settings.max_step)
    if settings.server_optimizer == "momentum":
        update = decay * moments[0] + update
        moments = update[None]
    elif settings.server_optimizer == "adam":
        mean = decay * moments[0] + (1 - decay) * update
        square = _SQUARE_DECAY * moments[1] + (1 - _SQUARE_DECAY) * np.square(update)
        size = np.sqrt(square / (1 - _SQUARE_DECAY**steps)) + _SMALLEST_UPDATE
        update, moments = mean / (1 - decay**steps) / size, np.stack([mean, square])
    moved = state["parameters"] + settings.server_lr * update
    return {**state, "parameters": moved, "moments": moments, "server_steps": steps}


def norm(vector: Array) -> float:
    return float(np.sqrt(np.square(vector, dtype=np.float64).sum()))
