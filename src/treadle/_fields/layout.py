"""Lays arrays out by their domains, with no operation that would change nothing.

An array's first axes are its domain's, and any further ones ride along. A field is constant along
an unbounded range, so such an axis has one element.
"""

import functools
import operator
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from treadle._fields.domains import Domain, with_ticks
from treadle._fields.expressions import Expression
from treadle._fields.lazy import Lazy, library_of
from treadle._types.jax_values import is_jax_array


def namespace(*arrays: Any) -> Any:
    """That of expressions if any array is one, or else JAX's if any is, or else NumPy."""
    if any(isinstance(array, Expression) for array in arrays):
        return Lazy(library_of(*arrays))
    return sys.modules["jax"].numpy if any(map(is_jax_array, arrays)) else np


def is_concrete(array: Any) -> bool:
    """Whether this process can read the array's values now."""
    if not is_jax_array(array):
        return isinstance(array, np.ndarray | np.generic)
    return not isinstance(array, sys.modules["jax"].core.Tracer) and array.is_fully_addressable


def stored_shape(domain: Domain) -> tuple[int, ...]:
    return tuple(len(extent) if extent.is_finite() else 1 for extent in domain.ranges)


def intersection(domains: Sequence[Domain]) -> Domain:
    common = functools.reduce(operator.and_, domains)
    for dim, extent in common:
        if not extent and all(own[dim].unit_range for own in domains if dim in own.dims):
            listed = " and ".join(map(str, dict.fromkeys(domains)))
            raise ValueError(
                f"{listed} are disjoint along {dim}. Shift a field, as in `f({dim} + 1)`, or join "
                "them with `concat_where`."
            )
    return common


def check_covers(own: Domain, target: Domain) -> None:
    with_ticks(target.dims, own.dims)
    for dim, extent in own:
        if dim not in target.dims:
            raise ValueError(f"A field on {own} does not fit {target}, which has no {dim!r}.")
        if not (wanted := target[dim].unit_range) <= extent:
            raise IndexError(f"{dim}={wanted} is not within {dim}={extent} of a field on {own}.")


def window(own: Domain, target: Domain) -> tuple[slice, ...]:
    """Where the coordinates of `target` are in an array on `own`."""
    slices = []
    for dim, extent in own:
        wanted = target[dim].unit_range
        if wanted == extent or not extent.is_finite():
            slices.append(slice(None))
        else:
            first = wanted.start - extent.start if wanted else 0
            slices.append(slice(first, first + len(wanted)))
    return tuple(slices)


def aligned(array: Any, own: Domain, target: Domain) -> Any:
    """The array cut and ordered as `target`, with an axis of 1 for each dimension that it lacks."""
    if own == target:
        return array
    xp = namespace(array)
    if any(cut != slice(None) for cut in window(own, target)):
        array = array[window(own, target)]
    order = [own.dims.index(dim) for dim in target.dims if dim in own.dims]
    if order != sorted(order):
        array = xp.transpose(array, (*order, *range(own.ndim, array.ndim)))
    lacking = tuple(axis for axis, dim in enumerate(target.dims) if dim not in own.dims)
    return xp.expand_dims(array, lacking) if lacking and array.ndim else array


def spread(array: Any, shape: tuple[int, ...]) -> Any:
    xp = namespace(array)
    if np.shape(array) != shape:
        return xp.broadcast_to(array, shape)
    return np.asarray(array) if xp is np else array


def widened(array: Any, components: tuple[int, ...]) -> Any:
    """An array of scalars with axes of 1, so that each meets all of its element's components."""
    if not components or not np.ndim(array):
        return array
    return namespace(array).expand_dims(array, tuple(range(-len(components), 0)))


def updated(array: Any, where: tuple[slice, ...], method: str, values: Any) -> Any:
    """A copy in which `values` were "set" or "add"ed."""
    xp = namespace(array, values)
    if isinstance(xp, Lazy):
        return xp.updated(array, where, method, values)
    if xp is not np:
        array = xp.asarray(array)
        if is_jax_array(values) and not is_concrete(values) and 2 * np.size(values) > array.size:
            return _selected(array, where, method, values)
        return getattr(array.at[where], method)(values)
    array = array.copy()
    part = array[(*where, ...)]
    np.copyto(part, part + values if method == "add" else values)
    return array


def _selected(array: Any, where: tuple[slice, ...], method: str, values: Any) -> Any:
    """Updates most of a JAX array in one element-wise pass, into which XLA fuses the values.

    For an update in place, it would first copy each slice of the array that the values read.
    """
    lax, xp = sys.modules["jax"].lax, sys.modules["jax"].numpy
    cuts = (*where, *[slice(None)] * (array.ndim - len(where)))
    spans = [range(n)[cut] for n, cut in zip(array.shape, cuts, strict=True)]
    values = xp.broadcast_to(xp.asarray(values, array.dtype), tuple(map(len, spans)))
    margins = [(x.start, n - x.stop, 0) for x, n in zip(spans, array.shape, strict=True)]
    values, is_inside = lax.pad(values, np.zeros((), array.dtype), margins), True
    for axis, span in enumerate(spans):
        if len(span) < array.shape[axis]:
            positions = lax.broadcasted_iota(np.int32, array.shape, axis)
            is_inside &= (span.start <= positions) & (positions < span.stop)
    return xp.where(is_inside, array + values if method == "add" else values, array)
