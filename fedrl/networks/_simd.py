"""Vector building blocks for Numba kernels, written as LLVM code for the CPU at hand.

Matrices are flat float32 arrays with explicit strides, and nothing here checks a bound. Every sum runs in a
fixed order, so results depend neither on alignment nor on the neighbouring columns.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, cast

import numba
from llvmlite import ir  # type: ignore[import-untyped]
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic

_cgutils: Any = cgutils

Value = Any
"""An LLVM value."""
Tile = dict[tuple[int, int], Value]
"""Vectors held in registers, by their (row, column) offset from the tile's corner."""


def _vector_unit() -> tuple[int, int, int]:
    """Floats in a register, registers, and registers across a tile, for the CPU that Numba compiles for."""
    chosen = getattr(config, "CPU_FEATURES", None)
    features = (cast(Any, codegen).get_host_cpu_features() if chosen is None else chosen).split(",")
    if "+avx512f" in features:
        return 16, 32, 4
    if "+avx" in features:
        return 8, 16, 2
    return (4, 32, 4) if "+neon" in features else (4, 16, 2)


LANES, _REGISTERS, _TILE_VECTORS = _vector_unit()
_FLOAT, _INDEX, _LANE = ir.FloatType(), ir.IntType(64), ir.IntType(32)
_VECTOR, _LANE_VECTOR = ir.VectorType(_FLOAT, LANES), ir.VectorType(_LANE, LANES)
_ZEROS = _VECTOR([0.0] * LANES)


def _keep_rolled(back_edge: Any) -> None:
    """Tell LLVM to leave a loop as written. Unrolling these multiplies the compile time for no gain."""
    module = back_edge.module
    hints = [
        module.add_metadata([hint]) for hint in ("llvm.loop.unroll.disable", "llvm.loop.disable_nonforced")
    ]
    loop = ir.MDValue(module, [], name=str(len(module.metadata)))
    loop.operands = (loop, *hints)  # A loop's metadata must begin with itself.
    back_edge.set_metadata("llvm.loop", loop)


class _Emitter:
    """Shorthand over an LLVM builder."""

    def __init__(self, builder: Any) -> None:
        self.builder = builder

    def at(self, pointer: Value, index: Value, stride: Value = 1) -> Value:
        """The address of element `index * stride`."""
        index, stride = (_INDEX(part) if isinstance(part, int) else part for part in (index, stride))
        return self.builder.gep(pointer, [self.builder.mul(index, stride)])

    def call(self, name: str, returns: Any, *arguments: Value) -> Value:
        kind = ir.FunctionType(returns, [argument.type for argument in arguments])
        return self.builder.call(_cgutils.get_or_insert_function(self.builder.module, kind, name), arguments)

    def shuffle(self, first: Value, second: Value, lanes: list[int]) -> Value:
        return self.builder.shuffle_vector(first, second, _LANE_VECTOR(lanes))

    def broadcast(self, scalar: Value) -> Value:
        vector = self.builder.insert_element(ir.VectorType(scalar.type, LANES)(None), scalar, _LANE(0))
        return self.shuffle(vector, vector, [0] * LANES)

    def first_lanes(self, count: Value) -> Value:
        """A mask of the first `count` lanes."""
        limit = self.broadcast(self.builder.trunc(count, _LANE))
        return self.builder.icmp_signed("<", _LANE_VECTOR(list(range(LANES))), limit)

    def load(self, pointer: Value, mask: Value = None) -> Value:
        pointer = self.builder.bitcast(pointer, _VECTOR.as_pointer())
        if mask is None:
            return self.builder.load(pointer, align=4)
        return self.call(f"llvm.masked.load.v{LANES}f32.p0", _VECTOR, pointer, _LANE(4), mask, _ZEROS)

    def store(self, vector: Value, pointer: Value, mask: Value = None) -> None:
        pointer = self.builder.bitcast(pointer, _VECTOR.as_pointer())
        if mask is None:
            self.builder.store(vector, pointer, align=4)
        else:
            self.call(f"llvm.masked.store.v{LANES}f32.p0", ir.VoidType(), vector, pointer, _LANE(4), mask)

    def multiply_add(self, first: Value, second: Value, addend: Value) -> Value:
        return self.call(f"llvm.fmuladd.v{LANES}f32", _VECTOR, first, second, addend)

    def variable(self, initial: Value) -> Value:
        return _cgutils.alloca_once_value(self.builder, initial)

    @contextmanager
    def strides(self, cursor: Value, stop: Value, step: int) -> Iterator[Value]:
        """Loop while the variable `cursor` can advance by a whole `step` without passing `stop`."""
        builder = self.builder
        test, body, after = (builder.append_basic_block() for _ in range(3))
        builder.branch(test)
        builder.position_at_end(test)
        position = builder.load(cursor)
        following = builder.add(position, _INDEX(step))
        builder.cbranch(builder.icmp_signed("<=", following, stop), body, after)
        builder.position_at_end(body)
        yield position
        builder.store(following, cursor)
        _keep_rolled(builder.branch(test))
        builder.position_at_end(after)

    def count(self, stop: Value, step: int = 1) -> Any:
        return self.strides(self.variable(_INDEX(0)), stop, step)


