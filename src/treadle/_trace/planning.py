"""Places a trace's temporaries in one workspace. Those whose lives do not overlap share bytes."""

import bisect
from collections.abc import Collection, Sequence

from treadle._arrays.memory import ALIGNMENT
from treadle._trace.nodes import Allocate, Buffer, Step, blocks_of, buffers_in


def last_uses(steps: Sequence[Step]) -> list[list[Buffer]]:
    """For each step, those of this block's own temporaries that no later one uses."""
    last = {
        x.buffer: k for k, x in enumerate(steps) if type(x) is Allocate and x.buffer.address is None
    }
    ending: list[list[Buffer]] = [[] for _ in steps]
    for position, step in enumerate(steps if last else ()):
        last.update(dict.fromkeys(buffers_in(step) & last.keys(), position))
    for buffer, position in last.items():
        ending[position].append(buffer)
    return ending


def planned(steps: Sequence[Step], placed: Collection[Buffer]) -> tuple[dict[Buffer, int], int]:
    """The offset of each temporary that is not `placed` elsewhere, and the workspace's size."""
    heap, offsets = _Heap(), dict[Buffer, int]()

    def plan(block: Sequence[Step]) -> None:
        for step, ending in zip(block, last_uses(block), strict=True):
            if type(step) is Allocate and step.buffer.address is None:
                if step.buffer not in placed and step.buffer not in offsets:
                    offsets[step.buffer] = heap.take(_rounded(step.buffer))
            for inner in blocks_of(step):
                plan(inner)
            for buffer in ending:
                if buffer in offsets:
                    heap.give_back(offsets[buffer], _rounded(buffer))

    plan(steps)
    return offsets, heap.size


def _rounded(buffer: Buffer) -> int:
    return -(-buffer.size // ALIGNMENT) * ALIGNMENT


class _Heap:
    def __init__(self) -> None:
        self.size = 0
        self._gaps: list[tuple[int, int]] = []  # Starts and ends, in order. No two touch.

    def take(self, size: int) -> int:
        """The lowest gap that is large enough. The last one may grow."""
        for position, (start, end) in enumerate(self._gaps):
            if start + size <= end or end == self.size:
                self._gaps[position : position + 1] = (
                    [(start + size, end)] if start + size < end else []
                )
                break
        else:
            start = self.size
        self.size = max(self.size, start + size)
        return start

    def give_back(self, start: int, size: int) -> None:
        end = start + size
        first = last = bisect.bisect_left(self._gaps, (start,))
        if first and self._gaps[first - 1][1] == start:
            first, start = first - 1, self._gaps[first - 1][0]
        if last < len(self._gaps) and self._gaps[last][0] == end:
            last, end = last + 1, self._gaps[last][1]
        self._gaps[first:last] = [(start, end)]
