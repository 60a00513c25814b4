"""An MLP's first layer for inputs that are nearly all zero, such as the one-hot code of many states.

Each row lists its other inputs, as (index, value, index, value, ...). Panels are laid out as in `_passes`.
"""

from numpy import float32, uint64

from fedrl.networks._compile import helper
from fedrl.networks.base import Floats32


@helper()
def check(x: Floats32, fan_in: int, listed: int, width: int) -> None:
    for entry in range(0, listed, 2):
        for index in x[entry * width : (entry + 1) * width]:
            if not 0 <= index < fan_in:
                raise ValueError("The inputs list an index that the network does not have.")


@helper(fastmath={"contract"})
def affine(
    out: Floats32, weight: Floats32, x: Floats32, shape: tuple[int, int, int, int, int], floor: float32
) -> None:
    """out (units, width) = max(weight (units, fan_in) @ inputs + bias, floor), as `_simd.affine`."""
    units, fan_in, listed, rows, width = shape
    for unit in range(units):
        own, sums = weight[unit * fan_in :], out[unit * width : (unit + 1) * width]
        for row in range(width):
            sums[row] = 0
        for entry in range(0, listed, 2):
            indices, values = x[entry * width :], x[(entry + 1) * width :]
            for row in range(rows):
                sums[row] += own[uint64(int(indices[row]))] * values[row]
        bias = weight[units * fan_in + unit]
        for row in range(width):
            sums[row] = floor if sums[row] + bias < floor else sums[row] + bias


@helper()
def add_gradient(
    gradient: Floats32, delta: Floats32, x: Floats32, shape: tuple[int, int, int, int, int]
) -> None:
    """gradient (units, fan_in) += delta (units, rows) @ inputs."""
    units, fan_in, listed, rows, width = shape
    for unit in range(units):
        own, slopes = gradient[unit * fan_in :], delta[unit * width :]
        for entry in range(0, listed, 2):
            indices, values = x[entry * width :], x[(entry + 1) * width :]
            for row in range(rows):
                own[uint64(int(indices[row]))] += slopes[row] * values[row]
