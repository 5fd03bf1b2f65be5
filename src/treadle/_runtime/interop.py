"""Arrays, types and devices to and from JAX and PyTorch, which are imported only on use."""

import sys
from typing import Any

import numpy as np

from treadle._runtime.arrays import array, from_dlpack
from treadle._runtime.arrays.contents import check_array
from treadle._runtime.devices import Device, DeviceLike, get_device
from treadle._types import SCALAR_TYPES, canonical_type, scalar_from_numpy, type_name

__all__ = [
    "device_from_jax",
    "device_from_torch",
    "device_to_jax",
    "device_to_torch",
    "dtype_from_jax",
    "dtype_from_torch",
    "dtype_to_jax",
    "dtype_to_torch",
    "from_jax",
    "from_ptr",
    "from_torch",
    "to_jax",
    "to_torch",
]


def _numpy_name(warp_dtype: Any) -> str:
    scalar = canonical_type(warp_dtype)
    if scalar not in SCALAR_TYPES:
        raise TypeError(
            f"`warp_dtype` must be a scalar type such as float32, not {type_name(warp_dtype)}"
        )
    return str(scalar._numpy_.name)


def _check_class(parameter: str, value: object, library: str, name: str) -> None:
    """If the library is not loaded, nothing is an instance of its class."""
    if not isinstance(value, getattr(sys.modules.get(library), name, ())):
        raise TypeError(f"`{parameter}` must be a {library}.{name}, not {type(value).__name__}")


def dtype_from_jax(jax_dtype: Any) -> Any:
    """The scalar type for a JAX dtype."""
    return scalar_from_numpy(jax_dtype)


def dtype_to_jax(warp_dtype: Any) -> Any:
    """The JAX dtype for a scalar type."""
    import jax.numpy

    return getattr(jax.numpy, _numpy_name(warp_dtype))


def device_from_jax(jax_device: Any) -> Device:
    """The device that has the memory of a JAX device."""
    _check_class("jax_device", jax_device, "jax", "Device")
    if jax_device.platform != "cpu":
        raise RuntimeError(f"Treadle runs on the CPU only, not on {jax_device}")
    return get_device("cpu")


def device_to_jax(warp_device: DeviceLike) -> Any:
    """This process's first JAX device of the same kind."""
    import jax

    return jax.local_devices(backend=get_device(warp_device).alias)[0]


def from_jax(jax_array: Any, dtype: Any = None) -> array:
    """An array on the memory of a JAX array. Writing to it changes that too; `clone` avoids it.

    A vector or matrix `dtype` takes the last axes as its components.
    """
    _check_class("jax_array", jax_array, "jax", "Array")
    return from_dlpack(jax_array, dtype)


def to_jax(warp_array: array) -> Any:
    """A JAX array of the elements, with components as last axes.

    It shares the memory if that is contiguous and aligned to 64 bytes, as a new array's is. JAX
    assumes that the memory does not change, so do not write to it while the result is in use.
    Without `jax_enable_x64`, 64-bit data is copied to 32 bits; integers must then fit.
    """
    import jax

    check_array("warp_array", warp_array)
    data = warp_array.numpy()
    kept = jax.dtypes.canonicalize_dtype(data.dtype)
    if kept != data.dtype and kept.kind in "iu" and not np.array_equal(data.astype(kept), data):
        raise OverflowError(
            f"`warp_array` holds integers that do not fit in {kept}, to which JAX would narrow "
            'them; call jax.config.update("jax_enable_x64", True)'
        )
    result = jax.device_put(data, device_to_jax(warp_array.device), may_alias=True)
    return result.block_until_ready()


def dtype_from_torch(torch_dtype: Any) -> Any:
    """The scalar type for a PyTorch dtype."""
    _check_class("torch_dtype", torch_dtype, "torch", "dtype")
    for scalar in SCALAR_TYPES:
        if str(torch_dtype) == f"torch.{scalar._numpy_.name}":
            return scalar
    raise TypeError(f"Treadle has no type for {torch_dtype}")


def _torch_name(warp_dtype: Any) -> str:
    """PyTorch can hardly compute on its wider unsigned types, so Warp gives signed ones."""
    name = _numpy_name(warp_dtype)
    return name if name == "uint8" else name.removeprefix("u")


def dtype_to_torch(warp_dtype: Any) -> Any:
    """The PyTorch dtype for a scalar type. It is signed for uint16, uint32 and uint64."""
    import torch

    return getattr(torch, _torch_name(warp_dtype))


def device_from_torch(torch_device: Any) -> Device:
    """The device for a PyTorch device or its name."""
    kind = str(torch_device).partition(":")[0]
    if kind != "cpu":
        raise RuntimeError(f"Treadle runs on the CPU only, not on {str(torch_device)!r}")
    return get_device(kind)


def device_to_torch(warp_device: DeviceLike) -> str:
    """PyTorch's name for a device."""
    return get_device(warp_device).alias


def from_torch(
    t: Any,
    dtype: Any = None,
    requires_grad: bool | None = None,
    grad: Any = None,
    return_ctype: bool = False,
    retain_grad: bool = False,
) -> array:
    """An array on the memory of a tensor. A vector or matrix `dtype` takes its last axes.

    If a gradient is required, by default when the tensor requires one, it is `grad`, or else
    shares `t.grad`, which is made if need be. `return_ctype` has no effect.
    """
    _check_class("t", t, "torch", "Tensor")
    made = from_dlpack(t.detach(), dtype)
    if grad is not None:
        made.grad = grad if isinstance(grad, array) else from_torch(grad, made.dtype, False)
    elif t.requires_grad if requires_grad is None else requires_grad:
        if t.grad is None:
            made.requires_grad = True
            t.grad = to_torch(made.grad).reshape(t.shape)
        else:
            made.grad = from_torch(t.grad, made.dtype, False)
    made._set_options(made.requires_grad, False, retain_grad)
    return made


def to_torch(a: array, requires_grad: bool | None = None) -> Any:
    """A tensor on the array's memory, with components as last axes and by default its gradient."""
    import torch

    check_array("a", a)
    data = a.numpy()
    if not data.flags.writeable or min(data.strides) < 0:
        raise ValueError(
            "`a` is read-only or reversed, which a tensor cannot be; pass treadle.clone(a)"
        )
    tensor = torch.from_dlpack(data.view(_torch_name(scalar_from_numpy(data.dtype))))
    if a.requires_grad if requires_grad is None else requires_grad:
        tensor.requires_grad = True
        if a.grad is not None:
            tensor.grad = to_torch(a.grad, False)
    return tensor


def from_ptr(
    ptr: int, length: int, dtype: Any = None, shape: Any = None, device: DeviceLike = None
) -> array:
    """An older spelling of `array(ptr=…)`, for `length` elements at an address you vouch for."""
    made = array(ptr=ptr, dtype=dtype, shape=length if shape is None else shape, device=device)
    if made.size > length:
        raise ValueError(f"`shape` is {shape}, which has more elements than `length`, {length}")
    return made
