"""Where arrays lie in memory. A tape goes by addresses, so any view is known for what it is."""

import bisect
import sys

import numpy as np

from treadle._arrays.memory import Memory, address_of, byte_range
from treadle._arrays.storage import Storage

Range = tuple[int, int]

_OVERLAP_EFFORT = 1000


def range_of(value: Memory | Storage) -> Range:
    if isinstance(value, Storage):
        memory, address = value._memory, int.from_bytes(value._words[:8], sys.byteorder)
    else:
        memory, address = value, address_of(value)
    if memory.flags.c_contiguous:
        return address, address + memory.nbytes
    low, high = byte_range(memory.shape, memory.strides, memory.itemsize)
    return address + low, address + high


def may_overlap(a: Memory, b: Memory) -> bool:
    try:
        return bool(np.shares_memory(a, b, _OVERLAP_EFFORT))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def repeats_cells(memory: Memory) -> bool:
    """Whether two indices may name the same bytes."""
    if memory.flags.c_contiguous:
        return False
    axes = [(abs(s), n) for s, n in zip(memory.strides, memory.shape, strict=True) if n > 1]
    reach = memory.itemsize
    for stride, extent in sorted(axes):
        if stride < reach:
            return True
        reach += stride * (extent - 1)
    return False


class Ranges:
    """A set of addresses. Ranges that overlap are merged; those that only touch stay apart."""

    def __init__(self) -> None:
        self._starts: list[int] = []
        self._ends: list[int] = []

    def _met_by(self, start: int, end: int) -> slice:
        return slice(bisect.bisect_right(self._ends, start), bisect.bisect_left(self._starts, end))

    def add(self, start: int, end: int) -> None:
        if start < end:
            met = self._met_by(start, end)
            if met.start < met.stop:
                start, end = min(start, self._starts[met.start]), max(end, self._ends[met.stop - 1])
            self._starts[met], self._ends[met] = [start], [end]

    def meets(self, start: int, end: int) -> bool:
        met = self._met_by(start, end)
        return start < end and met.start < met.stop

    def around(self, start: int) -> Range:
        """The range that holds an address which has been added."""
        position = bisect.bisect_right(self._ends, start)
        return self._starts[position], self._ends[position]
