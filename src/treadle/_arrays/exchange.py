"""Sharing memory with other libraries, without copies."""

from typing import Any

from treadle._arrays import headers, layout, moves
from treadle._arrays.constructor import AnyArray, array
from treadle._arrays.contents import check_array
from treadle._arrays.memory import borrow, is_immutable_by_convention, made_writable
from treadle._devices.devices import DeviceLike
from treadle._types import ArrayType, concrete_type, scalar_from_numpy, type_name


def dtype_from_numpy(numpy_dtype: Any) -> Any:
    """The scalar type for a NumPy dtype."""
    return scalar_from_numpy(numpy_dtype)


def dtype_to_numpy(warp_dtype: Any) -> Any:
    """The NumPy type of a scalar type, or of a vector's or matrix's components."""
    return concrete_type(warp_dtype)._numpy_.type


def _bools_as_bytes(memory: Any, wanted: Any) -> bool:
    """Whether one side has bools, and the other bytes that are all 0 or 1."""
    if memory.dtype == bool:
        return wanted.char in "bB"
    if wanted.kind != "b" or memory.dtype.char not in "bB":
        return False
    return not (moves.on_host(memory, "checking that bytes are bools") >> 1).any()


def from_dlpack(source: Any, dtype: Any = None) -> AnyArray:
    """An array on the memory of `source`: another library's array, or a DLPack capsule.

    A vector or matrix `dtype` takes the last axes as its components. The array is read-only if
    the source is. One on a JAX array can be written, which changes that array behind JAX's back.
    """
    memory = borrow(source)
    if memory is None:
        raise TypeError(
            f"`source` must be a DLPack capsule or an array that can export one, not "
            f"{type(source).__name__}; copy it with treadle.array()"
        )
    if is_immutable_by_convention(source):
        memory = made_writable(memory)
    dtype = scalar_from_numpy(memory.dtype) if dtype is None else concrete_type(dtype)
    if not _bools_as_bytes(memory, dtype._numpy_) and not layout.same_but_for_sign(
        memory.dtype, dtype._numpy_
    ):
        raise TypeError(
            f"`dtype` is {type_name(dtype)}, but `source` holds {memory.dtype}; "
            "convert it with treadle.array(source, dtype)"
        )
    shape = layout.checked_shape(layout.checked_outer_shape(memory, dtype) or 1)
    memory = memory.view(dtype._numpy_).reshape(shape + dtype._shape_)
    layout.check_addressable(memory, dtype)
    headers.adopt(memory, dtype)
    return array._over(memory, dtype)


def to_dlpack(wp_array: array) -> Any:
    """A DLPack capsule for the array's memory, with components as last axes."""
    check_array("wp_array", wp_array)
    return wp_array.__dlpack__()


def from_ptr(
    ptr: int, length: int, dtype: Any = None, shape: Any = None, device: DeviceLike = None
) -> AnyArray:
    """An older spelling of `array(ptr=…)`, for `length` elements at an address you vouch for."""
    made = array(ptr=ptr, dtype=dtype, shape=length if shape is None else shape, device=device)
    if made.size > length:
        raise ValueError(f"`shape` is {shape}, which has more elements than `length`, {length}")
    return made


def as_argument(value: object, array_type: ArrayType) -> AnyArray:
    """`value` as an argument for a parameter of the concrete `array_type`, on the same memory.

    None becomes the absent array, whose descriptor is all zeros.
    """
    if value is None:
        absent = array._allocate((0,) * (array_type.ndim or 0), array_type.dtype, zeroed=False)
        absent._descriptor = bytes(len(absent._words))
        return absent
    return array._shared(value, array_type)
