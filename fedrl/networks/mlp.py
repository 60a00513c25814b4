"""The compiled multilayer perceptron, the default network on a CPU."""

from collections.abc import Sequence
from copy import copy
from typing import Any, Self

import numpy as np

from fedrl.networks import _passes, _updates
from fedrl.networks.base import Floats32, Network, check_shape
from fedrl.networks.layers import check_activation, initial_parameters, layer_sizes

_CACHE_LINE = 64
_CACHED_VIEWS = 256


def _zeros(size: int) -> Floats32:
    """Zeros that start on a cache line. This is for speed only: no result depends on it."""
    block = np.zeros(size + _CACHE_LINE // 4, np.float32)
    return block[-block.ctypes.data % _CACHE_LINE // 4 :][:size]


class _Outputs(dict[int, Floats32]):
    """Views of one growing buffer, by batch size. Looking one up is faster than slicing."""

    def __init__(self, outputs: int) -> None:
        self._buffer = np.empty((0, outputs), np.float32)

    def __missing__(self, batch: int) -> Floats32:
        if batch > len(self._buffer):
            self._buffer = np.empty((batch, self._buffer.shape[1]), np.float32)
            self.clear()
        elif len(self) >= _CACHED_VIEWS:
            self.clear()
        view = self[batch] = self._buffer[:batch]
        return view


class MLP(Network):
    """Fully connected layers, with `activation` after each hidden one.

    With `dueling` the last layer has one more unit, and the outputs are V + A - mean(A). `parameters` is the
    live flat vector, laid out as `fedrl.networks.layers` describes. It never moves, so views of it stay
    valid. Everything runs on one thread, and a row's output has the same bits in any batch.

    With `listed`, a row of inputs is that many pairs of an index and a value, and the other inputs are zero.
    """

    def __init__(
        self,
        inputs: int,
        hidden: Sequence[int],
        outputs: int,
        *,
        seed: int,
        dueling: bool = False,
        activation: str = "relu",
        last_scale: float = 1.0,
        listed: int = 0,
    ) -> None:
        check_activation(activation)
        self.inputs, self.hidden, self.outputs = inputs, tuple(hidden), outputs
        self.dueling, self.activation, self.listed = dueling, activation, listed
        if 2 * listed >= inputs:
            raise ValueError("Listed inputs must take less room than all of them.")
        sizes = layer_sizes(inputs, hidden, outputs, dueling)
        self._sizes = [2 * listed or inputs, *sizes[1:]]
        self._plan = np.array([activation == "tanh", dueling, inputs, *self._sizes], np.int64)
        initial = initial_parameters(sizes, seed, last_scale)
        self.parameters, self._gradient = _zeros(len(initial)), _zeros(len(initial))
        self.set_parameters(initial)
        self._moments = _zeros(2 * len(initial)).reshape(2, -1)
        self._steps = 0
        self._predictions, self._results = _Outputs(outputs), _Outputs(outputs)
        self._scratch = _zeros(_passes.scratch_size(self._sizes))
        self._short_tape = _zeros(_passes.tape_size(self._sizes, 1))
        self._tape, self._tape_rows = _zeros(0), 0
        self._recorded_rows = -1

    def __getstate__(self) -> dict[str, Any]:
        names = ("inputs", "hidden", "outputs", "dueling", "activation", "listed")
        return {"shape": {name: getattr(self, name) for name in names}, "state": self.get_state()}

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        MLP.__init__(self, **pickled["shape"], seed=0)
        self.set_state(pickled["state"])

    def predict(self, inputs: Floats32) -> Floats32:
        outputs = self._predictions[len(inputs)]
        _passes.forward(self._plan, self.parameters, self._short_tape, False, inputs, outputs)
        return outputs

    def forward(self, inputs: Floats32) -> Floats32:
        batch = len(inputs)
        if batch > self._tape_rows:
            self._recorded_rows = -1
            rows = batch + batch // 4  # Room to spare, so that slowly growing batches seldom reallocate.
            self._tape, self._tape_rows = _zeros(_passes.tape_size(self._sizes, rows)), rows
        outputs = self._results[batch]
        _passes.forward(self._plan, self.parameters, self._tape, True, inputs, outputs)
        self._recorded_rows = batch
        return outputs

    def backward(self, output_gradient: Floats32) -> None:
        batch = self._recorded_rows
        if batch < 0:
            raise RuntimeError("backward needs a forward before it.")
        _passes.backward(
            self._plan, self.parameters, self._tape, self._scratch, batch, output_gradient, self._gradient
        )

    def gradient(self) -> Floats32:
        return self._gradient

    def step(self, lr: float, max_norm: float = 0.0) -> None:
        self._steps += 1
        _updates.adam(self.parameters, self._gradient, self._moments, self._steps, lr, max_norm)

    def get_parameters(self) -> Floats32:
        return self.parameters.copy()

    def set_parameters(self, flat: Floats32) -> None:
        check_shape("parameters", flat, self.parameters.shape)
        self.parameters[:] = flat

    def polyak_update(self, other: Self, tau: float) -> None:
        _updates.move_towards(self.parameters, other.parameters, tau)

    def clone(self) -> Self:
        clone = copy(self)
        clone._moments[:], clone._steps = 0, 0
        return clone

    def get_state(self) -> dict[str, Any]:
        return {"parameters": self.get_parameters(), "moments": self._moments.copy(), "steps": self._steps}

    def set_state(self, state: dict[str, Any]) -> None:
        check_shape("moments", state["moments"], self._moments.shape)
        self.set_parameters(state["parameters"])
        self._moments[:], self._steps = state["moments"], int(state["steps"])
