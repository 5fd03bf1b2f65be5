"""Sorts memory into buffers by its addresses, so that any view is known for what it is."""

import bisect
import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from treadle._arrays.memory import Memory, address_of, bounds, device_of
from treadle._trace.nodes import Buffer, Step, View, with_views

_BYTE = np.dtype(np.uint8)


def buffer_of(memory: Memory) -> Buffer:
    """Just what it spans."""
    start, end = bounds(memory)
    shape, dtype = memory.shape, memory.dtype
    if not memory.flags.c_contiguous:
        dtype = _BYTE if any(stride % dtype.itemsize for stride in memory.strides) else dtype
        shape = ((end - start) // dtype.itemsize,)
    return Buffer(shape, dtype, device_of(memory), start, memory)


def view_of(memory: Memory, buffer: Buffer | None = None) -> View:
    buffer = buffer or buffer_of(memory)
    offset = address_of(memory) - (buffer.address or 0)
    return View(buffer, offset, memory.shape, memory.strides, memory.dtype, memory)


class AddressMap:
    """Buffers that overlap are merged into a new one. Those that only touch stay apart."""

    def __init__(self) -> None:
        self._starts: list[int] = []
        self._ends: list[int] = []
        self._buffers: list[Buffer] = []
        self._merged: dict[Buffer, Buffer] = {}

    def __iter__(self) -> Iterator[Buffer]:
        return iter(self._buffers)

    def _met_by(self, start: int, end: int) -> slice:
        return slice(bisect.bisect_right(self._ends, start), bisect.bisect_left(self._starts, end))

    def meets(self, memory: Memory) -> bool:
        met = self._met_by(*bounds(memory))
        return memory.size > 0 and met.start < met.stop

    def add(self, memory: Memory) -> Buffer:
        """The buffer that holds it, for now."""
        start, end = bounds(memory)
        if start == end:
            return buffer_of(memory)
        met = self._met_by(start, end)
        if not (old := self._buffers[met]):
            buffer = buffer_of(memory)
        elif self._starts[met.start] <= start and end <= self._ends[met.start]:
            return old[0]
        else:
            start, end = min(start, self._starts[met.start]), max(end, self._ends[met.stop - 1])
            buffer = _union([*old, buffer_of(memory)], start, end)
            self._merged.update(dict.fromkeys(old, buffer))
        self._starts[met], self._ends[met], self._buffers[met] = [start], [end], [buffer]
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
        dtype = _BYTE
    return Buffer(((end - start) // dtype.itemsize,), dtype, parts[0].device, start, list(parts))
