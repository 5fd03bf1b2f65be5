"""Pointers. Each knows, at compile time, the object that it points into, so each access is checked.

    float* p = a.data + 2;     Pointer(Elements(a), 2)
    (uint32_t*)p               Pointer(Retyped(Pointer(Elements(a), 2), uint32), 0)

Since no address is ever computed, derivatives and batching see accesses like any others.
"""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from treadle._diagnostics import CompileError
from treadle._frontend import arrays, operators, references
from treadle._frontend.references import Reference
from treadle._frontend.values import (
    Operand,
    Typed,
    is_array,
    is_kind,
    machine_type,
    scalar,
)
from treadle._ir import arithmetic as op
from treadle._ir.builder import ZERO, Builder
from treadle._ir.nodes import Const, Value
from treadle._ir.ops import Failure, escaped
from treadle._ir.scalars import BOOL, I32, I64, Scalar, scalar_type
from treadle._types import SCALAR_TYPES, Composite, type_name, vector


class Memory:
    """A run of elements of one type."""

    dtype: Any

    def element(self, builder: Builder, index: Value) -> Reference:
        raise NotImplementedError


def element_at(builder: Builder, whole: Operand, indices: Sequence[Value], name: str) -> Any:
    """A subscript that does not count negative indices from the end, as Python's would."""
    failure = Failure("IndexError", f"index {{0}} is before the start of `{escaped(name)}`")
    for index in indices:
        builder.check(builder.apply(op.LE, Const(index.type, 0), index), failure, index)
    return references.subscript(builder, whole, [scalar(index) for index in indices], name)


@dataclass(frozen=True)
class Elements(Memory):
    """Those of an array or a tile, with the last axis running fastest, whatever its strides."""

    type: Any
    parts: tuple[Value, ...]
    name: str = dataclasses.field(compare=False)
    dtype: Any = dataclasses.field(compare=False)

    @staticmethod
    def of(whole: Typed, name: str) -> "Elements":
        return Elements(whole.type, whole.parts, name, whole.type.dtype)

    @property
    def whole(self) -> Typed:
        return Typed(self.type, self.parts)

    def shape(self, builder: Builder) -> list[Value]:
        if is_array(self.whole):
            return arrays.extents(builder, self.whole)
        return [Const(I32, extent) for extent in self.type.shape]

    def element(self, builder: Builder, index: Value) -> Reference:
        inner: list[Value] = []
        for extent in self.shape(builder)[:0:-1]:
            divisor = builder.apply(op.MAX, extent, Const(I32, 1))
            inner.insert(0, builder.apply(op.REM, index, divisor))
            index = builder.apply(op.DIV, index, divisor)
        found: Reference = element_at(builder, self.whole, [index, *inner], self.name)
        return found


@dataclass(frozen=True)
class Single(Memory):
    """One variable, or one field."""

    place: Reference
    dtype: Any

    def element(self, builder: Builder, index: Value) -> Reference:
        problem = f"a pointer to one {type_name(self.dtype)} cannot reach element {{0}}"
        builder.check(builder.apply(op.EQ, index, ZERO), Failure("IndexError", problem), index)
        return self.place


