"""How an MLP lies in its flat parameter vector, and how it starts out. Needs only NumPy.

The order is torch's: each layer's (out, in) weight, then its bias. A dueling network's last layer holds the
advantages, followed by one more unit for the state's value.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from fedrl.networks.base import Floats32, check_shape

Layer = tuple[Floats32, Floats32]
"""A weight of shape (out, in) and a bias of shape (out,)."""

ACTIVATIONS = ("relu", "tanh")


def check_activation(activation: str) -> None:
    if activation not in ACTIVATIONS:
        raise ValueError(f"The activation must be one of {', '.join(ACTIVATIONS)}, not {activation!r}.")


def layer_sizes(inputs: int, hidden: Sequence[int], outputs: int, dueling: bool) -> list[int]:
    """The number of inputs, then of each layer's units."""
    if min(inputs, *hidden, outputs) < 1:
        raise ValueError(
            f"Every layer needs at least one unit, but the sizes are {[inputs, *hidden, outputs]}."
        )
    return [inputs, *hidden, outputs + dueling]


def parameter_count(sizes: Sequence[int]) -> int:
    return sum(units * (fan_in + 1) for fan_in, units in pairwise(sizes))


def split_layers(flat: Floats32, sizes: Sequence[int]) -> list[Layer]:
    """Each layer's weight and bias, as views of `flat`."""
    check_shape("parameters", flat, (parameter_count(sizes),))
    layers = []
    for fan_in, units in pairwise(sizes):
        weight, bias, flat = np.split(flat, [units * fan_in, units * (fan_in + 1)])
        layers.append((weight.reshape(units, fan_in), bias))
    return layers


def initial_parameters(sizes: Sequence[int], seed: int, last_scale: float = 1.0) -> Floats32:
    """Uniform within 1 / sqrt(fan in), like `torch.nn.Linear`, and the last layer times `last_scale`."""
    flat = np.random.default_rng(seed).uniform(-1, 1, parameter_count(sizes)).astype(np.float32)
    layers = split_layers(flat, sizes)
    for fan_in, layer in zip(sizes, layers, strict=False):
        for part in layer:
            part *= fan_in**-0.5 * (last_scale if layer is layers[-1] else 1.0)
    return flat


def plain_layers(
    flat: Floats32, inputs: int, hidden: Sequence[int], outputs: int, dueling: bool
) -> list[Layer]:
    """Copies of the layers. V + A - mean(A) is linear, so a dueling head folds into an ordinary layer."""
    layers = split_layers(np.array(flat, np.float32), layer_sizes(inputs, hidden, outputs, dueling))
    if dueling:
        weight, bias = (part[-1] + part[:-1] - part[:-1].mean(axis=0) for part in layers[-1])
        layers[-1] = (weight, bias)
    return layers
