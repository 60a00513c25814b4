"""Matrix products and transposition for Numba kernels, in vector registers.

Matrices are flat float32 arrays with explicit strides, and nothing here checks a bound. Every sum runs in a
fixed order, so results depend neither on alignment nor on the neighbouring columns.
"""

from collections.abc import Callable

from fedrl.networks._llvm import (
    INDEX,
    LANE,
    LANES,
    REGISTERS,
    TILE_VECTORS,
    ZEROS,
    Emitter,
    Value,
    instruction,
)

Tile = dict[tuple[int, int], Value]
"""Vectors held in registers, by their (row, column) offset from the tile's corner."""


def _product(
    code: Emitter,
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
    next_column = code.variable(INDEX(0))
    for vectors in range(TILE_VECTORS, 0, -1):
        with code.strides(next_column, columns, vectors * LANES) as column:
            next_row = code.variable(INDEX(0))
            # Beside the sums, a tile needs one row of `right` and one element of `left` in registers.
            for height in (min(8, (REGISTERS - vectors - 1) // vectors), 2, 1):
                with code.strides(next_row, rows, height) as row:
                    band = (code.at(left[0], row, left[1]), *left[1:])
                    strip = (code.at(right[0], column), right[1])
                    finish(row, column, _tile(code, band, strip, terms, height, vectors))


def _tile(
    code: Emitter,
    left: tuple[Value, Value, Value],
    right: tuple[Value, Value],
    terms: Value,
    height: int,
    vectors: int,
) -> Tile:
    columns = range(0, vectors * LANES, LANES)
    sums = {(i, j): code.variable(ZEROS) for i in range(height) for j in columns}
    with code.count(terms) as term:
        left_column, right_row = code.at(left[0], term, left[2]), code.at(right[0], term, right[1])
        factors = {j: code.load(code.at(right_row, j)) for j in columns}
        for i in range(height):
            scalar = code.broadcast(code.builder.load(code.at(left_column, i, left[1])))
            for j in columns:
                total = code.multiply_add(scalar, factors[j], code.builder.load(sums[i, j]))
                code.builder.store(total, sums[i, j])
    return {place: code.builder.load(total) for place, total in sums.items()}


def _places(code: Emitter, matrix: Value, stride: Value, row: Value, column: Value, tile: Tile) -> Tile:
    """The address in `matrix` of each of the tile's vectors."""
    corner = code.at(code.at(matrix, row, stride), column)
    return {(i, j): code.at(code.at(corner, i, stride), j) for i, j in tile}


@instruction
def affine(
    code: Emitter,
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


@instruction
def pull_back(
    code: Emitter,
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
            code.store(builder.select(shut, ZEROS, tile[key]), place)

    _product(code, (weight, 1, fan_in), (delta, width), (fan_in, units, width), finish)


@instruction
def add_product(
    code: Emitter,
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
        masks = {last: code.first_lanes(builder.sub(builder.sub(columns, column), INDEX(last)))}
        places = _places(code, out, out_stride, row, column, tile)
        # Short rows share a vector's span, and a load would stall behind a store to its neighbour.
        totals = {(i, j): builder.fadd(tile[i, j], code.load(places[i, j], masks.get(j))) for i, j in tile}
        for i, j in tile:
            code.store(totals[i, j], places[i, j], masks.get(j))

    padded = builder.and_(builder.add(columns, INDEX(LANES - 1)), INDEX(-LANES))
    _product(code, (left, left_stride, 1), (right, right_stride), (rows, terms, padded), finish)


@instruction
def add_rows(
    code: Emitter,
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


@instruction
def add_row_sums(code: Emitter, out: Value, matrix: Value, rows: Value, width: Value) -> None:
    """out (rows,) += the sum of each row of matrix (rows, width)."""
    builder = code.builder
    with code.count(rows) as row:
        sums = code.variable(ZEROS)
        with code.count(width, LANES) as column:
            vector = code.load(code.at(code.at(matrix, row, width), column))
            builder.store(builder.fadd(builder.load(sums), vector), sums)
        total = builder.load(sums)
        for shift in (LANES >> halvings for halvings in range(1, LANES.bit_length())):
            total = builder.fadd(total, code.shuffle(total, total, [lane ^ shift for lane in range(LANES)]))
        place = code.at(out, row)
        builder.store(builder.fadd(builder.load(place), builder.extract_element(total, LANE(0))), place)


def _transposed(code: Emitter, block: list[Value]) -> list[Value]:
    """Transpose a square of vectors. Each perfect shuffle rotates the bits of (row, lane) by one."""
    half = LANES // 2
    interleaved = [lane // 2 + lane % 2 * LANES for lane in range(LANES)]
    halves = (interleaved, [lane + half for lane in interleaved])
    for _ in range(half.bit_length()):
        block = [code.shuffle(block[i], block[i + half], lanes) for i in range(half) for lanes in halves]
    return block


@instruction
def transpose(
    code: Emitter, out: Value, out_stride: Value, matrix: Value, stride: Value, rows: Value, columns: Value
) -> None:
    """out = matrix (rows, columns).T: square blocks in registers, then the edges one by one."""
    builder = code.builder
    with code.count(rows, LANES) as row, code.count(columns, LANES) as column:
        source = code.at(code.at(matrix, row, stride), column)
        target = code.at(code.at(out, column, out_stride), row)
        block = [code.load(code.at(source, i, stride)) for i in range(LANES)]
        for i, vector in enumerate(_transposed(code, block)):
            code.store(vector, code.at(target, i, out_stride))
    whole_rows, whole_columns = (builder.and_(size, INDEX(-LANES)) for size in (rows, columns))
    for first_row, last_row, first_column in (
        (INDEX(0), whole_rows, whole_columns),
        (whole_rows, rows, INDEX(0)),
    ):
        with (
            code.strides(code.variable(first_column), columns, 1) as column,
            code.strides(code.variable(first_row), last_row, 1) as row,
        ):
            element = builder.load(code.at(code.at(matrix, row, stride), column))
            builder.store(element, code.at(code.at(out, column, out_stride), row))
