"""Shapes and strides: checking the user's, and finding vectors and matrices among NumPy's axes."""

import itertools
import math
import operator
from typing import Any, Literal, get_args, get_origin

import numpy as np

from treadle._arrays.gpu_memory import GpuMemory
from treadle._arrays.memory import Memory, Shape
from treadle._types import type_name
from treadle._types.structs import holds_arrays

MAX_AXES = 4
MAX_EXTENT = 2**31 - 1


def integers(parameter: str, value: Any) -> Shape:
    """A tuple from an integer or a sequence of them."""
    if type(value) is int:
        return (value,)
    try:
        return tuple(map(operator.index, value if np.iterable(value) else (value,)))
    except TypeError:
        raise TypeError(
            f"`{parameter}` must be an integer or a sequence of integers, not {value!r}"
        ) from None


def check_extents(shape: Shape) -> None:
    if shape and not 0 <= min(shape) <= max(shape) <= MAX_EXTENT:
        raise ValueError(f"each extent of `shape` must be from 0 to 2**31 - 1, but it is {shape}")


def checked_shape(value: object) -> Shape:
    shape = integers("shape", value)
    if not 1 <= len(shape) <= MAX_AXES:
        raise ValueError(f"an array has 1 to {MAX_AXES} axes, but `shape` is {shape}")
    check_extents(shape)
    return shape


def packed_strides(shape: Shape, item_size: int) -> Shape:
    """The strides of row-major order without gaps."""
    strides = []
    for extent in reversed(shape):
        strides.append(item_size)
        item_size *= extent
    return tuple(reversed(strides))


def is_packed(shape: Shape, strides: Shape, item_size: int) -> bool:
    axes = zip(shape, strides, packed_strides(shape, item_size), strict=True)
    return all(extent == 1 or stride == packed for extent, stride, packed in axes)


def _step_of(dtype: Any) -> int:
    """Structs that hold arrays must not overlap, or one's numbers would be another's address."""
    return int(dtype._size_ if holds_arrays(dtype) else dtype._numpy_.alignment)


def memory_strides(value: object, shape: Shape, dtype: Any) -> Shape | None:
    """The user's `strides`, checked, and followed by those of an element's components."""
    if value is None:
        return None
    strides, size = integers("strides", value), _step_of(dtype)
    if len(strides) != len(shape) or any(stride % size for stride in strides):
        raise ValueError(
            f"`strides` must give a multiple of {size} bytes for each axis of the shape {shape}, "
            f"but it is {strides}"
        )
    return strides + packed_strides(dtype._shape_, size)


def outer_shape(shape: Shape, dtype: Any) -> Shape | None:
    """What precedes the axes of `dtype` at the end of `shape`, or None if they are not there."""
    split = len(shape) - len(dtype._shape_)
    return shape[:split] if split >= 0 and shape[split:] == dtype._shape_ else None


def checked_outer_shape(memory: Memory, dtype: Any) -> tuple[int, ...]:
    outer = outer_shape(memory.shape, dtype)
    if outer is None:
        raise ValueError(
            f"the last axes must be {dtype._shape_}, the components of {type_name(dtype)}, "
            f"but the shape is {memory.shape}"
        )
    return outer


def grouped_shape(shape: Shape, dtype: Any) -> Shape:
    """The shape of the array that numbers in `shape` make when grouped into `dtype` elements."""
    outer = outer_shape(shape, dtype)
    if outer is None and shape[-1:] == (1,):
        outer = outer_shape(shape[:-1], dtype)  # Column vectors.
    if outer is None and shape and shape[-1] % dtype._length_ == 0:
        count = shape[-1] // dtype._length_
        outer = shape[:-1] if count == 1 else (*shape[:-1], count)
    if outer is None:
        raise ValueError(
            f"data of shape {shape} does not divide into {type_name(dtype)} elements; "
            f"its last axes should be {dtype._shape_}"
        )
    return outer or (1,)


def reshaped(memory: Memory, shape: Shape) -> Memory | None:
    """A view with another shape, or None if only a copy could have it."""
    if isinstance(memory, GpuMemory):
        return memory.reshaped(shape)
    # Asked for a view that there cannot be, NumPy would first copy all the elements.
    if memory.flags.c_contiguous or _seams(memory) <= _splits(shape, memory.size):
        return memory.reshape(shape)
    return None


def _seams(memory: Memory) -> set[int]:
    """The numbers of elements after which the memory does not go on evenly."""
    seams, count, next_stride = set(), 1, None
    for extent, stride in zip(memory.shape[::-1], memory.strides[::-1], strict=True):
        if extent > 1:
            if next_stride not in (None, stride):
                seams.add(count)
            count, next_stride = count * extent, stride * extent
    return seams


def _splits(shape: Shape, size: int) -> set[int]:
    """The numbers of elements after which some axis of `shape` starts again."""
    rest = size // max(abs(math.prod(shape)), 1)
    extents = [rest if extent == -1 else extent for extent in reversed(shape)]
    return set(itertools.accumulate(extents, operator.mul))


def check_addressable(memory: Memory, dtype: Any) -> None:
    """Kernels load an element whole, so its components must be aligned and side by side."""
    if not memory.flags.aligned:
        raise ValueError(
            f"the data's address and strides must be multiples of {memory.dtype.alignment} bytes; "
            "pass a copy"
        )
    if holds_arrays(dtype) and not memory.flags.c_contiguous:
        memory_strides(memory.strides, memory.shape, dtype)
    if not dtype._shape_ or memory.flags.c_contiguous:
        return
    if not memory[(0,) * (memory.ndim - len(dtype._shape_))].flags.c_contiguous:
        raise ValueError(
            f"the components of each {type_name(dtype)} must be side by side in memory, but the "
            f"strides are {memory.strides}; pass a contiguous copy"
        )


def same_but_for_sign(a: np.dtype[Any], b: np.dtype[Any]) -> bool:
    """Whether two component types are equal, or the signed and unsigned forms of one integer."""
    return a == b or (a.kind + b.kind in ("iu", "ui") and a.str[::2] == b.str[::2])


def axis_count(ndim: Any) -> int | None:
    if get_origin(ndim) is Literal and len(get_args(ndim)) == 1:
        ndim = get_args(ndim)[0]
    if ndim is Any:
        return None
    if not hasattr(ndim, "__index__") or not 1 <= operator.index(ndim) <= MAX_AXES:
        raise ValueError(f"`ndim` must be from 1 to {MAX_AXES}, or Any, not {ndim!r}")
    return operator.index(ndim)
