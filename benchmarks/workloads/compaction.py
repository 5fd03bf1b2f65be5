"""Uses an atomic's result: threads take output slots from one counter, in thread order."""

import numpy as np

from benchmarks.answers import Tolerance
from benchmarks.language import get_num_threads, prange, twin, wp
from benchmarks.workload import Launch, Problem, uniform, zeros
from benchmarks.workloads._private_copies import share


@wp.kernel
def compact(
    x: wp.array(dtype=float),
    threshold: float,
    count: wp.array(dtype=int),
    kept: wp.array(dtype=float),
):
    i = wp.tid()
    if x[i] > threshold:
        slot = wp.atomic_add(count, 0, 1)
        kept[slot] = x[i]


@twin
def compact_twin(x, threshold, count, kept):
    """Counts each thread's share, and then writes it after those before it."""
    threads = get_num_threads()
    starts = np.empty(threads + 1, np.int64)
    for thread in prange(threads):
        found = 0
        for i in share(len(x), thread, threads):
            found += x[i] > threshold
        starts[thread + 1] = found
    starts[0] = count[0]
    for thread in range(threads):
        starts[thread + 1] += starts[thread]
    for thread in prange(threads):
        slot = starts[thread]
        for i in share(len(x), thread, threads):
            if x[i] > threshold:
                kept[slot] = x[i]
                slot += 1
    count[0] = starts[threads]


def reference(x, threshold, count, kept):
    count[0] = np.count_nonzero(x > threshold)
    kept[: count[0]] = x[x > threshold]


def problem(rng: np.random.Generator, n: int) -> Problem:
    outputs = [zeros(1, dtype=np.int32), zeros(n)]
    return Problem(n, [uniform(rng, 0, 1, n), np.float32(0.5)], outputs)


WORKLOAD = Launch(
    name="compaction",
    description="keep a random half of 4M values, in order",
    size=1 << 22,
    small_size=203,
    kernel=compact,
    twin=compact_twin,
    reference=reference,
    problem=problem,
    flops=lambda *_: 0,
    tolerance=Tolerance(error=0.0),
)
