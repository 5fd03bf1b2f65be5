"""Fills and copies that involve a GPU. They are queued on its current stream."""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np

from treadle._arrays.gpu_memory import GpuMemory
from treadle._arrays.memory import Memory, address_of, allocate, device_of, is_pinned
from treadle._devices import recording, streams
from treadle._devices.devices import CPU, Device, Gpu


class Kernels(NamedTuple):
    """They take memory on one GPU, with any strides."""

    copy: Callable[[Any, Any], None]
    fill: Callable[[Any, Memory], None]
    add: Callable[[Any, Any], None]


# They are made in a layer above, which sets this.
kernels = cast(Kernels, None)


def _check_no_other_capture(gpu: Device) -> None:
    if recording.capture():
        raise RuntimeError(
            f"work on {gpu} cannot join a capture on the CPU or a `jax_callable`; pass the array "
            "as an argument, or capture on its device"
        )


def _dense_like(memory: Any, device: Device) -> Any:
    return allocate(memory.shape, memory.dtype, None, zeroed=False, device=device)


def fill(target: Any, values: Any) -> None:
    """Stores constants, which broadcast."""
    gpu = target.device
    _check_no_other_capture(gpu)
    if not target.size:
        return
    values = np.asarray(values, target.dtype)
    pattern = set(values.tobytes()) if values.size == 1 else ()
    if target.flags.c_contiguous and len(pattern) == 1:
        (byte,) = pattern
        gpu.stream._submit(lambda stream: stream.memset(target.address, byte, target.nbytes))
    elif values.size == 1 and values.dtype.kind != "V":
        kernels.fill(target, values)
    elif gpu.stream.is_capturing:
        with streams.at_once(gpu):
            constants = moved(values, gpu)
        copy(target, np.broadcast_to(constants, target.shape))
    else:
        values = values.copy() if is_pinned(values) else values
        copy(target, values if values.shape == target.shape else _spread(values, target))


def _spread(values: Memory, target: Any) -> Any:
    return np.broadcast_to(moved(values, target.device), target.shape)


def moved(source: Any, device: Device) -> Any:
    """A dense copy."""
    target = _dense_like(source, device)
    copy(target, source)
    return target


def fetched(source: Any, what: str) -> Memory:
    """A dense copy on the host, after all the work on its GPU."""
    source.device._synchronize(what)
    copied: Memory = moved(source, CPU)
    return copied


def copy(target: Any, source: Any) -> None:
    """They have one shape and dtype and may overlap, and at least one is on a GPU."""
    there, here = device_of(target), device_of(source)
    _check_no_other_capture(there if there.is_cuda else here)
    if not target.size:
        return
    if there is here and np.may_share_memory(target, source):
        source = moved(source, here)
    if target.flags.c_contiguous and source.flags.c_contiguous:
        _copy_dense(target, source)
    elif there is here:
        kernels.copy(target, source)
    elif not source.flags.c_contiguous:
        if here is CPU:
            target.device.stream._needs_host("a copy from a CPU array that is not contiguous")
        copy(target, np.ascontiguousarray(source) if here is CPU else moved(source, here))
    elif there is CPU:
        source.device.stream._needs_host("a copy to a CPU array that is not contiguous")
        target[...] = moved(source, CPU)
    else:
        copy(target, moved(source, there))


def _copy_dense(target: Any, source: Any) -> None:
    there, here, size = device_of(target), device_of(source), target.nbytes
    if isinstance(there, Gpu) and isinstance(here, Gpu) and there is not here:
        return _copy_between(target, source)
    queue = (target if isinstance(target, GpuMemory) else source).device.stream
    queue._submit(lambda stream: stream.copy(address_of(target), address_of(source), size))
    if there is CPU and not is_pinned(target) and not queue.is_capturing:
        queue._native.synchronize()


def _copy_between(target: GpuMemory, source: GpuMemory) -> None:
    """In order on both devices' streams, so that neither side can be used too soon."""
    there, here = target.device, source.device
    for gpu in there, here:
        gpu.stream._needs_host("a copy between two GPUs")
    there.stream.wait_stream(here.stream)
    there.stream._native.copy_between(
        target.address, there._native, source.address, here._native, target.nbytes
    )
    here.stream.wait_stream(there.stream)
