"""Networks as a policy file holds them. A perceptron needs NumPy alone."""

import pkgutil
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedrl.layout import Layout
from fedrl.networks.features import Features


@dataclass(frozen=True, eq=False)
class Perceptron:
    features: Features
    layers: list[tuple[NDArray[np.float32], NDArray[np.float32]]]
    """Weights (out, in) and biases."""
    activation: str

    def __call__(self, layout: Layout, flat: NDArray[Any]) -> NDArray[np.float32]:
        values = self.features(flat)
        for depth, (weight, bias) in enumerate(self.layers):
            if depth:
                values = np.tanh(values) if self.activation == "tanh" else np.maximum(values, 0)
            values = weight @ values + bias
        return values * self.features.output_unit


@dataclass(frozen=True, eq=False)
class SavedModule:
    """A user's torch module. Its code is imported when it is first used."""

    features: Features
    path: str
    code: str | None
    """The directory that the module lay in."""
    args: dict[str, Any]
    input_shape: list[int]
    outputs: int
    dueling: bool
    tensors: dict[str, NDArray[Any]]

    @cached_property
    def module(self) -> Any:
        return pkgutil.resolve_name("fedrl.networks.user_module:restored")(self)

    def __call__(self, layout: Layout, flat: NDArray[Any]) -> NDArray[np.float32]:
        inputs = self.features(flat).reshape(1, *self.input_shape)
        return np.asarray(
            pkgutil.resolve_name("fedrl.networks.user_module:outputs_of")(self.module, inputs)[0]
            * self.features.output_unit
        )