def _instruction(emit: Callable[..., None]) -> Any:
    """Make `emit(emitter, *arguments)` callable in a kernel. Arrays arrive as pointers to their data."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def unwrap(kind: Any, value: Value) -> Value:
            is_array = isinstance(kind, numba.types.Array)
            return context.make_array(kind)(context, builder, value).data if is_array else value

        emit(_Emitter(builder), *map(unwrap, signature.args[0], _cgutils.unpack_tuple(builder, arguments[0])))
        return context.get_dummy_value()

    def resolve(typing_context: Any, *kinds: Any) -> Any:
        return numba.types.void(cast(Any, numba.types.StarArgTuple).from_types(kinds)), lower

    resolve.__name__, resolve.__doc__ = emit.__name__, emit.__doc__
    return intrinsic(resolve)


def _product(
    code: _Emitter,
    left: tuple[Value, Value, Value],
    right: tuple[Value, Value],
    shape: tuple[Value, Value, Value],
    finish: Callable[[Value, Value, Tile], None],
) -> None:
    """Multiply in register tiles, and let `finish(row, column, tile)` store each one.

    `left` is (data, row stride, column stride), `right` is (data, row stride), and `shape` is the product's
    (rows, terms of each sum, columns). The columns are a multiple of `LANES`.
    """
    rows, terms, columns = shape
    next_column = code.variable(_INDEX(0))
    for vectors in range(_TILE_VECTORS, 0, -1):
        with code.strides(next_column, columns, vectors * LANES) as column:
            next_row = code.variable(_INDEX(0))
            # Beside the sums, a tile needs one row of `right` and one element of `left` in registers.
            for height in (min(8, (_REGISTERS - vectors - 1) // vectors), 2, 1):
                with code.strides(next_row, rows, height) as row:
                    band = (code.at(left[0], row, left[1]), *left[1:])
                    strip = (code.at(right[0], column), right[1])
                    finish(row, column, _tile(code, band, strip, terms, height, vectors))


def _tile(
    code: _Emitter,
    left: tuple[Value, Value, Value],
    right: tuple[Value, Value],
    terms: Value,
    height: int,
    vectors: int,
) -> Tile:
    columns = range(0, vectors * LANES, LANES)
    sums = {(i, j): code.variable(_ZEROS) for i in range(height) for j in columns}
    with code.count(terms) as term:
        left_column, right_row = code.at(left[0], term, left[2]), code.at(right[0], term, right[1])
        factors = {j: code.load(code.at(right_row, j)) for j in columns}
        for i in range(height):
            scalar = code.broadcast(code.builder.load(code.at(left_column, i, left[1])))
            for j in columns:
                total = code.multiply_add(scalar, factors[j], code.builder.load(sums[i, j]))
                code.builder.store(total, sums[i, j])
    return {place: code.builder.load(total) for place, total in sums.items()}


def _places(code: _Emitter, matrix: Value, stride: Value, row: Value, column: Value, tile: Tile) -> Tile:
    """The address in `matrix` of each of the tile's vectors."""
    corner = code.at(code.at(matrix, row, stride), column)
    return {(i, j): code.at(code.at(corner, i, stride), j) for i, j in tile}


@_instruction
def affine(
    code: _Emitter,
    out: Value,
    weight: Value,
    x: Value,
    units: Value,
    fan_in: Value,
    width: Value,
    floor: Value,
) -> None:
    """out (units, width) = max(weight (units, fan_in) @ x + bias, floor). The bias follows the weight."""
    builder = code.builder
    bias, floors = code.at(weight, units, fan_in), code.broadcast(floor)

    def finish(row: Value, column: Value, tile: Tile) -> None:
        biases = {i: code.broadcast(builder.load(code.at(code.at(bias, row), i))) for i, j in tile if j == 0}
        for (i, j), place in _places(code, out, width, row, column, tile).items():
            total = builder.fadd(tile[i, j], biases[i])
            code.store(builder.select(builder.fcmp_ordered("<", total, floors), floors, total), place)

    _product(code, (weight, fan_in, 1), (x, width), (units, fan_in, width), finish)


