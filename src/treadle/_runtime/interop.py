"""Arrays, types and devices to and from JAX and PyTorch, which are imported only on use."""

import sys
from typing import Any

import numpy as np

from treadle._runtime.arrays import array, from_dlpack, moves
from treadle._runtime.arrays.constructor import AnyArray
from treadle._runtime.arrays.contents import check_array
from treadle._runtime.devices import Device, DeviceLike, get_device, gpu_at
from treadle._runtime.streams import Stream, get_stream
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
    "stream_from_torch",
    "stream_to_torch",
    "to_jax",
    "to_torch",
]

_XLA_GPU_ALIGNMENT = 16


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
    if jax_device.platform == "cpu":
        return get_device("cpu")
    if "cuda" not in jax_device.client.platform_version.lower():
        raise RuntimeError(f"Treadle runs on the CPU and on CUDA, not on {jax_device}")
    return gpu_at(jax_device.local_hardware_id)


def device_to_jax(warp_device: DeviceLike) -> Any:
    """JAX's device for a GPU, or this process's first CPU device."""
    import jax

    if (device := get_device(warp_device)).is_cpu:
        return jax.local_devices(backend="cpu")[0]
    for candidate in jax.local_devices(backend="cuda"):
        if candidate.local_hardware_id == device.ordinal:
            return candidate
    raise RuntimeError(f"JAX does not use {device}; see its option `jax_cuda_visible_devices`")


def from_jax(jax_array: Any, dtype: Any = None) -> AnyArray:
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
    if warp_array.device.is_cuda:
        memory = warp_array._memory
        if memory.size and jax.dtypes.canonicalize_dtype(memory.dtype) == memory.dtype:
            return _to_jax_on_gpu(warp_array)
    data = warp_array.numpy()
    kept = jax.dtypes.canonicalize_dtype(data.dtype)
    if kept != data.dtype and kept.kind in "iu" and not np.array_equal(data.astype(kept), data):
        raise OverflowError(
            f"`warp_array` holds integers that do not fit in {kept}, to which JAX would narrow "
            'them; call jax.config.update("jax_enable_x64", True)'
        )
    result = jax.device_put(data, device_to_jax(warp_array.device), may_alias=True)
    return result.block_until_ready()


def _to_jax_on_gpu(source: array) -> Any:
    import jax.dlpack

    device_to_jax(source.device)
    if not source.is_contiguous or (source.ptr or 0) % _XLA_GPU_ALIGNMENT:
        source = array._over(moves.copied(source._memory), source.dtype)
    # A failed check must raise before JAX can compute with the result.
    gpu_at(source.device.ordinal)._synchronize("`to_jax`")
    return jax.dlpack.from_dlpack(source)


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
    if kind not in ("cpu", "cuda"):
        raise RuntimeError(f"Treadle runs on the CPU and on CUDA, not on {str(torch_device)!r}")
    return get_device(kind if kind == "cpu" else str(torch_device))


def device_to_torch(warp_device: DeviceLike) -> str:
    """PyTorch's name for a device."""
    return get_device(warp_device).alias


def stream_from_torch(stream_or_device: Any = None) -> Stream:
    """A PyTorch stream, or the current one of a PyTorch device, as a `Stream`."""
    import torch

    given = stream_or_device
    theirs = given if isinstance(given, torch.cuda.Stream) else torch.cuda.current_stream(given)
    return Stream(device_from_torch(theirs.device), cuda_stream=theirs.cuda_stream)


def stream_to_torch(stream_or_device: Stream | DeviceLike = None) -> Any:
    """A `Stream`, or a GPU's current one, as a PyTorch stream."""
    import torch

    given = stream_or_device
    ours = given if isinstance(given, Stream) else get_stream(given)
    theirs = torch.cuda.ExternalStream(ours.cuda_stream, device=device_to_torch(ours.device))
    theirs._treadle_stream = ours  # PyTorch does not own the handle.
    return theirs


def from_torch(
    t: Any,
    dtype: Any = None,
    requires_grad: bool | None = None,
    grad: Any = None,
    return_ctype: bool = False,
    retain_grad: bool = False,
) -> AnyArray:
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
    data = a.numpy() if a.device.is_cpu else a._memory
    if not data.flags.writeable or min(data.strides) < 0:
        raise ValueError(
            "`a` is read-only or reversed, which a tensor cannot be; pass treadle.clone(a)"
        )
    data = data.view(_torch_name(scalar_from_numpy(data.dtype)))
    is_host = a.device.is_cpu
    tensor = torch.from_dlpack(
        data if is_host else array._over(data, scalar_from_numpy(data.dtype))
    )
    if a.requires_grad if requires_grad is None else requires_grad:
        tensor.requires_grad = True
        if a.grad is not None:
            tensor.grad = to_torch(a.grad, False)
    return tensor


def from_ptr(
    ptr: int, length: int, dtype: Any = None, shape: Any = None, device: DeviceLike = None
) -> AnyArray:
    """An older spelling of `array(ptr=…)`, for `length` elements at an address you vouch for."""
    made = array(ptr=ptr, dtype=dtype, shape=length if shape is None else shape, device=device)
    if made.size > length:
        raise ValueError(f"`shape` is {shape}, which has more elements than `length`, {length}")
    return made
