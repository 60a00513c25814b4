"""Writing vector code for the CPU at hand, and calling it from a Numba kernel."""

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


def _vector_unit() -> tuple[int, int, int]:
    """Floats32 in a register, registers, and registers across a tile, for the CPU that Numba compiles for."""
    chosen = getattr(config, "CPU_FEATURES", None)
    features = (cast(Any, codegen).get_host_cpu_features() if chosen is None else chosen).split(",")
    if "+avx512f" in features:
        return 16, 32, 4
    if "+avx" in features:
        return 8, 16, 2
    return (4, 32, 4) if "+neon" in features else (4, 16, 2)


LANES, REGISTERS, TILE_VECTORS = _vector_unit()
_FLOAT, INDEX, LANE = ir.FloatType(), ir.IntType(64), ir.IntType(32)
_VECTOR, _LANE_VECTOR = ir.VectorType(_FLOAT, LANES), ir.VectorType(LANE, LANES)
ZEROS = _VECTOR([0.0] * LANES)


def _keep_rolled(back_edge: Any) -> None:
    """Tell LLVM to leave a loop as written. Unrolling these multiplies the compile time for no gain."""
    module = back_edge.module
    hints = [
        module.add_metadata([hint]) for hint in ("llvm.loop.unroll.disable", "llvm.loop.disable_nonforced")
    ]
    loop = ir.MDValue(module, [], name=str(len(module.metadata)))
    loop.operands = (loop, *hints)  # A loop's metadata must begin with itself.
    back_edge.set_metadata("llvm.loop", loop)


class Emitter:
    """Shorthand over an LLVM builder."""

    def __init__(self, builder: Any) -> None:
        self.builder = builder

    def at(self, pointer: Value, index: Value, stride: Value = 1) -> Value:
        """The address of element `index * stride`."""
        index, stride = (INDEX(part) if isinstance(part, int) else part for part in (index, stride))
        return self.builder.gep(pointer, [self.builder.mul(index, stride)])

    def call(self, name: str, returns: Any, *arguments: Value) -> Value:
        kind = ir.FunctionType(returns, [argument.type for argument in arguments])
        return self.builder.call(_cgutils.get_or_insert_function(self.builder.module, kind, name), arguments)

    def shuffle(self, first: Value, second: Value, lanes: list[int]) -> Value:
        return self.builder.shuffle_vector(first, second, _LANE_VECTOR(lanes))

    def broadcast(self, scalar: Value) -> Value:
        vector = self.builder.insert_element(ir.VectorType(scalar.type, LANES)(None), scalar, LANE(0))
        return self.shuffle(vector, vector, [0] * LANES)

    def first_lanes(self, count: Value) -> Value:
        """A mask of the first `count` lanes."""
        limit = self.broadcast(self.builder.trunc(count, LANE))
        return self.builder.icmp_signed("<", _LANE_VECTOR(list(range(LANES))), limit)

    def load(self, pointer: Value, mask: Value = None) -> Value:
        pointer = self.builder.bitcast(pointer, _VECTOR.as_pointer())
        if mask is None:
            return self.builder.load(pointer, align=4)
        return self.call(f"llvm.masked.load.v{LANES}f32.p0", _VECTOR, pointer, LANE(4), mask, ZEROS)

    def store(self, vector: Value, pointer: Value, mask: Value = None) -> None:
        pointer = self.builder.bitcast(pointer, _VECTOR.as_pointer())
        if mask is None:
            self.builder.store(vector, pointer, align=4)
        else:
            self.call(f"llvm.masked.store.v{LANES}f32.p0", ir.VoidType(), vector, pointer, LANE(4), mask)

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
        following = builder.add(position, INDEX(step))
        builder.cbranch(builder.icmp_signed("<=", following, stop), body, after)
        builder.position_at_end(body)
        yield position
        builder.store(following, cursor)
        _keep_rolled(builder.branch(test))
        builder.position_at_end(after)

    def count(self, stop: Value, step: int = 1) -> Any:
        return self.strides(self.variable(INDEX(0)), stop, step)


def instruction(emit: Callable[..., None]) -> Any:
    """Make `emit(emitter, *arguments)` callable in a kernel. Arrays arrive as pointers to their data."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def unwrap(kind: Any, value: Value) -> Value:
            is_array = isinstance(kind, numba.types.Array)
            return context.make_array(kind)(context, builder, value).data if is_array else value

        emit(Emitter(builder), *map(unwrap, signature.args[0], _cgutils.unpack_tuple(builder, arguments[0])))
        return context.get_dummy_value()

    def resolve(typing_context: Any, *kinds: Any) -> Any:
        return numba.types.void(cast(Any, numba.types.StarArgTuple).from_types(kinds)), lower

    resolve.__name__, resolve.__doc__ = emit.__name__, emit.__doc__
    return intrinsic(resolve)
