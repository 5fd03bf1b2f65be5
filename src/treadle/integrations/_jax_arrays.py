"""Arrays, types and devices to and from JAX."""

from typing import Any

import numpy as np

from treadle._arrays import array, from_dlpack, moves
from treadle._arrays.constructor import AnyArray
from treadle._arrays.contents import check_array
from treadle._devices.devices import Device, DeviceLike, get_device, gpu_at
from treadle._types import scalar_from_numpy
from treadle.integrations._checks import check_class, numpy_name

_XLA_GPU_ALIGNMENT = 16


def dtype_from_jax(jax_dtype: Any) -> Any:
    """The scalar type for a JAX dtype."""
    return scalar_from_numpy(jax_dtype)


def dtype_to_jax(warp_dtype: Any) -> Any:
    """The JAX dtype for a scalar type."""
    import jax.numpy

    return getattr(jax.numpy, numpy_name(warp_dtype))


def device_from_jax(jax_device: Any) -> Device:
    """The device that has the memory of a JAX device."""
    check_class("jax_device", jax_device, "jax", "Device")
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
    check_class("jax_array", jax_array, "jax", "Array")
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
