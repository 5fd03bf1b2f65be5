"""Where a launch and its fields lie, in absolute coordinates. Code is specialised on that."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from treadle._fields.domains import Domain, with_ticks
from treadle._fields.field import Field
from treadle._frontend.lowering import room_to_recurse
from treadle._ir.ops import Axis
from treadle._ir.scalars import I32
from treadle._passes.place import Axes, placed
from treadle._pipeline.memo import memoised
from treadle._pipeline.program import Parameter, Program, owners
from treadle._types import ArrayType


class Placement(NamedTuple):
    first_thread: tuple[int, ...]
    fields: tuple[tuple[str, Axes], ...]  # By parameter.


def array_of(field: Field, parameter: Parameter, blame: str) -> Any:
    """What a kernel gets for a field. Errors start with `blame`."""
    try:
        array = field._held()
    except ValueError as error:
        raise ValueError(f"{blame}: {error}") from None
    if not isinstance(parameter.type, ArrayType) and parameter.type is not Any:
        raise TypeError(f"{blame}: it takes one value, but got a field; declare an array")
    if field._mask is not None:
        raise TypeError(
            f"{blame}: the field has missing neighbours, which a kernel cannot tell; pass its "
            "`.filled(value)`, or the table and the original field"
        )
    return array


def placement_of(
    kernel: str, launch: Domain | None, fields: Sequence[tuple[Parameter, Domain]]
) -> Placement:
    named = [("the launch", launch)] if launch is not None else []
    for (name, type), domain in fields:
        named.append((f"`{name}`", domain))
        if domain.ndim > type.ndim:
            raise TypeError(
                f"kernel `{kernel}`, parameter `{name}`: expected {type}, but got a field on "
                f"{domain}; each dimension needs an axis, and components have no dimension"
            )
    for name, domain in named:
        if not all(I32.lowest <= x.start and x.stop <= I32.highest for x in domain.ranges):
            raise ValueError(f"kernel `{kernel}`: {name} lies on {domain}, beyond int32")
    with_ticks((), *[domain.dims for _, domain in named])
    for (one, first), (other, second) in itertools.combinations(named, 2):
        shared = [dim for dim in first.dims if dim in second.dims]
        if shared != [dim for dim in second.dims if dim in shared]:
            raise ValueError(
                f"kernel `{kernel}`: {one} lies on {first}, and {other} on {second}, so their "
                "dimensions are in conflicting orders; transpose one of them"
            )
    return Placement(
        () if launch is None else tuple(each.start for each in launch.ranges),
        tuple((parameter.name, _axes(domain)) for parameter, domain in fields),
    )


def _axes(domain: Domain) -> Axes:
    pairs = zip(domain.dims, domain.ranges, strict=True)
    return tuple(Axis(dim.value, each.start) for dim, each in pairs)


@memoised
def placed_program(program: Program, placement: Placement) -> Program:
    by_name, parameters = dict(placement.fields), program.parameters
    fields = [by_name.get(parameters[owner].name, ()) for owner in owners(parameters)]
    with room_to_recurse():
        function = placed(program.function, placement.first_thread, fields)
        return program.remade(parameters, function, first_thread=placement.first_thread)
