"""Choosing between fields, by value or by region, and giving them more dimensions."""

import itertools
from collections.abc import Sequence
from typing import Any

from treadle._fields import layout, masks
from treadle._fields.domains import (
    Dimension,
    Domain,
    DomainLike,
    UnitRange,
    domain,
    merged_order,
    with_ticks,
)
from treadle._fields.field import Field, build, elementwise, is_dimensions, operand

_EVERYWHERE = UnitRange.infinite()


def broadcast(field: Any, dims: Sequence[Dimension] | DomainLike, /) -> Field:
    """The field or number on a domain, or on dimensions, of which the new ones are unbounded."""
    source = operand(field)
    target: Any = dims
    if is_dimensions(target):
        target = [(dim, dict(source.domain).get(dim, _EVERYWHERE)) for dim in target]
    return source._on(domain(target))


def where(condition: Any, if_true: Any, if_false: Any, /) -> Any:
    """Chooses element by element, on the intersection of all three. Tuples go member by member."""
    if isinstance(condition, Domain):
        raise TypeError(f"`where` takes a field of booleans. For {condition}, use `concat_where`.")
    if isinstance(if_true, tuple) and isinstance(if_false, tuple):
        return tuple(where(condition, *pair) for pair in zip(if_true, if_false, strict=True))
    return elementwise("where", condition, if_true, if_false)


def concat_where(region: Domain, inside: Any, outside: Any, /) -> Any:
    """`inside` within `region`, and `outside` beyond it. Each need only cover its own side."""
    if not isinstance(region, Domain):
        raise TypeError("`concat_where` takes a domain, such as `I < 3`. For a field, use `where`.")
    if isinstance(inside, tuple) and isinstance(outside, tuple):
        return tuple(concat_where(region, *pair) for pair in zip(inside, outside, strict=True))
    for dim, extent in region:
        inside = _join(dim, extent, inside, outside)
    return inside


def _join(dim: Dimension, extent: UnitRange, inside: Any, outside: Any) -> Field:
    given = [inside, outside]
    xp = layout.namespace(*(operand(value)._labelled() for value in given))
    dtype = xp.result_type(
        *(v if isinstance(v, int | float) else operand(v)._labelled() for v in given)
    )
    sides = [operand(value) for value in given]
    pieces = _pieces(dim, extent, *(dict(side.domain).get(dim, _EVERYWHERE) for side in sides))
    whole = UnitRange(pieces[0][1].start, pieces[-1][1].stop)

    ranges = dict(layout.intersection([_without(dim, side.domain) for side in sides]))
    order = merged_order(merged_order(*(side.domain.dims for side in sides)), [dim])
    order = with_ticks(order, *(side.domain.dims for side in sides))
    common = Domain(dims=order, ranges=[ranges.get(other, whole) for other in order])
    components = max((side._components for side in sides), key=len)
    keys = {key for side in sides for key in side._mask_keys}

    arrays, layers = [], []
    for side, part in pieces:
        target = common._replacing(dim, (dim, part))
        shape = layout.stored_shape(target)
        array = xp.asarray(sides[side]._aligned(target, components), dtype)
        arrays.append(layout.spread(array, shape + components))
        found = {key: _mask_on(target, key, sides[side], sides[1 - side]) for key in keys}
        layers.append({key: layout.spread(mask, shape) for key, mask in found.items()})
    axis = common.dim_index(dim)
    present = {key: xp.concatenate([layer[key] for layer in layers], axis) for key in keys}
    array = masks.filled(xp.concatenate(arrays, axis), present, components, 0)
    return build(common, array, components, present)


def _without(dim: Dimension, own: Domain) -> Domain:
    return own._replacing(dim) if dim in own.dims else own


def _pieces(
    dim: Dimension, region: UnitRange, inside: UnitRange, outside: UnitRange
) -> list[tuple[int, UnitRange]]:
    """The result's ranges in order, each with its side: 0 for inside, 1 for outside."""
    pieces = [
        (1, outside & UnitRange(_EVERYWHERE.start, region.start)),
        (0, inside & region),
        (1, outside & UnitRange(region.stop, _EVERYWHERE.stop)),
    ]
    # A side without bounds, such as a number, reaches as far as the other does.
    bounds = inside if inside.is_finite() else outside
    unbounded = {side for side, part in pieces if not part.is_finite()}
    pieces = [(side, part if part.is_finite() else part & bounds) for side, part in pieces]
    pieces = [(side, part) for side, part in pieces if part]
    if unbounded - {side for side, _ in pieces} or not all(part.is_finite() for _, part in pieces):
        raise ValueError(
            f"`concat_where` cannot tell how far a side without bounds reaches along {dim}. Bound "
            f"the region, as in `{dim} == 0`, or the side, with `broadcast(value, domain)`."
        )
    parts = [part for _, part in pieces]
    if not parts or any(a.stop != b.start for a, b in itertools.pairwise(parts)):
        raise ValueError(
            f"`concat_where` leaves a gap along {dim}: the region is {region}, and the fields are "
            f"on {inside} and {outside}. Each must cover its side up to where they meet."
        )
    return pieces


def _mask_on(target: Domain, key: Dimension | None, chosen: Field, other: Field) -> Any:
    """A neighbour that one side misses is missing on the other side too, even for a number."""
    if key in chosen._mask_keys:
        return chosen._masks(target)[key]
    if all(target[dim].unit_range <= extent for dim, extent in other.domain):
        return other._masks(target)[key]
    raise ValueError(
        f"One side of `concat_where` has missing neighbours, and nothing says which are missing on "
        f"{target}. Reduce that side first, or give them a value with `filled()`."
    )
