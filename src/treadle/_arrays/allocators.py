"""Who supplies the memory of a GPU's arrays: the device's pool, or the program's allocator."""

import functools
import operator
import weakref
from typing import Any

import numpy as np

from treadle import _native
from treadle._arrays.gpu_memory import GpuMemory
from treadle._devices.allocation import LEAST_ALIGNMENT, Allocator, MemoryKind
from treadle._devices.devices import DeviceLike, Gpu, get_cuda_devices, get_device
from treadle._scopes import Scope, Undo

__all__ = [
    "ScopedAllocator",
    "get_device_allocator",
    "set_cuda_allocator",
    "set_device_allocator",
]


def get_device_allocator(device: DeviceLike) -> Allocator:
    """The allocator that has been set for `device`, or else the usual one."""
    return get_device(device).get_allocator()


def _check(allocator: object) -> None:
    if allocator is not None and not isinstance(allocator, Allocator):
        raise TypeError(
            "an Allocator needs the methods `allocate(size_in_bytes)` and "
            f"`deallocate(ptr, size_in_bytes)`, unlike {allocator!r}"
        )


def set_device_allocator(device: DeviceLike, allocator: Allocator | None) -> None:
    """Have `allocator` supply a GPU's new arrays. None gives that back to the device's pool."""
    _check(allocator)
    if not (where := get_device(device)).is_cuda:
        raise RuntimeError(
            "custom allocators are only supported on CUDA devices; on the CPU, wrap your own "
            "memory with `wp.array(ptr=…)`"
        )
    where._custom_allocator = None if allocator is where.default_allocator else allocator


def set_cuda_allocator(allocator: Allocator | None) -> None:
    """`set_device_allocator` for every GPU."""
    _check(allocator)
    if not (gpus := get_cuda_devices()):
        raise RuntimeError("there are no CUDA devices to set an allocator for")
    for gpu in gpus:
        set_device_allocator(gpu, allocator)


class ScopedAllocator(Scope["ScopedAllocator"]):
    """Sets a GPU's allocator inside a `with` block."""

    def __init__(self, device: DeviceLike, allocator: Allocator | None) -> None:
        self.device, self.allocator = get_device(device), allocator

    def _undoing(self) -> Undo:
        outer = self.device._custom_allocator
        set_device_allocator(self.device, outer)  # It refuses the CPU.
        return functools.partial(set_device_allocator, self.device, outer)

    def _begin(self) -> "ScopedAllocator":
        set_device_allocator(self.device, self.allocator)
        return self


class _Lease:
    def __init__(self, allocator: Allocator, size: int) -> None:
        self.kind = MemoryKind(getattr(allocator, "memory_kind", MemoryKind.UNKNOWN))
        self.address = operator.index(allocator.allocate(size) or 0)
        if not self.address:
            raise MemoryError
        weakref.finalize(self, allocator.deallocate, self.address, size).atexit = False
        if self.address % LEAST_ALIGNMENT:
            raise RuntimeError(
                f"{allocator!r} gave the address {self.address:#x}; it must be a multiple of "
                f"{LEAST_ALIGNMENT}"
            )


def _allocate(gpu: Gpu, size: int) -> Any:
    if (allocator := gpu._custom_allocator) is None:
        gpu._quarantine.release()
        return gpu.stream._native.allocate(size)
    if not gpu.is_capturing:
        gpu._catch_up()
    return _Lease(allocator, size)


def gpu_bytes(gpu: Gpu, size: int) -> GpuMemory:
    """New memory, from whoever supplies this device's."""
    try:
        owner = _allocate(gpu, size) if size else None
    except MemoryError:
        if not gpu._quarantine.release(is_needed=True):
            raise
        owner = _allocate(gpu, size)
    block = GpuMemory(gpu, owner.address if owner else 0, (size,), np.dtype(np.uint8), None, owner)
    if isinstance(owner, _Lease):  # Its allocator does not know of our streams.
        weakref.finalize(block, gpu._give_back, owner).atexit = False
    return block


def kind_on_gpu(memory: GpuMemory) -> MemoryKind:
    owner = (memory if memory.base is None else memory.base).owner
    if isinstance(owner, _Lease):
        return owner.kind
    return MemoryKind.CUDA_MEMPOOL if isinstance(owner, _native.CudaMemory) else MemoryKind.UNKNOWN
