"""Choosing a generic kernel's types from its arguments."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from treadle._arrays import array, indexedarray
from treadle._arrays.memory import borrow
from treadle._fields.field import Field
from treadle._kernel import Kernel
from treadle._pipeline import Parameter
from treadle._runtime.arguments import arguments_for, blame
from treadle._runtime.deferred import Deferred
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
    quaternion,
    scalar_from_numpy,
    transformation,
    type_name,
    type_of,
)
from treadle._types.conversion import COMPLAINTS, describe
from treadle._types.factories import scalar_vector_or_matrix

_COMPONENT_AXES = {Vector: 1, Matrix: 2, Quaternion: 1, Transformation: 1}


def specialised(kernel: Kernel, inputs: Any, outputs: Any) -> Kernel:
    if not kernel.is_generic:
        return kernel
    return specialised_for(kernel, arguments_for(kernel.key, kernel._parameters, inputs, outputs))


def specialised_for(kernel: Kernel, arguments: Sequence[Any]) -> Kernel:
    if not kernel.is_generic:
        return kernel
    deciding = [arguments[k] for k in kernel._generic_positions]
    classes = tuple([x._array_type_ if type(x) is array else type(x) for x in deciding])
    if (special := kernel._by_classes.get(classes)) is None:
        types = tuple(map(functools.partial(_type_for, kernel), kernel._parameters, arguments))
        special = kernel._specialisations.get(types) or kernel._specialised(types)
        if all(map(_is_typed_by_class, deciding)):
            kernel._by_classes[classes] = special
    return special


def _type_for(kernel: Kernel, parameter: Parameter, value: Any) -> Any:
    if isinstance(value, Field | Deferred):
        value = value.ndarray if isinstance(value, Field) else value._typical()
    try:
        return (
            inferred_type(parameter.type, value) if is_generic(parameter.type) else parameter.type
        )
    except COMPLAINTS as error:
        raise blame(kernel.key, error, parameter.name) from None


def _is_typed_by_class(value: object) -> bool:
    """The class of another library's array does not say what it holds."""
    known = None if isinstance(value, Field | Deferred | indexedarray) else type_of(value)
    return type(value) is array or (known is not None and not isinstance(known, ArrayType))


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
    return scalar_vector_or_matrix(shape, scalar)
