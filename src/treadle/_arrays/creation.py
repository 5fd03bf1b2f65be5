"""The functions that make new arrays."""

from typing import Any, cast

import numpy as np

from treadle._arrays import conversion
from treadle._arrays.constructor import AnyArray, array, fresh_memory
from treadle._arrays.contents import check_array
from treadle._arrays.indexed import indexedarray
from treadle._arrays.labelled import holds_our_array, labelled_like
from treadle._devices.devices import DeviceLike, get_device
from treadle._frontend.prelude import means_in_kernels
from treadle._library import arrays as in_kernels
from treadle._types import concrete_type, scalar_from_numpy, type_of
from treadle._types.factories import scalar_vector_or_matrix

_UNINITIALISED = object()


def _filled(
    shape: object,
    value: object,
    dtype: object,
    device: DeviceLike,
    requires_grad: bool,
    pinned: bool,
    retain_grad: bool,
    strides: object = None,
    n: object = None,
    ndim: object = None,
) -> AnyArray:
    device = get_device(device)
    if n is not None:
        if shape is not None:
            raise TypeError("`n` is an older name for `shape`; pass only one of them")
        shape = n
    dtype = concrete_type(dtype)
    element, zeroed = None, type(value) is int and value == 0
    if not zeroed and value is not _UNINITIALISED:
        element = conversion.one_element(value, dtype)
        zeroed = not any(element.tobytes())  # Bytes decide: fresh pages do not hold -0.0.
    memory = fresh_memory(0 if shape is None else shape, dtype, strides, zeroed, device, pinned)
    made = array._over(memory, dtype)
    if ndim not in (None, made.ndim):
        raise ValueError(f"`ndim` is {ndim!r}, but the shape is {made.shape}; leave `ndim` out")
    if element is not None and not zeroed:
        made._fill(element)
    made._set_options(requires_grad, pinned, retain_grad)
    return made


def _type_of_fill(value: object) -> Any:
    if (dtype := type_of(value)) is not None and not isinstance(value, array):
        return dtype
    numbers = conversion.components("value", value, None)
    if numbers.ndim > 2 or numbers.size == 0:
        raise ValueError(
            f"`value` must be a number, a vector or a matrix, but its shape is {numbers.shape}"
        )
    return scalar_vector_or_matrix(numbers.shape, scalar_from_numpy(numbers.dtype))


@means_in_kernels(in_kernels.zeros)
def empty(
    shape: Any = None,
    dtype: Any = float,
    device: DeviceLike = None,
    requires_grad: bool = False,
    pinned: bool = False,
    retain_grad: bool = False,
    *,
    strides: Any = None,
    n: int | None = None,
    ndim: int | None = None,
) -> AnyArray:
    """An array whose elements are not initialised."""
    return _filled(
        shape, _UNINITIALISED, dtype, device, requires_grad, pinned, retain_grad, strides, n, ndim
    )


@means_in_kernels(in_kernels.zeros)
def zeros(
    shape: Any = None,
    dtype: Any = float,
    device: DeviceLike = None,
    requires_grad: bool = False,
    pinned: bool = False,
    retain_grad: bool = False,
    *,
    strides: Any = None,
    n: int | None = None,
    ndim: int | None = None,
) -> AnyArray:
    """An array of zeros."""
    return _filled(shape, 0, dtype, device, requires_grad, pinned, retain_grad, strides, n, ndim)


def ones(
    shape: Any = None,
    dtype: Any = float,
    device: DeviceLike = None,
    requires_grad: bool = False,
    pinned: bool = False,
    retain_grad: bool = False,
    *,
    strides: Any = None,
    n: int | None = None,
    ndim: int | None = None,
) -> AnyArray:
    """An array with one in every component."""
    return _filled(shape, 1, dtype, device, requires_grad, pinned, retain_grad, strides, n, ndim)


