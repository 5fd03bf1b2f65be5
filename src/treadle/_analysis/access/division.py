"""Which threads each device runs, and which cells it holds, when a launch is divided.

An axis is cut into equal *tiles*, one for each *block* of devices, and the last may be short or
empty. The owner of a cell runs every thread that writes to it. So a device also runs some of its
neighbours' threads, its *ghosts*, and keeps only what they write to its own cells. Each cell then
gets all its terms in one launch, and is rounded once, as on one device.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from treadle._analysis.access.pieces import Pieces, clipped, restricted, united
from treadle._analysis.access.reach import Following, Reach
from treadle._ir import ops


class Window(NamedTuple):
    """The part of one axis that each block of devices has: its tile, with a margin on either side.

    On a periodic axis a margin may reach past an end: coordinate -1 then means `extent - 1`. For
    each block, `needed` has the first coordinate that it needs, and one past the last. Those are at
    most `extent` apart, so no cell is in a window twice.
    """

    extent: int
    tile: int
    before: int
    after: int
    needed: tuple[tuple[int, int], ...]

    @property
    def size(self) -> int:
        return self.before + self.tile + self.after

    @property
    def wraps(self) -> bool:
        return any(first < 0 or stop > self.extent for first, stop in self.needed if first < stop)

    @property
    def blocks(self) -> range:
        return range(len(self.needed))

    def start(self, block: int) -> int:
        return block * self.tile - self.before

    def own(self, block: int) -> tuple[int, int]:
        return _own(self.extent, self.tile, block)

    def runs(self, block: int) -> Iterator[tuple[int, int, int]]:
        """Splits what a block needs into runs that do not wrap round the axis.

        Gives each run's first and last coordinate in the whole axis, and the offset that turns
        those into positions in the window.
        """
        first, stop = self.needed[block]
        for turn in (-self.extent, 0, self.extent):
            low, high = max(first - turn, 0), min(stop - turn, self.extent)
            if low < high:
                yield low, high - 1, turn - self.start(block)

    def place_of(self, block: int, coordinate: int) -> int:
        first = self.needed[block][0]
        return first + (coordinate - first) % self.extent - self.start(block)


class Division(NamedTuple):
    threads: dict[int, Window]  # By launch axis, for those that are divided.
    cells: list[dict[int, Window]]  # For each parameter, by its own axis.


def divided(reach: Reach, counts: Mapping[int, int]) -> Division:
    """`counts` has the number of blocks along some of the axes that can be divided."""
    threads = {axis: _threads(reach, axis, count) for axis, count in sorted(counts.items())}
    cells = [
        {
            k: _cells(x, shape[k], threads[x.axis])
            for k, x in array.following.items()
            if x.axis in counts
        }
        for array, shape in zip(reach.arrays, reach.sizes.shapes, strict=True)
    ]
    return Division(threads, cells)


def _own(extent: int, tile: int, block: int) -> tuple[int, int]:
    return min(block * tile, extent), min((block + 1) * tile, extent)


def _threads(reach: Reach, axis: int, count: int) -> Window:
    """The threads that each block runs: its own, and all that write to its cells."""
    writers: list[list[tuple[int, int]]] = [[] for _ in range(count)]
    wraps = False
    for array, shape in zip(reach.arrays, reach.sizes.shapes, strict=True):
        if array.is_written and (k := array.along(axis)) is not None:
            following, tile = array.following[k], -(-shape[k] // count)
            # A view is written through only if it escapes.
            idle = (ops.LOAD,) if array.escapes else (ops.LOAD, ops.VIEW)
            indices = {
                x for site, each in following.indices.items() if site.op not in idle for x in each
            }
            wraps |= following.wraps
            for block, found in enumerate(writers):
                first, stop = _own(shape[k], tile, block)
                found += [x.threads for piece in indices for x in clipped([piece], first, stop - 1)]
    return _covering(reach.sizes.extents[axis], writers, wraps)


def _cells(following: Following, extent: int, threads: Window) -> Window:
    """The cells that each block holds: its own, and all that its threads reach."""
    indices = {piece for each in following.indices.values() for piece in each}
    reached = [
        [
            x.values
            for piece in indices
            for first, last, _ in threads.runs(block)
            for x in restricted([piece], [(first, last)])
        ]
        for block in threads.blocks
    ]
    return _covering(extent, reached, following.wraps or threads.wraps)


def _covering(extent: int, wanted: Iterable[list[tuple[int, int]]], may_wrap: bool) -> Window:
    """The smallest window that covers each block's own tile, and the runs that it wants.

    For each block, `wanted` has the first and last coordinate of some runs.
    """
    runs_by_block = list(wanted)
    tile, needed = -(-extent // len(runs_by_block)), []
    before = after = 0
    for block, runs in enumerate(runs_by_block):
        low, high = first, stop = _own(extent, tile, block)
        for a, b in runs:
            turns = (0, -extent, extent) if may_wrap else (0,)
            turn = min(turns, key=lambda n: max(low - a - n, 0) + max(b + 1 + n - high, 0))
            first, stop = min(first, a + turn), max(stop, b + 1 + turn)
        first = max(first, high - extent)
        needed.append((first, stop := min(stop, first + extent)))
        if first < stop:
            before, after = max(before, block * tile - first), max(after, stop - (block + 1) * tile)
    return Window(extent, tile, before, after, tuple(needed))


def fixed_offset(index: Pieces, slope: int, threads: Window, cells: Window) -> int | None:
    """The `offset` for which an index is `slope * thread + offset`, counting within the windows.

    None unless it is the same for all threads on all devices. With such an offset, a periodic index
    needs no remainder.
    """
    offsets = set()
    for block in threads.blocks:
        for first, last, shift in threads.runs(block):
            for piece in restricted(united(index), [(first, last)]):
                low, high = piece.offsets(slope)
                if low != high:
                    return None
                for t in piece.threads:
                    offsets.add(cells.place_of(block, int(slope * t + low)) - slope * (t + shift))
        if len(offsets) > 1:
            return None
    return offsets.pop() if offsets else None
