"""What Numba twins use in place of atomics: each thread adds into its own copy of the target."""

import numpy as np

from benchmarks.language import prange, twin, twin_helper

_PADDING = 32  # Floats between two copies, so that they never share a cache line.


@twin_helper
def share(count, thread, threads):
    """The items that one thread takes."""
    return range(count * np.int64(thread) // threads, count * (np.int64(thread) + 1) // threads)


@twin_helper
def private_copies(threads, target):
    """A flat row for each thread, which that thread has to zero."""
    return np.empty((threads, target.size + _PADDING), np.float32)


@twin
def merge(copies, target):
    cells = target.reshape(-1)
    for thread in range(len(copies)):
        copy = copies[thread]
        for i in prange(len(cells)):
            cells[i] += copy[i]
