"""What an allocator is, and the one that each device starts with."""

import enum
import operator
from typing import Any, Protocol, runtime_checkable

import numpy as np

# The widest access that a kernel makes.
LEAST_ALIGNMENT = 16


class MemoryKind(enum.IntEnum):
    """Where an array's memory came from. It is unknown for another library's on a GPU."""

    UNKNOWN = 0
    HOST = 1
    PINNED = 2
    CUDA_DEVICE = 3
    CUDA_MEMPOOL = 4
    CUDA_MANAGED = 5


@runtime_checkable
class Allocator(Protocol):
    """Any object with these two methods. It may also have a `memory_kind`."""

    def allocate(self, size_in_bytes: int) -> int:
        """The address of that many bytes, aligned to 16."""

    def deallocate(self, ptr: int, size_in_bytes: int) -> None:
        """Called once the last view has gone, and the work that was queued by then is done."""


class BuiltInAllocator:
    """For an allocator that wraps the usual one. Arrays do not go through it."""

    def __init__(self, device: Any) -> None:
        self._device = device
        self._owners: dict[int, object] = {}
        self.memory_kind = MemoryKind.CUDA_MEMPOOL if device.is_cuda else MemoryKind.HOST

    def allocate(self, size_in_bytes: int) -> int:
        if operator.index(size_in_bytes) <= 0:
            raise ValueError(f"`size_in_bytes` must be positive, but it is {size_in_bytes}")
        owner: Any
        if self._device.is_cuda:
            address = (owner := self._device.stream._native.allocate(size_in_bytes)).address
        else:
            owner = np.empty(size_in_bytes + LEAST_ALIGNMENT, np.uint8)
            address = owner.ctypes.data + -owner.ctypes.data % LEAST_ALIGNMENT
        self._owners[address] = owner
        return int(address)

    def deallocate(self, ptr: int, size_in_bytes: int) -> None:
        if self._owners.pop(ptr, None) is None:
            raise ValueError(f"{ptr:#x} is not in use from this allocator")
