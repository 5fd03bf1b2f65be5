"""Groups the threads that must take turns by their keys, the index that picks each one's cells.

A *pair* is a key and then a thread's first coordinate, as uint32. Once a stable sort has brought
equal keys together, each *run* of them goes to one GPU thread. A key of `bound` means none.
"""

from typing import Any

from treadle._frontend import builtin
from treadle._gpu.routines.machine import read, share_of, write
from treadle._types import int64, uint32


@builtin
def clear_keys(pairs: int64, count: int64, bound: int64) -> None:
    for index in range(*share_of(count)):
        write(pairs + 8 * index, bound)


@builtin
def note_tangle(tangled: int64) -> None:
    """Notes that a thread's key could not be found, so that all threads must take turns."""
    write(tangled, int64(1))


@builtin
def limit_keys(pairs: int64, count: int64, bound: int64, tangled: int64) -> None:
    """No array has room for a key past the bound, so such a thread reaches none of the cells."""
    for index in range(*share_of(count)):
        key = read(pairs + 8 * index, int64)
        key = key if key < bound else bound
        write(pairs + 8 * index, key if read(tangled, int64) == 0 else int64(0))


@builtin
def _key(pairs: int64, position: int64) -> int64:
    return int64(read(pairs + 8 * position, uint32))


@builtin
def end_of_run(pairs: int64, count: int64, bound: int64, position: int64) -> int64:
    """It is `position` itself unless a run starts there."""
    key, end = _key(pairs, position), position + 1
    if key != bound:
        if position > 0 and _key(pairs, position - 1) == key:
            end = position
        else:
            while end < count and _key(pairs, end) == key:
                end += 1
    return end


@builtin
def thread_at(pairs: int64, position: int64) -> Any:
    return int64(read(pairs + 8 * position + 4, uint32))
