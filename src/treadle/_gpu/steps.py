"""A plan's steps and their scratch, with two common runs of steps: a scan and a sort.

A step with no blocks or no bytes is skipped, which is how a plan chooses as it is launched.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from treadle._gpu.routines import scan, slots
from treadle._gpu.routines.machine import BLOCK, WARP
from treadle._gpu.words import Word, Words
from treadle._types import int32

ALIGNMENT = 256
_MOST_BLOCKS = 2**31 - 1


class Clear(NamedTuple):
    start: Word
    size: Word


class Run(NamedTuple):
    """A step that launches a routine. With no routine, it launches `arguments[0]`.

    That is the user's kernel, or a slice of it.
    """

    routine: Any
    blocks: Word
    arguments: tuple[Any, ...]


def blocks_for(threads: Word, block: int = BLOCK) -> Word:
    return threads.divided_up(block).min(_MOST_BLOCKS)


class Steps:
    def __init__(self, words: Words) -> None:
        self._words, self.scratch_size = words, words.of(0)
        self._clears: list[Clear] = []
        self._rest: list[Clear | Run] = []

    def __iter__(self) -> Iterator[Clear | Run]:
        return iter([*self._clears, *self._rest])

    def reserve(self, size: Word, zeroed: bool = False) -> Word:
        start = self._words.scratch + self.scratch_size
        self.scratch_size += size.divided_up(ALIGNMENT) * ALIGNMENT
        if zeroed:
            self._clears.append(Clear(start, size))
        return start

    def run(self, routine: Any, blocks: Word, *arguments: Any) -> None:
        self._rest.append(Run(routine, blocks, arguments))

    def scan(self, table: Word, count: Word, dtype: Any) -> None:
        tiles, kind = count.divided_up(scan.TILE), (dtype, dtype._size_)
        sums = self.reserve(tiles * dtype._size_)
        # A table of one tile needs only the middle step.
        is_long = self._words.of(1).is_below(tiles)
        blocks = tiles.min(_MOST_BLOCKS) * is_long
        middle = is_long.choose(sums, table), is_long.choose(tiles, count)
        self.run(scan.sum_tiles, blocks, table, count, sums, *kind)
        self.run(scan.scan_in_one_block, tiles.min(1), *middle, *kind)
        self.run(scan.scan_tiles, blocks, table, count, sums, *kind)

    def sort(self, pairs: Word, count: Word, keys: Word) -> None:
        """Adds the steps of a radix sort, for keys below `keys`.

        The number of passes is even, so that the result ends up where the input was.
        """
        words, runs = self._words, count.divided_up(slots.RUN)
        source, target = pairs, self.reserve(count * 8)
        counts = self.reserve(runs * slots.DIGITS * 4)
        for shift in range(0, 32, slots.DIGIT_BITS):
            is_needed = words.of(1 << 16).is_below(keys) if shift >= 16 else 1
            length = runs * slots.DIGITS * is_needed
            arguments = source, count, runs, counts, words.of(shift)
            self._rest.append(Clear(counts, length * 4))
            self.run(slots.count_digits, blocks_for(count * is_needed), *arguments)
            self.scan(counts, length, int32)
            self.run(slots.move_by_digit, blocks_for(runs * WARP * is_needed), *arguments, target)
            source, target = target, source