def full(
    shape: Any = None,
    value: Any = 0,
    dtype: Any = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
    pinned: bool = False,
    retain_grad: bool = False,
    *,
    strides: Any = None,
    n: int | None = None,
    ndim: int | None = None,
) -> AnyArray:
    """An array of copies of `value`, by default of the type that `value` has in a kernel."""
    dtype = _type_of_fill(value) if dtype is None else dtype
    return _filled(
        shape, value, dtype, device, requires_grad, pinned, retain_grad, strides, n, ndim
    )


def full_like(
    src: array | indexedarray,
    value: Any,
    device: DeviceLike = None,
    requires_grad: bool | None = None,
    pinned: bool | None = None,
    retain_grad: bool = False,
) -> AnyArray:
    """An array of copies of `value` with the shape, dtype and, by default, options of `src`."""
    if holds_our_array(field := cast(Any, src)):
        like = full_like(field.ndarray, value, device, requires_grad, pinned, retain_grad)
        return cast(AnyArray, labelled_like(field, like))
    if not isinstance(src, indexedarray):
        check_array("src", src)
        requires_grad = src.requires_grad if requires_grad is None else requires_grad
    pinned = src.pinned if pinned is None else pinned
    device = src.device if device is None else device
    return _filled(src.shape, value, src.dtype, device, bool(requires_grad), pinned, retain_grad)


def empty_like(
    src: array | indexedarray,
    device: DeviceLike = None,
    requires_grad: bool | None = None,
    pinned: bool | None = None,
    retain_grad: bool = False,
) -> AnyArray:
    """An array like `src`, whose elements are not initialised."""
    return full_like(src, _UNINITIALISED, device, requires_grad, pinned, retain_grad)


def zeros_like(
    src: array | indexedarray,
    device: DeviceLike = None,
    requires_grad: bool | None = None,
    pinned: bool | None = None,
    retain_grad: bool = False,
) -> AnyArray:
    """An array like `src` that holds zeros."""
    return full_like(src, 0, device, requires_grad, pinned, retain_grad)


def ones_like(
    src: array | indexedarray,
    device: DeviceLike = None,
    requires_grad: bool | None = None,
    pinned: bool | None = None,
    retain_grad: bool = False,
) -> AnyArray:
    """An array like `src`, with one in every component."""
    return full_like(src, 1, device, requires_grad, pinned, retain_grad)


def clone(
    src: array | indexedarray,
    device: DeviceLike = None,
    requires_grad: bool | None = None,
    pinned: bool | None = None,
    retain_grad: bool = False,
) -> AnyArray:
    """A contiguous, writable copy of `src` and of its gradient.

    On a tape the copy's gradient starts as zero, and flows back unless `requires_grad` is False.
    """
    if holds_our_array(field := cast(Any, src)):
        like = clone(field.ndarray, device, requires_grad, pinned, retain_grad)
        return cast(AnyArray, labelled_like(field, like))
    if isinstance(src, indexedarray):
        return clone(src.contiguous(), device, requires_grad, pinned, retain_grad)
    check_array("src", src)
    pinned = src.pinned if pinned is None else pinned
    made = src._clone(requires_grad, None if device is None else get_device(device), pinned)
    made._set_options(made.requires_grad, pinned, retain_grad)
    return made


def from_numpy(
    arr: np.ndarray[Any, Any],
    dtype: Any = None,
    shape: Any = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
    retain_grad: bool = False,
) -> AnyArray:
    """A copy of `arr`. Without a `dtype`, two axes make vectors and three make matrices."""
    if not isinstance(arr, np.ndarray):
        raise TypeError(f"`arr` must be a NumPy array, not {type(arr).__name__}; use array()")
    if dtype is None and arr.ndim in (2, 3) and 0 not in arr.shape[1:]:
        dtype = scalar_vector_or_matrix(
            arr.shape[1:], scalar_from_numpy(arr.dtype.newbyteorder("="))
        )
    return array(
        arr, dtype, shape, device=device, requires_grad=requires_grad, retain_grad=retain_grad
    )
