"""Stores of which the last in thread order counts, as the tangents of a scatter need.

Each 32 bits of a cell have a word of scratch, whose upper half is one more than their writer.
"""

from typing import Any

from treadle._frontend import builtin
from treadle._gpu.routines.cells import address_of
from treadle._gpu.routines.machine import atomic, peek, read, share_of, write
from treadle._types import int64, uint32, uint64

MOST_THREADS = 2**32 - 1


@builtin
def offer(words: int64, thread: int64, bits: uint64, halves: Any) -> None:
    tag = uint64(thread + 1) << 32
    for half in range(halves):
        word, offered = words + 8 * int64(half), tag | uint64(uint32(bits >> uint64(32 * half)))
        seen = uint64(peek(word))
        while seen >> 32 <= tag >> 32 and seen != offered:
            found = atomic("cas", word, seen, offered)
            seen = offered if found == seen else found


@builtin
def put_back(words: int64, cells: int64, stretches: Any, dtype: Any, size: Any) -> None:
    for index in range(*share_of(cells)):
        word = words + index * (16 if size == 8 else 8)
        if read(word, int64) != 0:
            bits = uint64(read(word, uint32))
            if size == 8:
                bits |= uint64(read(word + 8, uint32)) << 32
            write(address_of(index, stretches, size), dtype(bits))
