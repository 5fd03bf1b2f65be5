"""Subscripts and attributes of indexed arrays, as those of the arrays that make them up.

`a[i]` becomes `a.source[a.indices_0[i] if len(a.indices_0) else i]`, with each subscript checked.
"""

from collections.abc import Sequence
from typing import TypeGuard

from treadle._diagnostics import CompileError, suggest
from treadle._frontend import arrays
from treadle._frontend.values import Operand, Shape, Typed, members, scalar
from treadle._ir import arithmetic as op
from treadle._ir.builder import ZERO, Builder
from treadle._ir.nodes import Const, Value
from treadle._ir.ops import Place, Subscript
from treadle._ir.scalars import I32
from treadle._types import type_name
from treadle._types.indexed import SOURCE, index_field, is_indexed_type


def is_indexed(operand: Operand) -> TypeGuard[Typed]:
    return isinstance(operand, Typed) and is_indexed_type(operand.type)


def _parts(indexed: Typed) -> tuple[Typed, list[Value]]:
    fields = members(indexed)
    return fields[SOURCE], [fields[index_field(k)].value for k in range(indexed.type.ndim)]


def extents(builder: Builder, indexed: Typed) -> list[Value]:
    source, tables = _parts(indexed)
    lengths = [builder.shape(table, 0) for table in tables]
    return [
        builder.select(builder.apply(op.LT, ZERO, length), length, whole)
        for length, whole in zip(lengths, arrays.extents(builder, source), strict=True)
    ]


def _looked_up(builder: Builder, table: Value, index: Value, name: str) -> Value:
    length = builder.shape(table, 0)
    if isinstance(length, Const):
        return index
    with builder.region() as then:
        position = builder.index(index, [length], Subscript(0, name))
        (found,) = builder.load(Place(table, ZERO, [position]), I32)
        then.yields = [builder.convert(found, index.type)]
    with builder.region() as otherwise:
        otherwise.yields = [index]
    return builder.branch(builder.apply(op.LT, ZERO, length), then, otherwise)[0]


def in_source(
    builder: Builder, indexed: Typed, indices: Sequence[Operand], name: str
) -> tuple[Typed, list[Operand]]:
    """The source, and what indices of the first axes stand for in it. Those are not yet checked."""
    if any(isinstance(index, slice) for index in indices):
        raise CompileError(
            f"`{name}` is an indexed array, which cannot be sliced",
            hint="slice its index arrays before the launch",
        )
    source, tables = _parts(indexed)
    wanted = [arrays.integer_index(builder, index) for index in indices]
    return source, [
        scalar(_looked_up(builder, tables[axis], index, f"{name}.indices[{axis}]"))
        for axis, index in enumerate(wanted)
    ]


def view(builder: Builder, indexed: Typed, indices: Sequence[Operand], name: str) -> Typed:
    """For fewer indices than axes."""
    rest = arrays.view(builder, *in_source(builder, indexed, indices, name), name)
    layout = indexed.type
    for _ in indices:
        layout = layout._row_
    return Typed(layout, [rest.value, *_parts(indexed)[1][len(indices) :]])


def attribute(builder: Builder, indexed: Typed, name: str) -> Operand:
    if name in ("ndim", "dtype"):
        return getattr(indexed.type, name)
    if name == "shape":
        return Shape(map(scalar, extents(builder, indexed)))
    if name == "size":
        return scalar(arrays.size(builder, extents(builder, indexed)))
    hint = suggest(name, ("dtype", "ndim", "shape", "size"))
    raise CompileError(f"{type_name(indexed.type)} has no attribute `{name}`", hint=hint)
