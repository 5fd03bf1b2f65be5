"""Sums, means and extrema over named dimensions, without the missing neighbours."""

import math
from collections.abc import Sequence
from typing import Any, cast

from treadle._fields import layout, masks
from treadle._fields.domains import Dimension, Domain, check_dimensions
from treadle._fields.field import Field, build, elementwise, operand
from treadle._fields.functions import neutral

Axes = Dimension | Sequence[Dimension] | None


def neighbor_sum(field: Field, /, axis: Dimension) -> Field:
    """The sum along `axis`, without the missing neighbours."""
    return _reduce("sum", field, axis)


def max_over(field: Field, /, axis: Axes) -> Field:
    """The largest value along `axis`. With no neighbour at all, it is the type's lowest value."""
    return _reduce("max", field, axis)


def min_over(field: Field, /, axis: Axes) -> Field:
    """The smallest value along `axis`. With no neighbour at all, it is the type's highest value."""
    return _reduce("min", field, axis)


def sum(field: Field, /, axis: Axes = None) -> Field:
    """The sum over a dimension, over several, or by default over all."""
    return _reduce("sum", field, axis)


def mean(field: Field, /, axis: Axes = None) -> Field:
    """The mean over a dimension, over several, or by default over all. That of nothing is NaN."""
    field = operand(field)
    total, present = sum(field, axis), field._masks()
    if not present:
        count = math.prod(len(field.domain[dim].unit_range) for dim in _dims(field, axis))
        return cast(Field, total / count if count else total * math.nan)
    xp = layout.namespace(field.ndarray, *present.values())
    ones = xp.asarray(masks.presence(present), (total / 1).dtype)
    counts = sum(build(field.domain, ones, (), {}), axis)
    quotient = total / elementwise("maximum", counts, 1)
    return cast(Field, elementwise("where", counts > 0, quotient, math.nan))


def _dims(field: Field, axis: Axes) -> Sequence[Dimension]:
    dims: Any = field.domain.dims if axis is None else axis
    check_dimensions(listed := list(dims) if isinstance(dims, tuple | list) else [dims])
    return listed


def _reduce(name: str, field: Field, axis: Axes) -> Field:
    field = operand(field)
    dims, present = _dims(field, axis), field._masks()
    axes = tuple(map(field.domain.dim_index, dims))
    for dim in dims:
        if not field.domain[dim].unit_range.is_finite():
            raise ValueError(f"{dim} is unbounded in {field.domain}, so it cannot be reduced.")
    array = masks.filled(field._labelled(), present, field._components, neutral(name, field.dtype))
    array = getattr(layout.namespace(array), name)(array, axis=axes)
    present = {
        k: layout.namespace(x).any(x, axis=axes) for k, x in present.items() if k not in dims
    }
    array = masks.filled(array, present, field._components, 0)
    kept = Domain(*(each for each in field.domain if each.dim not in dims))
    return build(kept, array, field._components, present)
