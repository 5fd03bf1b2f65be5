"""The table behind ids such as `HashGrid.id`, which kernels look up and check.

It never moves, so compiled code is linked against its address. Only touched pages take memory.
"""

import ctypes
import mmap

RECORD_SIZE = 256
RECORDS = 1 << 16
# The offsets of two uint64 values. The first record holds the clock, which counts builds, and each
# holds the clock's reading at its own last build.
CLOCK, BUILT_AT = RECORD_SIZE - 16, RECORD_SIZE - 8

memory = mmap.mmap(-1, RECORD_SIZE * RECORDS, flags=mmap.MAP_PRIVATE)


def address() -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(memory))


def offset_of(id: int) -> int:
    return id % RECORDS * RECORD_SIZE
