"""Choosing a generic kernel's types from its arguments."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from treadle._arrays.memory import borrow
from treadle._kernel import Kernel
from treadle._runtime.arguments import blame
from treadle._types import (
    ArrayType,
    Composite,
    CompositePattern,
    Float,
    Matrix,
    Quaternion,
    Transformation,
    Vector,
    is_generic,
    matrix,
    quaternion,
    scalar_from_numpy,
    transformation,
    type_name,
    type_of,
    vector,
)
from treadle._types.conversion import COMPLAINTS, describe

_COMPONENT_AXES = {Vector: 1, Matrix: 2, Quaternion: 1, Transformation: 1}


def specialised_for(kernel: Kernel, arguments: Sequence[Any]) -> Kernel:
    types = []
    for (name, pattern), value in zip(kernel._parameters, arguments, strict=True):
        try:
            types.append(inferred_type(pattern, value) if is_generic(pattern) else pattern)
        except COMPLAINTS as error:
            raise blame(kernel.key, error, name) from None
    return kernel._specialisations.get(tuple(types)) or kernel._specialised(tuple(types))


def inferred_type(pattern: Any, value: object) -> Any:
    """For a Python float it is `float`, which leaves the precision to the kernel."""
    if type(value) is float or (pattern is Float and type(value) is int):
        return float
    if (known := type_of(value)) is not None:
        return known
    if (memory := borrow(value)) is not None:
        return type_of_numbers(pattern, memory.shape, memory.dtype)
    raise TypeError(
        f"{describe(value)} does not say which type to use for {type_name(pattern)}; pass an "
        "array or a typed value such as vec3(…), or choose the types with overload()"
    )


def type_of_numbers(pattern: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
    """The type that another library's array has for a generic parameter.

    Axes beyond those that the pattern gives the array are the components of vectors or matrices.
    """
    if not isinstance(pattern, ArrayType):
        if shape and _family(pattern) is None:
            return ArrayType(scalar_from_numpy(dtype), len(shape))
        return _element(pattern, shape, dtype)
    ndim = pattern.ndim or max(len(shape) - _COMPONENT_AXES.get(_family(pattern.dtype), 0), 1)
    return ArrayType(_element(pattern.dtype, shape[ndim:], dtype), ndim)


def _family(pattern: Any) -> Any:
    if isinstance(pattern, CompositePattern):
        return pattern.family
    is_composite = isinstance(pattern, type) and issubclass(pattern, Composite)
    return pattern._family_ if is_composite else None


def _element(pattern: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
    if not is_generic(pattern):
        return pattern
    scalar, family = scalar_from_numpy(dtype), _family(pattern)
    if family in (Quaternion, Transformation):
        return quaternion(scalar) if family is Quaternion else transformation(scalar)
    if len(shape) > 2 or 0 in shape:
        raise TypeError(f"no element type has components of shape {shape}; reshape the array")
    if not shape:
        return scalar
    return vector(shape[0], scalar) if len(shape) == 1 else matrix(shape, scalar)
