"""Makes vector, matrix, quaternion and transformation types, or the patterns for sets of them."""

import operator
from typing import Any

from treadle._types.composites import Matrix, Quaternion, Transformation, Vector, interned
from treadle._types.patterns import CompositePattern, is_wildcard
from treadle._types.scalars import FLOAT_TYPES, canonical_scalar


def _extent(parameter: str, extent: Any) -> int | None:
    if is_wildcard(extent):
        return None
    if not hasattr(extent, "__index__"):
        raise TypeError(f"`{parameter}` takes integers or `Any`, not {extent!r}")
    if (count := operator.index(extent)) < 0:
        raise ValueError(f"`{parameter}` cannot be negative, but got {count}")
    return count


def _type_or_pattern(family: type, shape: tuple[Any, ...], dtype: Any) -> Any:
    if is_wildcard(dtype):
        # In a pattern, zero is Warp's other spelling of `Any`.
        return CompositePattern(family, dtype, tuple(extent or None for extent in shape))
    scalar = canonical_scalar(dtype)
    if scalar is None:
        raise TypeError(f"`dtype` must be a scalar type such as float32, not {dtype!r}")
    if family in (Quaternion, Transformation) and scalar not in FLOAT_TYPES:
        raise TypeError(f"`dtype` must be a float type, not {scalar.__name__}")
    if None in shape:
        return CompositePattern(family, scalar, shape)
    return interned(family, shape, scalar)


def vector(length: Any, dtype: Any) -> Any:
    """The type of vectors of `length` components. `Any` for either gives a generic annotation."""
    return _type_or_pattern(Vector, (_extent("length", length),), dtype)


def matrix(shape: Any, dtype: Any) -> Any:
    """The type of matrices of `shape`, (rows, columns). `Any` gives a generic annotation."""
    if is_wildcard(shape):
        shape = (Any, Any)
    if not isinstance(shape, tuple | list) or len(shape) != 2:
        raise TypeError(f"`shape` must be a pair (rows, columns), not {shape!r}")
    return _type_or_pattern(Matrix, tuple(_extent("shape", extent) for extent in shape), dtype)


def scalar_vector_or_matrix(shape: tuple[int, ...], scalar: Any) -> Any:
    """The type whose components have `shape`."""
    if not shape:
        return scalar
    return vector(shape[0], scalar) if len(shape) == 1 else matrix(shape, scalar)


def quaternion(dtype: Any = Any) -> Any:
    """The type of quaternions of a float type. `Any` gives a generic annotation."""
    return _type_or_pattern(Quaternion, (4,), dtype)


def transformation(dtype: Any = Any) -> Any:
    """The type of rigid transformations of a float type. `Any` gives a generic annotation."""
    return _type_or_pattern(Transformation, (7,), dtype)
