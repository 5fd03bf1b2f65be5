"""The table behind ids such as `HashGrid.id`, which kernels look up and check.

It never moves, so compiled code is linked against its address. Only touched pages take memory.
"""

import ctypes
import mmap

RECORD_SIZE = 256
RECORDS = 1 << 16

memory = mmap.mmap(-1, RECORD_SIZE * RECORDS, flags=mmap.MAP_PRIVATE)


def address() -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(memory))


def offset_of(id: int) -> int:
    return id % RECORDS * RECORD_SIZE
