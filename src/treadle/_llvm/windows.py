"""Queues a group's sums for cells within a sink's window, as native/core/worker.h lays it out.

A *window* is a run of accumulators that the runtime keeps for part of one array. Its queue is far
cheaper than records, both to write and to add: offsets take 32 bits and need no look-up, and an
element's values lie together.
"""

from collections.abc import Sequence

from treadle._ir.scalars import F32, I32, I64, U32, Scalar
from treadle._llvm import abi, shuffles
from treadle._llvm.llvm import Writer
from treadle._llvm.shuffles import BLOCK

# Inactive lanes add nothing to cells of their own, so that none waits for another.
_IDLE_SPACING = 16


def can_queue(w: Writer, type: Scalar, width: int) -> bool:
    widest = abi.WIDEST_IN_WINDOW if type is F32 else int(type in (I32, U32))
    return w.lanes % BLOCK == 0 and width <= widest


class SinkWindow:
    def __init__(self, w: Writer, header: str) -> None:
        self._w, self._one, self._header = w, w.body.at(1), header

    def _field(self, type: Scalar, offset: int) -> str:
        # Volatile, so that each use loads it straight into the kind of register that it needs.
        return self._one.load(type, self._one.advance(self._header, offset), volatile=True)

    def patience(self) -> str:
        """How many records may miss the window before the sink is drained, as an i64."""
        return self._one.cast("zext", I32, self._field(I32, abi.PATIENCE), I64)

    def offsets(self, in_array: str, mask: str | None) -> str:
        """From the window's start. Those of inactive lanes are inside it, if it is open."""
        w = self._w
        offsets = w.binary("sub", I32, in_array, w.splat(I32, self._field(I32, abi.WINDOW_START)))
        if mask is None:
            return offsets
        queued = w.splat(I32, self._field(I32, abi.QUEUED))
        positions = w.binary("add", I32, queued, w.steps(I32, 1))
        idle = w.binary("mul", I32, positions, w.constant(I32, _IDLE_SPACING))
        return w.select(I32, mask, offsets, idle)

    def reaches(self, offsets: str) -> str:
        w = self._w
        size = w.splat(I32, self._field(I32, abi.WINDOW_SIZE))
        return self._one.negate(w.any(w.binary("icmp uge", I32, offsets, size)))

    def queue(self, type: Scalar, offsets: str, values: Sequence[str], mask: str | None) -> str:
        """Says whether the queue is now full."""
        w, one, nothing = self._w, self._one, self._w.constant(type, -0.0 if type is F32 else 0)
        queued = one.cast("zext", I32, self._field(I32, abi.QUEUED), I64)
        places, planes = (
            w.body.value(f"load ptr, ptr {one.advance(self._header, field)}")
            for field in (abi.QUEUE_OFFSETS, abi.QUEUE_VALUES)
        )
        terms = [w.select(type, mask, value, nothing) if mask else value for value in values]
        if len(terms) % BLOCK == BLOCK - 1:
            terms.append(nothing)
        order = list(range(w.lanes))
        if len(terms) >= BLOCK:
            # Rows stay in the order that transposing leaves them in, which no sum can notice.
            order.sort(key=lambda lane: lane % BLOCK)
        offsets = w.shuffle(I32, offsets, "poison", order)
        for first in range(0, len(terms), BLOCK):
            some = terms[first : first + BLOCK]
            plane = one.advance(planes, first // BLOCK * abi.PLANE_PITCH * type.size)
            start = one.element(plane, queued, len(some) * type.size)
            if len(some) == BLOCK:
                for k, rows in enumerate(shuffles.transposed(w, type, some)):
                    w.store(type, rows, one.advance(start, k * w.lanes * type.size))
            else:
                rows = w.interleave(type, [w.shuffle(type, x, "poison", order) for x in some])
                w.body.at(len(some) * w.lanes).store(type, rows, start)
        w.store(I32, offsets, one.element(places, queued, I32.size))
        queued = one.binary("add", I64, queued, str(w.lanes))
        one.store(I32, one.cast("trunc", I64, queued, I32), one.advance(self._header, abi.QUEUED))
        return one.binary("icmp eq", I64, queued, str(abi.queue_length(len(values))))
