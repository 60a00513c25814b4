"""The compiled forward and backward passes of an MLP.

A batch goes through in panels of up to `PANEL` rows. A panel is stored transposed, as (units, width), with
its width padded to whole vectors. So each lane of a vector is one row of the batch: rows cannot affect each
other, thin layers waste no lanes, and the weights are read where they lie, in torch's layout.

The tape holds a panel's inputs and then each layer's outputs. `plan` is (tanh, dueling, inputs, *sizes),
where the sizes are those on the tape. The first of them differs from `inputs` if the inputs are `_listed`.
"""

from collections.abc import Sequence

import numpy as np
from numba import boolean, int64
from numpy import float32
from numpy.typing import NDArray

from fedrl.networks import _listed, _simd
from fedrl.networks._compile import INPUT_MATRIX, MATRIX, VECTOR, helper, kernel
from fedrl.networks._llvm import LANES
from fedrl.networks.base import Floats32

Plan = NDArray[np.int64]
PANEL = 64


def tape_size(sizes: Sequence[int], batch: int) -> int:
    """Floats32 in the tape of `batch` rows. The spare rows let a transposition read whole blocks."""
    return (-(-batch // PANEL) * sum(sizes) + LANES) * PANEL


def scratch_size(sizes: Sequence[int]) -> int:
    """Floats32 that `backward` works in: one transposed strip, and the deltas of two layers."""
    return (PANEL + 2 * max(sizes[1:])) * PANEL


def _tanh_polynomials(depth: int) -> list[tuple[float32, ...]]:
    """P and Q, highest power first, in Lambert's tanh(x) = x/(1 + x²/(3 + x²/(5 + ...))) = x P(x²)/Q(x²)."""
    above, below = np.poly1d([1.0]), np.poly1d([2.0 * depth + 1])
    for odd in range(2 * depth - 1, 0, -2):
        above, below = below, below * odd + above * np.poly1d([1.0, 0.0])
    return [tuple(map(float32, polynomial.coeffs / below.coeffs[-1])) for polynomial in (above, below)]


_TANH_ABOVE, _TANH_BELOW = _tanh_polynomials(12)
_TANH_SATURATION = float32(10)


@helper()
def _clamp(x: float32, limit: float32) -> float32:
    x = limit if x > limit else x
    return -limit if x < -limit else x


@helper()
def _horner(coefficients: tuple[float32, ...], x: float32) -> float32:
    total = coefficients[0]
    for coefficient in coefficients[1:]:
        total = total * x + coefficient
    return total


@helper()
def _tanh(values: Floats32) -> None:
    """In place, to a relative 5e-7. Unlike the C library's, it vectorises."""
    for i in range(len(values)):
        x = _clamp(values[i], _TANH_SATURATION)
        values[i] = _clamp(x * _horner(_TANH_ABOVE, x * x) / _horner(_TANH_BELOW, x * x), float32(1))


@helper()
def _padded(count: int) -> int:
    return (count + LANES - 1) & -LANES


@helper()
def _total(sizes: Plan) -> int:
    total = 0
    for size in sizes:
        total += size
    return total


@helper()
def _clear(values: Floats32) -> None:
    for i in range(len(values)):
        values[i] = 0


@helper()
def _load_panel(panel: Floats32, batch: Floats32, rows: int, units: int) -> None:
    width = _padded(rows)
    if rows < width:
        _clear(panel[: units * width])
    _simd.transpose(panel, width, batch, units, rows, units)


@helper()
def _mix_dueling(panel: Floats32, actions: int, width: int, gather: float, spread: float) -> None:
    """Add `gather` times each advantage to the value, then `spread` times the value to each advantage."""
    _simd.add_rows(panel[actions * width :], 0, panel, width, actions, width, float32(gather))
    _simd.add_rows(panel, width, panel[actions * width :], 0, actions, width, float32(spread))


@kernel(int64[::1], VECTOR, VECTOR, boolean, INPUT_MATRIX, MATRIX)
def forward(
    plan: Plan, parameters: Floats32, tape: Floats32, record: bool, inputs: Floats32, outputs: Floats32
) -> None:
    """Fill `outputs`. Unless asked to `record`, every panel reuses the start of the tape."""
    tanh, dueling, all_inputs, sizes = plan[0], plan[1], plan[2], plan[3:]
    (batch, features), actions = inputs.shape, outputs.shape[1]
    if features != sizes[0]:
        raise ValueError("The inputs have another number of features than the network.")
    for start in range(0, batch, PANEL):
        rows = min(PANEL, batch - start)
        width = _padded(rows)
        x, weight = tape[start * record * _total(sizes) :], parameters
        _load_panel(x, inputs[start], rows, features)
        for layer in range(1, len(sizes)):
            fan_in, units, hidden = sizes[layer - 1], sizes[layer], layer < len(sizes) - 1
            y, floor = x[fan_in * width :], float32(0 if hidden and not tanh else -np.inf)
            if layer == 1 and features != all_inputs:
                fan_in = all_inputs
                _listed.check(x, fan_in, features, width)
                _listed.affine(y, weight, x, (units, fan_in, features, rows, width), floor)
            else:
                _simd.affine(y, weight, x, units, fan_in, width, floor)
            if hidden and tanh:
                _tanh(y[: units * width])
            x, weight = y, weight[units * (fan_in + 1) :]
        if dueling:
            _mix_dueling(x, actions, width, -1 / actions, 1.0)
        _simd.transpose(outputs[start], actions, x, width, actions, rows)


@helper()
def _add_weight_gradient(
    gradient: Floats32, delta: Floats32, x: Floats32, strip: Floats32, units: int, fan_in: int, rows: int
) -> None:
    """A weight's gradient sums over the batch, so here the lanes run along the inputs, a strip at a time."""
    width = _padded(rows)
    for start in range(0, fan_in, PANEL):
        columns = min(PANEL, fan_in - start)
        stride = _padded(columns)
        _simd.transpose(strip, stride, x[start * width :], width, stride, width)
        _simd.add_product(gradient[start:], fan_in, delta, width, strip, stride, units, rows, columns)


@kernel(int64[::1], VECTOR, VECTOR, VECTOR, int64, INPUT_MATRIX, VECTOR)
def backward(
    plan: Plan,
    parameters: Floats32,
    tape: Floats32,
    scratch: Floats32,
    batch: int,
    output_gradient: Floats32,
    gradient: Floats32,
) -> None:
    """Fill `gradient`, from the tape that `forward` recorded for `batch` rows."""
    tanh, dueling, all_inputs, sizes = plan[0], plan[1], plan[2], plan[3:]
    actions = sizes[-1] - dueling
    if output_gradient.shape[0] != batch or output_gradient.shape[1] != actions:
        raise ValueError("The output gradient must have the shape of the last forward's outputs.")
    strip, deltas = scratch[: PANEL * PANEL], scratch[PANEL * PANEL :]
    delta, earlier = deltas, deltas[len(deltas) // 2 :]
    _clear(gradient)
    for start in range(0, batch, PANEL):
        rows = min(PANEL, batch - start)
        width = _padded(rows)
        _load_panel(delta, output_gradient[start], rows, actions)
        if dueling:
            _clear(delta[actions * width : (actions + 1) * width])
            _mix_dueling(delta, actions, width, 1.0, -1 / actions)
        on_tape, offset = start * _total(sizes) + (_total(sizes) - sizes[-1]) * width, len(parameters)
        for layer in range(len(sizes) - 1, 0, -1):
            fan_in, units = sizes[layer - 1], sizes[layer]
            on_tape -= fan_in * width
            x, fan_in = tape[on_tape:], fan_in if layer > 1 else all_inputs
            offset -= units * (fan_in + 1)
            if fan_in == sizes[layer - 1]:
                _add_weight_gradient(gradient[offset:], delta, x, strip, units, fan_in, rows)
            else:
                _listed.add_gradient(gradient[offset:], delta, x, (units, fan_in, sizes[0], rows, width))
            _simd.add_row_sums(gradient[offset + units * fan_in :], delta, units, width)
            if layer > 1:
                floor = float32(-np.inf if tanh else 0)
                _simd.pull_back(earlier, parameters[offset:], delta, x, units, fan_in, width, floor)
                if tanh:
                    for i in range(fan_in * width):
                        earlier[i] *= float32(1) - x[i] * x[i]
                delta, earlier = earlier, delta
