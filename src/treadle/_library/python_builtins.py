"""What Python's own `range`, `len`, `type` and the like mean inside a kernel."""

from collections.abc import Sized
from typing import Any

from treadle._diagnostics import CompileError
from treadle._frontend import indexed, intrinsic, iteration
from treadle._frontend.calls import Caller
from treadle._frontend.values import default_type, describe, is_array, is_composite, is_tile, scalar
from treadle._ir.nodes import Const
from treadle._ir.scalars import I32


@intrinsic
def range(caller: Caller, *bounds: Any) -> Any:
    return iteration.over_range(caller.builder, bounds)


@intrinsic
def reversed(caller: Caller, items: Any) -> Any:
    builder = caller.builder
    return iteration.backwards(builder, iteration.iterate(builder, items, caller.subject))


@intrinsic
def zip(caller: Caller, first: Any, *others: Any, strict: Any = False) -> Any:
    builder = caller.builder
    each = [iteration.iterate(builder, items, caller.subject) for items in (first, *others)]
    return iteration.together(builder, each)


@intrinsic
def enumerate(caller: Caller, items: Any, start: Any = 0) -> Any:
    inner = iteration.iterate(caller.builder, items, caller.subject)

    def item(trip: Any) -> Any:
        return caller.binary("+", scalar(caller.builder.convert(trip, I32)), start), inner.item(
            trip
        )

    return iteration.Iteration(inner.count, item, inner.unrolled)


@intrinsic
def len(caller: Caller, a: Any) -> int:
    """The number of components of a vector, of rows of a matrix, or of an array's first axis."""
    if is_array(a):
        return scalar(caller.builder.shape(a.value, 0))
    if indexed.is_indexed(a):
        return scalar(indexed.extents(caller.builder, a)[0])
    if is_tile(a):
        return scalar(Const(I32, a.type.shape[0]))
    if is_composite(a):
        return scalar(Const(I32, a.type._shape_[0]))
    if not isinstance(a, Sized):
        raise CompileError(f"{describe(a)} has no length")
    return scalar(Const(I32, a.__len__()))


@intrinsic
def type(caller: Caller, value: Any) -> Any:
    if found := default_type(value):
        return found
    raise CompileError(f"{describe(value)} has no type in a kernel")
