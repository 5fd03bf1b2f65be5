"""Sharing memory with other libraries, without copies."""

from typing import Any

from treadle._runtime.arrays import layout
from treadle._runtime.arrays.constructor import array
from treadle._runtime.arrays.contents import check_array
from treadle._runtime.arrays.memory import Memory, borrow
from treadle._types import ArrayType, concrete_type, scalar_from_numpy, type_name


def dtype_from_numpy(numpy_dtype: Any) -> Any:
    """The scalar type for a NumPy dtype."""
    return scalar_from_numpy(numpy_dtype)


def dtype_to_numpy(warp_dtype: Any) -> Any:
    """The NumPy type of a scalar type, or of a vector's or matrix's components."""
    return concrete_type(warp_dtype)._numpy_.type


def _outer_shape(memory: Memory, dtype: Any) -> tuple[int, ...]:
    outer = layout.outer_shape(memory.shape, dtype)
    if outer is None:
        raise ValueError(
            f"the last axes must be {dtype._shape_}, the components of {type_name(dtype)}, "
            f"but the shape is {memory.shape}"
        )
    return outer


def from_dlpack(source: Any, dtype: Any = None) -> array:
    """An array on the memory of `source`: another library's array, or a DLPack capsule.

    A vector or matrix `dtype` takes the last axes as its components. The array is read-only if
    the source is, as JAX arrays are.
    """
    memory = borrow(source)
    if memory is None:
        raise TypeError(
            f"`source` must be a DLPack capsule or an array that can export one, not "
            f"{type(source).__name__}; copy it with treadle.array()"
        )
    dtype = scalar_from_numpy(memory.dtype) if dtype is None else concrete_type(dtype)
    if not layout.same_but_for_sign(memory.dtype, dtype._numpy_):
        raise TypeError(
            f"`dtype` is {type_name(dtype)}, but `source` holds {memory.dtype}; "
            "convert it with treadle.array(source, dtype)"
        )
    shape = layout.checked_shape(_outer_shape(memory, dtype) or 1)
    memory = memory.view(dtype._numpy_).reshape(shape + dtype._shape_)
    layout.check_addressable(memory, dtype)
    return array._over(memory, dtype)


def to_dlpack(wp_array: array) -> Any:
    """A DLPack capsule for the array's memory, with components as last axes."""
    check_array("wp_array", wp_array)
    return wp_array.__dlpack__()


def as_argument(value: object, array_type: ArrayType) -> array:
    """`value` as an argument for a parameter of the concrete `array_type`, on the same memory.

    None becomes the absent array, whose descriptor is all zeros.
    """
    dtype, ndim = array_type.dtype, array_type.ndim
    assert ndim is not None
    if isinstance(value, array):
        if value._array_type_ is not array_type:
            remedy = (
                "change its axes with .reshape()"
                if value.dtype is dtype
                else "make it with that dtype, or reinterpret it with .view()"
            )
            raise TypeError(f"expected {array_type}, but got {value._array_type_}; {remedy}")
        return value
    if value is None:
        absent = array._allocate((0,) * ndim, dtype, zeroed=False)
        absent._descriptor = bytes(len(absent._descriptor))
        return absent
    memory = borrow(value)
    if memory is None:
        raise TypeError(
            f"expected {array_type}, but got {type(value).__name__}; "
            f"pass treadle.array(…, dtype={type_name(dtype)})"
        )
    if memory.dtype != dtype._numpy_:
        raise TypeError(
            f"expected {array_type}, but got an array of {memory.dtype}; "
            f"convert it to {dtype._numpy_}"
        )
    if len(_outer_shape(memory, dtype)) != ndim:
        raise TypeError(
            f"expected {array_type}, but got an array of shape {memory.shape}; "
            f"reshape it to rank {ndim + len(dtype._shape_)}"
        )
    layout.check_addressable(memory, dtype)
    return array._over(memory, dtype)
