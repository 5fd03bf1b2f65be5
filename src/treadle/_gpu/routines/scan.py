"""An exclusive prefix sum in place, of wrapping integers, in three steps.

Each block sums a tile, one block scans those sums, and then each block scans its tile.
"""

from typing import Any

from treadle._frontend import builtin
from treadle._gpu.routines.machine import (
    BLOCK,
    WARP,
    barrier,
    block_count,
    block_number,
    from_lane,
    lane,
    read,
    shared_words,
    thread_in_block,
    write,
)
from treadle._types import int32, int64

_ITEMS = 4
TILE = _ITEMS * BLOCK


@builtin
def _across_block(own: Any) -> Any:
    """The sum over the threads before this one, and over all of them."""
    running = own
    for distance in (1, 2, 4, 8, 16):
        earlier = from_lane(running, (lane() - distance) & WARP - 1)
        running += earlier if lane() >= distance else own.dtype(0)
    warp = thread_in_block() // WARP
    barrier()  # The words may still be in use from the tile before.
    if lane() == WARP - 1:
        write(shared_words() + 8 * int64(warp), running)
    barrier()
    before, total = running - own, own.dtype(0)
    for other in range(BLOCK // WARP):
        part = read(shared_words() + 8 * int64(other), own.dtype)
        before, total = before + (part if other < warp else own.dtype(0)), total + part
    return before, total


@builtin
def _scan_tile(table: int64, count: int64, tile: int64, start: Any, size: Any, stores: Any) -> Any:
    """Gives the tile's sum."""
    first, own = tile * TILE + int64(thread_in_block()) * _ITEMS, start.dtype(0)
    for k in range(int64(_ITEMS)):
        if first + k < count:
            own += read(table + (first + k) * size, start.dtype)
    before, total = _across_block(own)
    if stores:
        before += start
        for k in range(int64(_ITEMS)):
            if first + k < count:
                item = read(table + (first + k) * size, start.dtype)
                write(table + (first + k) * size, before)
                before += item
    return total


@builtin
def _tiles_of_block(count: int64) -> Any:
    return int64(block_number()), (count + (TILE - 1)) // TILE, int64(block_count())


@builtin
def sum_tiles(table: int64, count: int64, sums: int64, dtype: Any, size: Any) -> None:
    for tile in range(*_tiles_of_block(count)):
        total = _scan_tile(table, count, tile, dtype(0), size, False)
        if thread_in_block() == int32(0):
            write(sums + tile * size, total)


@builtin
def scan_in_one_block(table: int64, count: int64, dtype: Any, size: Any) -> None:
    start = dtype(0)
    for tile in range(*_tiles_of_block(count)):
        start += _scan_tile(table, count, tile, start, size, True)


@builtin
def scan_tiles(table: int64, count: int64, sums: int64, dtype: Any, size: Any) -> None:
    for tile in range(*_tiles_of_block(count)):
        _scan_tile(table, count, tile, read(sums + tile * size, dtype), size, True)
