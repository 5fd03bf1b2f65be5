"""What a key selects: plain integers and slices are relative, and all that is named is absolute."""

from collections.abc import Mapping
from typing import Any

from treadle._fields.domains import (
    Dimension,
    Domain,
    NamedIndex,
    NamedRange,
    UnitRange,
    check_dimensions,
    domain,
    integer,
    unit_range,
)

# Each dimension's range, and whether it was a single index, which drops the dimension.
_Choice = tuple[Dimension, UnitRange, bool]


def select(own: Domain, key: Any) -> tuple[Domain, list[Dimension]]:
    """The part of `own` that `key` selects, and the dimensions that it drops."""
    if isinstance(key, Mapping):
        key = domain(key)
    parts: list[Any] = []
    for part in key if type(key) is tuple else [key]:
        parts += part if isinstance(part, Domain) else [part]
    if any(map(_is_named, parts)):
        choices = [_absolute(own, part) for part in parts]
        check_dimensions([dim for dim, _, _ in choices])
    else:
        choices = [_relative(*pair) for pair in zip(own, _expanded(own, parts), strict=True)]
    ranges = dict(own) | {dim: extent for dim, extent, _ in choices}
    return domain(ranges), [dim for dim, _, is_single in choices if is_single]


def _is_named(part: Any) -> bool:
    if isinstance(part, slice):
        return isinstance(part.start, NamedIndex) or isinstance(part.stop, NamedIndex)
    return isinstance(part, tuple) and len(part) == 2 and isinstance(part[0], Dimension)


def _absolute(own: Domain, part: Any) -> _Choice:
    if not _is_named(part):
        raise IndexError(f"{part!r} is relative, but the rest of the index is named. Index twice.")
    if isinstance(part, slice):
        ends = part.start, part.stop
        dims = {getattr(end, "dim", None) for end in ends if end is not None}
        if len(dims) != 1 or part.step is not None:
            raise IndexError("A named slice has one dimension and no step, as in `I(1):I(3)`.")
        start, stop = (None if end is None else end.value for end in ends)
        part = (part.start or part.stop).dim, (start, stop)
    dim, is_single = part[0], hasattr(part[1], "__index__")
    if dim not in own.dims:
        raise IndexError(f"A field on {own} has no {dim!r} to index.")
    extent = own[dim].unit_range
    wanted = unit_range((part[1], part[1] + 1) if is_single else part[1])
    # An open end, as in `I < 3`, is the field's own.
    everything = UnitRange.infinite()
    start = extent.start if wanted.start == everything.start else wanted.start
    stop = extent.stop if wanted.stop == everything.stop else wanted.stop
    if wanted and not extent.start <= start <= stop <= extent.stop:
        shown = f"{dim}({part[1]})" if is_single else f"{dim}={wanted}"
        raise IndexError(f"{shown} is not within {dim}={extent} of a field on {own}.")
    return dim, UnitRange(start, stop), is_single


def _expanded(own: Domain, parts: list[Any]) -> list[Any]:
    gaps = [position for position, part in enumerate(parts) if part is ...]
    spare = own.ndim - len(parts) + len(gaps)
    if len(gaps) > 1 or spare < 0:
        raise IndexError(
            f"Too many indices for a field on {own}. For a component, use `component()`."
        )
    gap = gaps[0] if gaps else len(parts)
    return [*parts[:gap], *[slice(None)] * spare, *parts[gap + 1 :]]


def _relative(axis: NamedRange, part: Any) -> _Choice:
    dim, extent = axis
    if isinstance(part, slice):
        if part.step not in (None, 1):
            raise IndexError(f"A field's coordinates are consecutive, so {dim} takes no step.")
        if part.start is None and part.stop is None:
            return dim, extent, False
        start, stop, _ = part.indices(len(extent))
        return dim, UnitRange(start, stop) + extent.start, False
    shape = getattr(part, "shape", ())
    if isinstance(part, bool) or shape or not hasattr(part, "__index__"):
        raise TypeError(
            f"A field takes integers, slices, `{dim}(3)` or a domain as its index, not "
            f"{type(part).__name__}. Gather with `field(table)`, and choose with `where`."
        )
    position = integer(part)
    if not -len(extent) <= position < len(extent):
        raise IndexError(
            f"The relative index {position} is not within the {len(extent)} elements of "
            f"{dim}={extent}. For the coordinate, write `{dim}({position})`."
        )
    coordinate = extent.start + position % len(extent)
    return dim, UnitRange(coordinate, coordinate + 1), True
