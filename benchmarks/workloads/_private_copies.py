"""What Numba twins use in place of atomics: each thread adds into its own copy of the target."""

import numpy as np

from benchmarks.language import get_num_threads, prange, twin, twin_helper

_PADDING = 32  # Floats between two copies, so that they never share a cache line.


@twin_helper
def share(count, thread, threads):
    """The items that one thread takes."""
    return range(count * np.int64(thread) // threads, count * (np.int64(thread) + 1) // threads)


def private_copies(target: np.ndarray) -> np.ndarray:
    """A flat row for each thread, which that thread has to zero."""
    return np.empty((get_num_threads(), target.size + _PADDING), np.float32)


@twin
def merge(copies, target):
    cells = target.reshape(-1)
    for thread in prange(len(copies)):
        part = share(len(cells), thread, len(copies))
        totals = cells[part.start : part.stop]
        for copy in range(len(copies)):
            values = copies[copy][part.start : part.stop]
            for i in range(len(totals)):
                totals[i] += values[i]
