"""Indices, slices and attributes of arrays."""

from collections.abc import Sequence

from treadle._diagnostics import CompileError, suggest
from treadle._frontend import hints, storage
from treadle._frontend.prelude import Prelude
from treadle._frontend.values import (
    Operand,
    Shape,
    Typed,
    coerce,
    describe,
    fits,
    is_literal,
    is_scalar,
    part_types,
    scalar,
)
from treadle._ir import arithmetic as op
from treadle._ir import ops
from treadle._ir.builder import ZERO, Builder
from treadle._ir.nodes import Const, Value
from treadle._ir.ops import Failure, Subscript
from treadle._ir.scalars import I32, I64, U64
from treadle._types import ArrayType, int32, int64, type_name

ONE = Const(I32, 1)
_WHOLE = slice(None)


def integer_index(builder: Builder, index: Operand) -> Value:
    """An index of any integer type, as an int32 or an int64 of the same meaning."""
    if isinstance(index, int):
        return coerce(index, int32 if fits(index, int32) else int64).value
    if is_literal(index) or not is_scalar(index) or not index.value.type.is_integer:
        raise CompileError(
            f"an index must be an integer, not {describe(index)}", hint=hints.for_index(index)
        )
    value: Value = index.value
    if value.type is U64:
        value = builder.apply(op.MIN, value, Const(U64, I64.highest))
    return builder.convert(value, I32 if value.type.highest <= I32.highest else I64)


def extents(builder: Builder, array: Typed) -> list[Value]:
    return [builder.shape(array.value, axis) for axis in range(array.type.ndim)]


def positions(builder: Builder, array: Typed, indices: Sequence[Operand], name: str) -> list[Value]:
    shape = extents(builder, array)
    return [
        builder.index(integer_index(builder, index), shape, Subscript(axis, name))
        for axis, index in enumerate(indices)
    ]


def view(builder: Builder, array: Typed, indices: Sequence[Operand], name: str) -> Typed:
    """For fewer indices than axes, or with slices among them."""
    indices, shape = list(indices), extents(builder, array)
    while indices and isinstance(indices[-1], slice) and indices[-1] == _WHOLE:
        indices.pop()
    if not any(isinstance(index, slice) for index in indices):
        type = ArrayType(array.type.dtype, len(shape) - len(indices))
        return Typed(type, [builder.view(array.value, positions(builder, array, indices, name))])
    indices += [_WHOLE] * (len(shape) - len(indices))
    bounds: list[Value] = []
    for axis, index in enumerate(indices):
        if isinstance(index, slice):
            bounds += _slice_bounds(builder, index, shape[axis])
        else:
            at = builder.index(integer_index(builder, index), shape, Subscript(axis, name))
            bounds += [at, ONE, ONE]
    kept = tuple(axis for axis, index in enumerate(indices) if isinstance(index, slice))
    type = ArrayType(array.type.dtype, len(kept))
    return Typed(type, builder.emit(ops.SLICE, (array.value, *bounds), part_types(type), kept))


def _slice_bounds(builder: Builder, index: slice, extent: Value) -> list[Value]:
    """The start, step and count of a slice, clamped to its axis as in Python."""
    if index == _WHOLE:
        return [ZERO, ONE, extent]
    apply, select = builder.apply, builder.select

    def narrowed(operand: Operand) -> Value:
        value = integer_index(builder, operand)
        if value.type is I64:
            value = apply(op.MIN, value, Const(I64, I32.highest))
        return builder.convert(apply(op.MAX, value, Const(value.type, -I32.highest)), I32)

    step = ONE if index.step is None else narrowed(index.step)
    builder.check(apply(op.NE, step, ZERO), Failure("ValueError", "a slice's step is zero"))
    rises = apply(op.LT, ZERO, step)
    low = select(rises, ZERO, Const(I32, -1))
    high = select(rises, extent, apply(op.SUB, extent, ONE))

    def clamped(bound: Operand, default: Value) -> Value:
        if bound is None:
            return default
        value = narrowed(bound)
        value = select(apply(op.LT, value, ZERO), apply(op.ADD, value, extent), value)
        return apply(op.MIN, apply(op.MAX, value, low), high)

    start = clamped(index.start, select(rises, low, high))
    stop = clamped(index.stop, select(rises, high, low))
    distance = apply(
        op.MAX, select(rises, apply(op.SUB, stop, start), apply(op.SUB, start, stop)), ZERO
    )
    if (size := apply(op.ABS, step)) == ONE:
        return [start, step, distance]
    steps = apply(op.ADD, apply(op.DIV, apply(op.SUB, distance, ONE), size), ONE)
    return [start, step, select(apply(op.EQ, distance, ZERO), ZERO, steps)]


def _narrowed(builder: Builder, value: Value, what: str) -> Value:
    narrow = builder.convert(value, I32)
    failure = Failure("OverflowError", f"{what} of this array does not fit in an int32")
    builder.check(builder.apply(op.EQ, builder.convert(narrow, I64), value), failure)
    return narrow


def size(builder: Builder, shape: Sequence[Value]) -> Value:
    if len(shape) == 1:
        return shape[0]
    count: Value = Const(I64, 1)
    for extent in shape:
        # Capped, so that four long axes cannot wrap 64 bits either.
        capped = builder.apply(op.MIN, count, Const(I64, I32.highest + 1))
        count = builder.apply(op.MUL, capped, builder.convert(extent, I64))
    return _narrowed(builder, count, "the size")


def attribute(builder: Builder, array: Typed, name: str, prelude: Prelude) -> Operand:
    shape, type = extents(builder, array), array.type
    if name == "shape":
        return Shape(map(scalar, shape))
    if name in ("ndim", "dtype"):
        return getattr(type, name)
    if name == "size":
        return scalar(size(builder, shape))
    if name == "ptr":
        return scalar(builder.convert(storage.descriptor(builder, array.value)[0], U64))
    if name == "strides":
        strides = storage.descriptor(builder, array.value)[1 + len(shape) :]
        return Shape(scalar(_narrowed(builder, stride, "a stride")) for stride in strides)
    hint = suggest(name, ("dtype", "ndim", "ptr", "shape", "size", "strides"))
    if hints.counterpart(name, prelude):
        hint = hints.ONE_AT_A_TIME
    raise CompileError(f"{type_name(type)} has no attribute `{name}`", hint=hint)
