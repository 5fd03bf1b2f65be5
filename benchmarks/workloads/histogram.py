"""Adds to random cells, from a target that every thread fights over to one that few do."""

from functools import partial

import numpy as np

from benchmarks.answers import Tolerance
from benchmarks.language import prange, twin, wp
from benchmarks.workload import Launch, Problem, uniform, zeros
from benchmarks.workloads._private_copies import merge, private_copies, share


@wp.kernel
def histogram(
    bins: wp.array(dtype=int), weights: wp.array(dtype=float), totals: wp.array(dtype=float)
):
    i = wp.tid()
    wp.atomic_add(totals, bins[i], weights[i])


@twin
def histogram_twin(bins, weights, totals, copies):
    threads = len(copies)
    for thread in prange(threads):
        own = copies[thread]
        own[:] = 0
        for i in share(len(bins), thread, threads):
            own[bins[i]] += weights[i]
    merge(copies, totals)


def reference(bins, weights, totals):
    totals[:] = np.bincount(bins, weights, len(totals))


def problem(rng: np.random.Generator, n: int, cells: int) -> Problem:
    cells = min(cells, n)
    bins = rng.integers(cells, size=n, dtype=np.int32)
    return Problem(n, [bins, uniform(rng, 0, 1, n)], [zeros(cells)])


WORKLOADS = [
    Launch(
        name=f"histogram-{label}",
        description=f"4M weights into {cells:,} {'cell' if cells == 1 else 'cells'}",
        size=1 << 22,
        small_size=2003,
        kernel=histogram,
        twin=histogram_twin,
        twin_scratch=private_copies,
        reference=reference,
        problem=partial(problem, cells=cells),
        flops=lambda threads, _: threads,
        tolerance=Tolerance(error=2e-7, drift=1e-3 if cells == 1 else 2e-5),
    )
    for label, cells in {"1": 1, "256": 256, "64k": 1 << 16, "4m": 1 << 22}.items()
]
