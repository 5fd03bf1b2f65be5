"""Sorts memory into buffers by its addresses, so that any view is known for what it is."""

import bisect
import dataclasses
from collections.abc import Sequence

from treadle._arrays.memory import Memory, address_of, bounds, device_of
from treadle._trace.nodes import BYTE, Buffer, Step, View, with_views


def buffer_of(memory: Memory) -> Buffer:
    """Just what it spans."""
    start, end = bounds(memory)
    shape, dtype = memory.shape, memory.dtype
    if not memory.flags.c_contiguous:
        dtype = BYTE if any(stride % dtype.itemsize for stride in memory.strides) else dtype
        shape = ((end - start) // dtype.itemsize,)
    return Buffer(shape, dtype, device_of(memory), start, memory)


def view_of(memory: Memory, buffer: Buffer | None = None) -> View:
    buffer = buffer or buffer_of(memory)
    offset = address_of(memory) - (buffer.address or 0)
    return View(buffer, offset, memory.shape, memory.strides, memory.dtype, memory)


class Ranges:
    """A set of addresses. Ranges that overlap are merged; those that only touch stay apart."""

    def __init__(self) -> None:
        self.starts: list[int] = []
        self.ends: list[int] = []

    def met_by(self, start: int, end: int) -> slice:
        return slice(bisect.bisect_right(self.ends, start), bisect.bisect_left(self.starts, end))

    def meets(self, memory: Memory) -> bool:
        met = self.met_by(*bounds(memory))
        return met.start < met.stop and memory.size > 0

    def add(self, start: int, end: int) -> slice:
        """Gives the positions of the ranges that the new one has replaced."""
        if (met := self.met_by(start, end)).start < met.stop:
            start, end = min(start, self.starts[met.start]), max(end, self.ends[met.stop - 1])
        self.starts[met], self.ends[met] = [start], [end]
        return met


class AddressMap:
    """Buffers that overlap are merged into a new one."""

    def __init__(self) -> None:
        self.ranges = Ranges()
        self._buffers: list[Buffer] = []
        self._merged: dict[Buffer, Buffer] = {}

    def add(self, memory: Memory) -> Buffer:
        """The buffer that holds it, for now."""
        if not memory.size:
            return buffer_of(memory)
        met = self.ranges.add(*bounds(memory))
        old = self._buffers[met]
        start = self.ranges.starts[met.start]
        end = self.ranges.ends[met.start]
        if len(old) == 1 and old[0].size == end - start:
            return old[0]
        buffer = _union([*old, buffer_of(memory)], start, end) if old else buffer_of(memory)
        self._merged.update(dict.fromkeys(old, buffer))
        self._buffers[met] = [buffer]
        return buffer

    def settled(self, steps: Sequence[Step]) -> list[Step]:
        """The steps with their views in the buffers as they are now."""
        # Later merges first, so that one look-up is enough.
        for old, new in reversed(self._merged.items()):
            self._merged[old] = self._merged.get(new, new)
        done: dict[View, View] = {}

        def settle(view: View) -> View:
            if (new := self._merged.get(view.buffer)) is None:
                return view
            if view not in done:
                offset = view.offset + (view.buffer.address or 0) - (new.address or 0)
                done[view] = dataclasses.replace(view, buffer=new, offset=offset)
            return done[view]

        return with_views(steps, settle) if self._merged else list(steps)


def _union(parts: Sequence[Buffer], start: int, end: int) -> Buffer:
    dtype = parts[-1].dtype
    if any(x.dtype != dtype or ((x.address or 0) - start) % dtype.itemsize for x in parts):
        dtype = BYTE
    return Buffer(((end - start) // dtype.itemsize,), dtype, parts[0].device, start, list(parts))