@_instruction
def pull_back(
    code: _Emitter,
    out: Value,
    weight: Value,
    delta: Value,
    x: Value,
    units: Value,
    fan_in: Value,
    width: Value,
    floor: Value,
) -> None:
    """out (fan_in, width) = weight (units, fan_in).T @ delta, but zero where x <= floor."""
    builder = code.builder
    floors = code.broadcast(floor)

    def finish(row: Value, column: Value, tile: Tile) -> None:
        gates = _places(code, x, width, row, column, tile)
        for key, place in _places(code, out, width, row, column, tile).items():
            shut = builder.fcmp_ordered("<=", code.load(gates[key]), floors)
            code.store(builder.select(shut, _ZEROS, tile[key]), place)

    _product(code, (weight, 1, fan_in), (delta, width), (fan_in, units, width), finish)


@_instruction
def add_product(
    code: _Emitter,
    out: Value,
    out_stride: Value,
    left: Value,
    left_stride: Value,
    right: Value,
    right_stride: Value,
    rows: Value,
    terms: Value,
    columns: Value,
) -> None:
    """out (rows, columns) += left (rows, terms) @ right. Only `right` needs padding to whole vectors."""
    builder = code.builder

    def finish(row: Value, column: Value, tile: Tile) -> None:
        last = max(j for _, j in tile)
        masks = {last: code.first_lanes(builder.sub(builder.sub(columns, column), _INDEX(last)))}
        places = _places(code, out, out_stride, row, column, tile)
        # Short rows share a vector's span, and a load would stall behind a store to its neighbour.
        totals = {(i, j): builder.fadd(tile[i, j], code.load(places[i, j], masks.get(j))) for i, j in tile}
        for i, j in tile:
            code.store(totals[i, j], places[i, j], masks.get(j))

    padded = builder.and_(builder.add(columns, _INDEX(LANES - 1)), _INDEX(-LANES))
    _product(code, (left, left_stride, 1), (right, right_stride), (rows, terms, padded), finish)


@_instruction
def add_rows(
    code: _Emitter,
    out: Value,
    out_stride: Value,
    matrix: Value,
    stride: Value,
    rows: Value,
    width: Value,
    scale: Value,
) -> None:
    """out += scale * matrix (rows, width). A stride of 0 sums into one row, or repeats one."""
    with code.count(rows) as row, code.count(width, LANES) as column:
        place = code.at(code.at(out, row, out_stride), column)
        vector = code.load(code.at(code.at(matrix, row, stride), column))
        code.store(code.multiply_add(code.broadcast(scale), vector, code.load(place)), place)


@_instruction
def add_row_sums(code: _Emitter, out: Value, matrix: Value, rows: Value, width: Value) -> None:
    """out (rows,) += the sum of each row of matrix (rows, width)."""
    builder = code.builder
    with code.count(rows) as row:
        sums = code.variable(_ZEROS)
        with code.count(width, LANES) as column:
            vector = code.load(code.at(code.at(matrix, row, width), column))
            builder.store(builder.fadd(builder.load(sums), vector), sums)
        total = builder.load(sums)
        for shift in (LANES >> halvings for halvings in range(1, LANES.bit_length())):
            total = builder.fadd(total, code.shuffle(total, total, [lane ^ shift for lane in range(LANES)]))
        place = code.at(out, row)
        builder.store(builder.fadd(builder.load(place), builder.extract_element(total, _LANE(0))), place)


def _transposed(code: _Emitter, block: list[Value]) -> list[Value]:
    """Transpose a square of vectors. Each perfect shuffle rotates the bits of (row, lane) by one."""
    half = LANES // 2
    interleaved = [lane // 2 + lane % 2 * LANES for lane in range(LANES)]
    halves = (interleaved, [lane + half for lane in interleaved])
    for _ in range(half.bit_length()):
        block = [code.shuffle(block[i], block[i + half], lanes) for i in range(half) for lanes in halves]
    return block


@_instruction
def transpose(
    code: _Emitter, out: Value, out_stride: Value, matrix: Value, stride: Value, rows: Value, columns: Value
) -> None:
    """out = matrix (rows, columns).T: square blocks in registers, then the edges one by one."""
    builder = code.builder
    with code.count(rows, LANES) as row, code.count(columns, LANES) as column:
        source = code.at(code.at(matrix, row, stride), column)
        target = code.at(code.at(out, column, out_stride), row)
        block = [code.load(code.at(source, i, stride)) for i in range(LANES)]
        for i, vector in enumerate(_transposed(code, block)):
            code.store(vector, code.at(target, i, out_stride))
    whole_rows, whole_columns = (builder.and_(size, _INDEX(-LANES)) for size in (rows, columns))
    for first_row, last_row, first_column in (
        (_INDEX(0), whole_rows, whole_columns),
        (whole_rows, rows, _INDEX(0)),
    ):
        with (
            code.strides(code.variable(first_column), columns, 1) as column,
            code.strides(code.variable(first_row), last_row, 1) as row,
        ):
            element = builder.load(code.at(code.at(matrix, row, stride), column))
            builder.store(element, code.at(code.at(out, column, out_stride), row))
