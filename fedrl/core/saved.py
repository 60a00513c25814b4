"""Networks as a policy file holds them. A perceptron needs NumPy alone."""

from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedrl.core.features import Features
from fedrl.core.spaces import Layout

_SPARSE = 16  # inputs a column, past which picking out the weights of those that are set is quicker
_ZERO = np.zeros((), np.float32)  # NumPy would convert a plain 0 at each call


@dataclass(frozen=True, eq=False)
class Perceptron:
    features: Features
    layers: list[tuple[NDArray[np.float32], NDArray[np.float32]]]
    """Weights (out, in) and biases."""
    activation: str

    @property
    def outputs(self) -> int:
        return len(self.layers[-1][1])

    def __call__(self, layout: Layout, flat: NDArray[Any]) -> NDArray[np.float32]:
        layout.check(flat)
        (weight, bias), *deeper = self.layers
        if weight.shape[1] > _SPARSE * len(flat):
            places, values = self.features.sparse(flat)
            values = weight.take(places, axis=1).dot(values)
        else:
            values = weight.dot(self.features(flat))
        values += bias
        for weight, bias in deeper:
            values = weight.dot(np.tanh(values) if self.activation == "tanh" else np.maximum(values, _ZERO))
            values += bias
        return np.asarray(values * self.features.output_unit)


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
        side = self._torch_side
        fresh = side.user_module(self.path, self.args, tuple(self.input_shape), self.outputs, 0, self.dueling)
        return side.restored(fresh, self.path, self.tensors)

    def __call__(self, layout: Layout, flat: NDArray[Any]) -> NDArray[np.float32]:
        layout.check(flat)
        inputs = self.features(flat).reshape(1, *self.input_shape)
        return np.asarray(self._torch_side.outputs_of(self.module, inputs)[0] * self.features.output_unit)

    @cached_property
    def _torch_side(self) -> Any:
        return import_module("fedrl.networks.user_module")
