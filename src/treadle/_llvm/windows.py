"""Queues a group's sums for cells within a sink's window, as native/core/worker.h lays it out.

That is far cheaper than records, both to write and to add: offsets take 32 bits and need no
look-up, and an element's values lie together.
"""

from collections.abc import Sequence

from treadle._ir.scalars import F32, I32, I64, U32, Scalar
from treadle._llvm import abi, shuffles
from treadle._llvm.llvm import Writer
from treadle._llvm.shuffles import BLOCK

# Inactive lanes add nothing to cells of their own, so that none waits for another.
_IDLE_SPACING = 32


def can_queue(w: Writer, type: Scalar, width: int) -> bool:
    widest = abi.WIDEST_IN_WINDOW if type is F32 else int(type in (I32, U32))
    return w.lanes % BLOCK == 0 and width <= widest


class Window:
    def __init__(self, w: Writer, header: str) -> None:
        self._w, self._one, self._header = w, w.body.at(1), header

    def _field(self, type: Scalar, offset: int) -> str:
        # Volatile, so that each use loads it straight into the kind of register that it needs.
        return self._one.load(type, self._one.advance(self._header, offset), volatile=True)

    def is_open(self) -> str:
        return self._one.binary("icmp ne", I32, self._field(I32, abi.WINDOW_SIZE), "0")

    def offsets(self, in_array: str, mask: str | None) -> str:
        """From the window's start. Those of inactive lanes are inside it, if it is open."""
        w = self._w
        offsets = w.binary("sub", I32, in_array, w.splat(I32, self._field(I32, abi.WINDOW_START)))
        if mask is None:
            return offsets
        queued = self._one.cast("trunc", I64, self._field(I64, abi.QUEUED), I32)
        positions = w.binary("add", I32, w.splat(I32, queued), w.steps(I32, 1))
        idle = w.binary("mul", I32, positions, w.constant(I32, _IDLE_SPACING))
        return w.select(I32, mask, offsets, idle)

    def reaches(self, offsets: str) -> str:
        w = self._w
        size = w.splat(I32, self._field(I32, abi.WINDOW_SIZE))
        return self._one.negate(w.any(w.binary("icmp uge", I32, offsets, size)))

    def queue(self, type: Scalar, offsets: str, values: Sequence[str], mask: str | None) -> str:
        """Says whether the queue is now full."""
        w, one, nothing = self._w, self._one, self._w.constant(type, -0.0 if type is F32 else 0)
        queued = self._field(I64, abi.QUEUED)
        places, planes = (
            w.body.value(f"load ptr, ptr {one.advance(self._header, field)}")
            for field in (abi.QUEUE_OFFSETS, abi.QUEUE_VALUES)
        )
        terms = [w.select(type, mask, value, nothing) if mask else value for value in values]
        if len(terms) <= 2:
            start = one.element(planes, queued, len(terms) * type.size)
            w.body.at(len(terms) * w.lanes).store(type, w.interleave(type, terms), start)
        else:
            # Rows stay in the order that transposing leaves them in, which no sum can notice.
            order = [lane for first in range(BLOCK) for lane in range(first, w.lanes, BLOCK)]
            offsets = w.shuffle(I32, offsets, "poison", order)
            start = one.element(planes, queued, BLOCK * type.size)
            for first in range(0, len(terms), BLOCK):
                four = [*terms[first:], *[nothing] * BLOCK][:BLOCK]
                for k, rows in enumerate(shuffles.transposed(w, type, four)):
                    position = first * abi.QUEUE_LENGTH + k * w.lanes
                    w.store(type, rows, one.advance(start, position * type.size))
        w.store(I32, offsets, one.element(places, queued, I32.size))
        queued = one.binary("add", I64, queued, str(w.lanes))
        one.store(I64, queued, one.advance(self._header, abi.QUEUED))
        return one.binary("icmp eq", I64, queued, str(abi.QUEUE_LENGTH))
