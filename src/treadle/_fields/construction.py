"""Making fields and tables."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from treadle._fields import domains, layout
from treadle._fields.connectivity import Connectivity
from treadle._fields.domains import Dimension, Domain, DomainLike
from treadle._fields.expressions import Expression
from treadle._fields.field import Field, is_dimensions
from treadle._types.jax_values import is_jax_array


def scalar_and_components(dtype: Any) -> tuple[Any, tuple[int, ...]]:
    """The NumPy type and the shape of the components, for a type of Treadle, NumPy or Python."""
    if hasattr(dtype, "_numpy_"):
        return dtype._numpy_, getattr(dtype, "_shape_", ())
    return dtype, ()


def as_field(
    domain: DomainLike | Sequence[Dimension],
    data: Any,
    dtype: Any = None,
    *,
    origin: Mapping[Dimension, int] | None = None,
    allocator: Any = None,
) -> Field:
    """Labels `data`, without a copy. Up to two further axes hold vectors or matrices.

    With dimensions in place of a domain, `origin` says where in the array coordinate 0 is.
    `allocator`, which is `numpy` or `jax.numpy`, converts the array.
    """
    scalar, components = scalar_and_components(dtype)
    if allocator is None and getattr(data, "_has_no_values_yet_", False):
        return _on_our_array(domain, data, dtype, origin)
    array = _as_array(data, scalar, allocator)
    own = _domain_of(domain, array.shape, origin)
    trailing = array.shape[own.ndim :]
    if array.shape[: own.ndim] != own.shape or len(trailing) > 2:
        raise ValueError(
            f"An array of shape {array.shape} does not fit {own}, which needs shape {own.shape} "
            "and then at most two axes of components."
        )
    if components and trailing != components:
        raise ValueError(
            f"An array of shape {array.shape} does not fit {dtype.__name__} on {own}, which needs "
            f"shape {own.shape + components}."
        )
    return Field._over(own, array, trailing)


def _on_our_array(domain: Any, array: Any, dtype: Any, origin: Any) -> Field:
    """It is kept as it is, so that launches on the field are recorded as they would be on that."""
    if dtype is not None and np.dtype(scalar_and_components(dtype)[0]) != array.dtype._numpy_:
        raise TypeError(f"An array that is being recorded cannot be converted to {dtype}.")
    shape = (*array.shape, *array.dtype._shape_)
    own = _domain_of(domain, shape, origin)
    field = Field._over(own, array, shape[own.ndim :])
    field._held()
    return field


def as_connectivity(
    domain: DomainLike | Sequence[Dimension],
    codomain: Dimension,
    data: Any,
    dtype: Any = None,
    *,
    origin: Mapping[Dimension, int] | None = None,
    allocator: Any = None,
    skip_value: int | None = None,
) -> Connectivity:
    """A table of coordinates along `codomain`, in which `skip_value` marks a missing neighbour."""
    domains.check_dimensions([codomain])
    field = as_field(domain, data, dtype, origin=origin, allocator=allocator)
    if field._components:
        raise ValueError(
            f"A table of shape {field.ndarray.shape} does not fit {field.domain}. Name each axis."
        )
    if field.dtype.kind not in "iu":
        raise TypeError(f"A table holds integers, not {field.dtype}.")
    if skip_value is not None:
        skip_value, limits = domains.integer(skip_value), np.iinfo(field.dtype)
        if not limits.min <= skip_value <= limits.max:
            raise ValueError(f"A table of {field.dtype} cannot hold the skip value {skip_value}.")
    table = Connectivity._over(field.domain, field.ndarray)
    table.codomain, table.skip_value = codomain, skip_value
    return table


def full(domain: DomainLike, fill_value: Any, dtype: Any = None, *, allocator: Any = None) -> Field:
    """A field with one value, which may be a vector. `allocator=jax.numpy` makes it JAX's."""
    own, (scalar, components) = domains.domain(domain), scalar_and_components(dtype)
    if hasattr(fill_value, "_numpy_") or isinstance(fill_value, list | tuple):
        fill_value = np.asarray(fill_value)
    if np.shape(fill_value) != (components := components or np.shape(fill_value)):
        if np.ndim(fill_value):
            raise ValueError(f"A value of shape {np.shape(fill_value)} is no {dtype.__name__}.")
    xp = _checked(allocator) or layout.namespace(fill_value)
    return as_field(own, xp.full(own.shape + components, fill_value, scalar))


def zeros(domain: DomainLike, dtype: Any = float, *, allocator: Any = None) -> Field:
    """A field of zeros. `allocator=jax.numpy` makes it JAX's."""
    return full(domain, 0, dtype, allocator=allocator)


def ones(domain: DomainLike, dtype: Any = float, *, allocator: Any = None) -> Field:
    """A field of ones. `allocator=jax.numpy` makes it JAX's."""
    return full(domain, 1, dtype, allocator=allocator)


def empty(domain: DomainLike, dtype: Any = float, *, allocator: Any = None) -> Field:
    """A field whose values are to be overwritten."""
    return zeros(domain, dtype, allocator=allocator)


def _checked(allocator: Any) -> Any:
    if allocator not in (None, np, sys.modules.get("jax.numpy")):
        raise TypeError(f"`allocator` is the module `numpy` or `jax.numpy`, not {allocator!r}.")
    return allocator


def _as_array(data: Any, dtype: Any, allocator: Any) -> Any:
    abstract: Any = getattr(sys.modules.get("jax"), "ShapeDtypeStruct", ())
    if isinstance(data, abstract):
        return data if dtype is None else data.update(dtype=dtype)
    if isinstance(data, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ())):
        raise TypeError("A field would lose this array's mask. Pass `data.filled(value)`.")
    if isinstance(data, Expression):
        return layout.namespace(data).asarray(data, dtype)
    if is_jax_array(data) and dtype is None and allocator is None:
        return data
    if getattr(data, "_cuda_ordinal", None) is not None and allocator is None:
        if dtype in (None, data._memory.dtype):
            return data._memory  # Only kernels can use it.
    array = (_checked(allocator) or layout.namespace(data)).asarray(data, dtype)
    if array.dtype in (object,) or getattr(array.dtype, "kind", "") in ("S", "U"):
        raise TypeError(f"A field holds an array of numbers, not {type(data).__name__}.")
    return array


def _domain_of(given: Any, shape: tuple[int, ...], origin: Any) -> Domain:
    if not is_dimensions(given):
        if origin:
            raise ValueError("A domain has its own start. Pass `origin` only with dimensions.")
        return domains.domain(given)
    if len(shape) < len(given):
        raise ValueError(f"An array of shape {shape} has too few axes for {list(given)}.")
    own = Domain(dims=given, ranges=shape[: len(given)])
    for dim, offset in (origin or {}).items():
        own = own._replacing(dim, (dim, own[dim].unit_range - domains.integer(offset)))
    return own
