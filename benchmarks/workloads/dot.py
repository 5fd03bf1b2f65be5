"""Every thread adds to the same cell, whose address is known when compiling."""

import numpy as np

from benchmarks.answers import Tolerance
from benchmarks.language import prange, twin, wp
from benchmarks.workload import Launch, Problem, uniform, zeros


@wp.kernel
def dot(x: wp.array(dtype=float), y: wp.array(dtype=float), total: wp.array(dtype=float)):
    i = wp.tid()
    wp.atomic_add(total, 0, x[i] * y[i])


@twin
def dot_twin(x, y, total):
    partial = np.float32(0)
    for i in prange(len(x)):
        partial += x[i] * y[i]
    total[0] += partial


def reference(x, y, total):
    total[0] = (x * y).sum()


def problem(rng: np.random.Generator, n: int) -> Problem:
    return Problem(n, [uniform(rng, 0, 1, n), uniform(rng, 0, 1, n)], [zeros(1)])


WORKLOAD = Launch(
    name="dot",
    description="4M products into one cell",
    size=1 << 22,
    small_size=203,
    kernel=dot,
    twin=dot_twin,
    reference=reference,
    problem=problem,
    flops=lambda threads, _: 2 * threads,
    tolerance=Tolerance(error=2e-7, drift=1e-2),
)
