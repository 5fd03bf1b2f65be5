"""Turns counted amounts into the slots that they start at.

A *table* has the amounts, with those for one counter together and in thread order. It is laid out
that way as they are counted, or else they are brought into that order by a stable radix sort. After
a scan, a slot is its entry in the table plus its counter's *base*.
"""

from typing import Any

from treadle._frontend import builtin
from treadle._gpu.routines.cells import address_of
from treadle._gpu.routines.machine import (
    WARP,
    atomic,
    from_lane,
    lane,
    lanes_with_same,
    lowest_lane,
    ones_in,
    read,
    share_of,
    write,
)
from treadle._types import int32, int64, uint32

DIGIT_BITS = 8
DIGITS = 1 << DIGIT_BITS
RUN = 512  # The entries that one warp moves.


@builtin
def take(entry: int64, amount: Any) -> Any:
    old = read(entry, amount.dtype)
    write(entry, old + amount)
    return old


@builtin
def note_key(pairs: int64, index: int64, cell: int64) -> None:
    """A *pair* is a counter's position, then that of an entry of the table, as uint32."""
    if pairs != 0:
        write(pairs + 8 * index, uint32(cell))


@builtin
def _pair(pairs: int64, index: int64, shift: int64) -> Any:
    """A pair and its digit. At first, each stands at its entry's own position."""
    pair = read(pairs + 8 * index, int64) | (index << 32 if shift == 0 else 0)
    return pair, int32(pair >> shift) & DIGITS - 1


@builtin
def count_digits(pairs: int64, count: int64, runs: int64, counts: int64, shift: int64) -> None:
    for index in range(*share_of(count)):
        digit = int64(_pair(pairs, index, shift)[1])
        atomic("add", counts + 4 * (digit * runs + index // RUN), int32(1))


@builtin
def move_by_digit(
    pairs: int64, count: int64, runs: int64, starts: int64, shift: int64, moved: int64
) -> None:
    for thread in range(*share_of(runs * WARP)):
        run = thread // WARP
        for index in range(run * RUN + int64(lane()), (run + 1) * RUN, WARP):
            pair, digit = int64(0), int32(DIGITS)
            if index < count:
                pair, digit = _pair(pairs, index, shift)
            peers, start = lanes_with_same(digit), int32(0)
            if index < count and lane() == lowest_lane(peers):
                start = atomic("add", starts + 4 * (int64(digit) * runs + run), ones_in(peers))
            start = from_lane(start, lowest_lane(peers))
            if index < count:
                rank = ones_in(peers & (uint32(1) << uint32(lane())) - 1)
                write(moved + 8 * int64(start + rank), pair)


@builtin
def permute(
    pairs: int64, count: int64, table: int64, ordered: int64, back: Any, dtype: Any, size: Any
) -> None:
    for index in range(*share_of(count)):
        entry = table + int64(read(pairs + 8 * index + 4, uint32)) * size
        if back:
            write(entry, read(ordered + index * size, dtype))
        else:
            write(ordered + index * size, read(entry, dtype))


@builtin
def _first_entry(pairs: int64, count: int64, parts: int64, cell: int64) -> int64:
    if pairs == 0:
        return cell * parts
    low, high = int64(0), count
    while low < high:
        middle = (low + high) >> 1
        is_below = int64(read(pairs + 8 * middle, uint32)) < cell
        low, high = middle + 1 if is_below else low, high if is_below else middle
    return low


@builtin
def open_counters(
    scanned: int64,
    pairs: int64,
    count: int64,
    parts: int64,
    bases: int64,
    cells: int64,
    stretches: Any,
    dtype: Any,
    size: Any,
) -> None:
    """Finds each counter's base, and gives the counter its final value."""
    for cell in range(*share_of(cells)):
        start = read(scanned + _first_entry(pairs, count, parts, cell) * size, dtype)
        end = read(scanned + _first_entry(pairs, count, parts, cell + 1) * size, dtype)
        counter = address_of(cell, stretches, size)
        write(bases + cell * size, read(counter, dtype) - start)
        if end != start:
            take(counter, end - start)
