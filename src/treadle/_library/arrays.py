"""What the functions that make arrays in Python mean inside a kernel."""

import math
from collections.abc import Sequence
from typing import Any

from treadle._diagnostics import CompileError
from treadle._frontend import intrinsic, storage
from treadle._frontend.arrays import integer_index
from treadle._frontend.calls import Caller
from treadle._frontend.values import (
    Operand,
    Typed,
    coerce,
    describe,
    is_composite,
    part_types,
    scalar,
)
from treadle._ir import arithmetic as op
from treadle._ir import ops
from treadle._ir.builder import ZERO, Builder
from treadle._ir.nodes import Const, Value
from treadle._ir.scalars import I32, I64
from treadle._library.factories import extent
from treadle._types import ArrayType, canonical_type, float32, is_generic, uint64
from treadle._types.structs import holds_arrays

# Each thread's local arrays lie on its worker's stack.
_LARGEST_LOCAL = 256 * 1024

_TOO_LONG = ops.Failure("ValueError", "an axis of an array must be below 2**31 long, not {0}")


def _axes(shape: Operand) -> Sequence[Operand]:
    axes = tuple(map(scalar, shape.parts)) if is_composite(shape) else shape
    axes = axes if isinstance(axes, tuple) else (axes,)
    if not 1 <= len(axes) <= 4:
        raise CompileError(f"an array has 1 to 4 axes, not {len(axes)}")
    return axes


def _array_type(dtype: Operand, ndim: int) -> ArrayType:
    element = canonical_type(dtype)
    if element is None or is_generic(element) or isinstance(element, ArrayType):
        raise CompileError(f"`dtype` must be the type of an element, not {describe(dtype)}")
    return ArrayType(element, ndim)


@intrinsic
def zeros(caller: Caller, shape: Any, dtype: Any = float32) -> Any:
    """An array of zeros that belongs to this thread. Its shape must be constant."""
    extents = tuple(extent(axis, "shape") for axis in _axes(shape))
    type = _array_type(dtype, len(extents))
    if (size := math.prod(extents) * type.dtype._size_) > _LARGEST_LOCAL:
        raise CompileError(
            f"a local array may take {_LARGEST_LOCAL} bytes, and this one takes {size}",
            hint="pass in an array with a row for each thread",
        )
    return Typed(type, caller.builder.emit(ops.ALLOCATE, (), part_types(type), extents))


@intrinsic
def array(caller: Caller, ptr: Any, shape: Any, dtype: Any) -> Any:
    """A dense array over memory at an address. Nothing can check that the memory is there."""
    builder = caller.builder
    extents = [integer_index(builder, axis) for axis in _axes(shape)]
    for length in (each for each in extents if each.type is I64):
        builder.check(builder.apply(op.LE, length, Const(I64, I32.highest)), _TOO_LONG, length)
    return _dense_array(builder, ptr, extents, dtype, ops.Source.INTEGER)


@intrinsic
def internal_array(caller: Caller, ptr: Any, length: Any, dtype: Any) -> Any:
    """As `array`, for Treadle's own memory, which overlaps no argument."""
    return _dense_array(caller.builder, ptr, [integer_index(caller.builder, length)], dtype, None)


@intrinsic
def in_groups(caller: Caller, whole: Any, count: int, dtype: Any) -> Any:
    """A dense array with one axis, as one whose elements each hold `count` of its own."""
    builder, type, step = caller.builder, _array_type(dtype, 1), Const(I32, count)
    length = builder.apply(op.DIV, builder.shape(whole.value, 0), step)
    return Typed(
        type, builder.emit(ops.WINDOW, [whole.value, ZERO, length, step], part_types(type))
    )


def _dense_array(
    builder: Builder, ptr: Any, shape: Sequence[Value], dtype: Any, source: ops.Source | None
) -> Typed:
    extents = [builder.convert(each, I64) for each in shape]
    extents = [builder.apply(op.MAX, each, Const(I64, 0)) for each in extents]
    type = _array_type(dtype, len(extents))
    if source and holds_arrays(type.dtype):
        source = ops.Source.HOLDER
    strides: list[Value] = [Const(I64, type.dtype._size_)]
    for each in extents[:0:-1]:
        strides.insert(0, builder.apply(op.MUL, strides[0], each))
    address = builder.convert(coerce(ptr, uint64, "`ptr`").value, I64)
    return Typed(type, [storage.array_at(builder, type, [address, *extents, *strides], source)])
