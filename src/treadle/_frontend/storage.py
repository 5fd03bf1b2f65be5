"""Moves values of any type between registers and array memory."""

from collections.abc import Iterator
from typing import Any

from treadle._frontend.values import Typed, machine_type, part_types
from treadle._ir import arithmetic as op
from treadle._ir import ops
from treadle._ir.builder import Builder
from treadle._ir.nodes import Const, Value
from treadle._ir.ops import Place
from treadle._ir.scalars import I32, I64
from treadle._types import ArrayType, is_struct_type


def moved(builder: Builder, place: Place, distance: Value | int) -> Place:
    step = Const(I32, distance) if isinstance(distance, int) else distance
    return place._replace(offset=builder.apply(op.ADD, place.offset, step))


def runs(builder: Builder, type: Any, place: Place) -> Iterator[tuple[Any, Place]]:
    """Each scalar, composite and array that a value is made of, and where it lies."""
    if not is_struct_type(type):
        yield type, place
        return
    for field in type._fields_.values():
        yield from runs(builder, field.type, moved(builder, place, field.offset))


def array_at(
    builder: Builder, type: ArrayType, words: list[Value], source: ops.Source | None = None
) -> Value:
    """The array that a descriptor's words stand for: address, extents, strides."""
    ndim = type.ndim or 0
    shape = [builder.convert(extent, I32) for extent in words[1 : 1 + ndim]]
    operands = words[0], *shape, *words[1 + ndim :]
    return builder.emit(ops.WRAP, operands, part_types(type), source)[0]


def descriptor(builder: Builder, array: Value) -> list[Value]:
    ndim = array.type.ndim
    address, *strides = builder.emit(ops.UNWRAP, (array,), (I64,) * (1 + ndim))
    shape = [builder.convert(builder.shape(array, axis), I64) for axis in range(ndim)]
    return [address, *shape, *strides]


def load(builder: Builder, type: Any, place: Place) -> Typed:
    parts = []
    for member, at in runs(builder, type, place):
        if isinstance(member, ArrayType):
            words = builder.load(at, I64, 1 + 2 * (member.ndim or 0))
            parts.append(array_at(builder, member, words, ops.Source.HELD))
        else:
            parts += builder.load(at, machine_type(member), member._length_)
    return Typed(type, parts)


def store(builder: Builder, value: Typed, place: Place) -> None:
    parts = iter(value.parts)
    for member, at in runs(builder, value.type, place):
        own = [next(parts) for _ in part_types(member)]
        builder.store(at, descriptor(builder, own[0]) if isinstance(member, ArrayType) else own)