@dataclass(frozen=True)
class Pointer:
    """A local array is a pointer that has a `length`. Each of its items has the shape `rows`."""

    memory: Memory
    index: Value = ZERO
    rows: tuple[int, ...] = ()
    length: int | None = None

    @property
    def item_size(self) -> int:
        size: int = self.memory.dtype._size_
        return size * math.prod(self.rows)

    def moved(self, builder: Builder, count: Operand) -> "Pointer":
        step = arrays.integer_index(builder, count)
        if step.type is I64:  # Still out of bounds, if it does not fit.
            step = builder.apply(op.MIN, step, Const(I64, I32.highest))
            step = builder.convert(builder.apply(op.MAX, step, Const(I64, I32.lowest)), I32)
        step = builder.apply(op.MUL, step, Const(I32, math.prod(self.rows)))
        return Pointer(self.memory, builder.apply(op.ADD, self.index, step), self.rows)

    def target(self, builder: Builder) -> "Reference | Pointer":
        if self.rows:
            return Pointer(self.memory, self.index, self.rows[1:], self.rows[0])
        return self.memory.element(builder, self.index)

    def element(self, builder: Builder, index: Value) -> Reference:
        return self.memory.element(builder, builder.apply(op.ADD, self.index, index))

    def as_pointer_to(self, type: Any) -> "Pointer":
        """`type` is None for `void`."""
        start = Pointer(self.memory, self.index)
        if type is None or type is self.memory.dtype:
            return start
        for each in (type, self.memory.dtype):
            if not (each in SCALAR_TYPES or is_kind(each, Composite)):
                raise CompileError(f"the bytes of {type_name(each)} cannot be reinterpreted")
        return Pointer(Retyped(start, type))


@dataclass(frozen=True)
class Retyped(Memory):
    """The same bytes as elements of another type."""

    start: Pointer
    dtype: Any

    def element(self, builder: Builder, index: Value) -> Reference:
        old, size = self.start.memory.dtype, self.dtype._size_
        if size % old._size_ == 0:
            count = size // old._size_
            first = builder.apply(op.MUL, index, Const(I32, count))
            positions = [builder.apply(op.ADD, first, Const(I32, k)) for k in range(count)]
            return _Bytes(builder, [self.start.element(builder, k) for k in positions], self.dtype)
        if old._size_ % size:
            raise CompileError(
                f"{type_name(old)} cannot be reinterpreted as {type_name(self.dtype)}, since "
                "neither size divides the other"
            )
        parts = scalar(Const(I32, old._size_ // size))
        outer = operators.componentwise(builder, "//", scalar(index), parts).value
        inner = builder.apply(op.SUB, index, builder.apply(op.MUL, outer, parts.value))
        whole, component = self.start.element(builder, outer), self.dtype._wp_scalar_type_
        if old._wp_scalar_type_ is not component:
            whole = _Bytes(builder, [whole], vector(old._size_ // component._size_, component))
        return whole.choose(builder, self.dtype, inner)


class _Bytes(Reference):
    """Consecutive places, as one value of another type."""

    def __init__(self, builder: Builder, places: Sequence[Reference], type: Any) -> None:
        self._builder, self._places, self.type = builder, places, type

    def read(self) -> Typed:
        parts = [part for place in self._places for part in place.read().parts]
        return Typed(self.type, regrouped(self._builder, parts, machine_type(self.type)))

    def write(self, value: Typed) -> None:
        type = self._places[0].type
        parts = iter(regrouped(self._builder, value.parts, machine_type(type)))
        for place in self._places:
            place.write(Typed(type, [next(parts) for _ in range(type._length_)]))


def _same_bits(builder: Builder, value: Value, type: Scalar) -> Value:
    return builder.convert(value, type, op.CONVERT if BOOL in (value.type, type) else op.BITCAST)


def regrouped(builder: Builder, parts: Sequence[Value], type: Scalar) -> list[Value]:
    """The bytes of some scalars, in little-endian order, as scalars of `type`."""
    old = parts[0].type
    if old.size == type.size:
        return [_same_bits(builder, part, type) for part in parts]
    source, target = (scalar_type("u", 8 * each.size) for each in (old, type))
    words = [_same_bits(builder, part, source) for part in parts]
    made: list[Value] = []
    if source.size > target.size:
        for word in words:
            for shift in range(0, source.bits, target.bits):
                piece = builder.apply(op.SHR, word, Const(source, shift))
                made.append(builder.convert(piece, target))
    else:
        for position, word in enumerate(words):
            shift = position * source.bits % target.bits
            piece = builder.apply(op.SHL, builder.convert(word, target), Const(target, shift))
            made.append(builder.apply(op.OR, made.pop(), piece) if shift else piece)
    return [_same_bits(builder, word, type) for word in made]
