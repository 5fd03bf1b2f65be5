"""Bound by memory bandwidth."""

import numpy as np

from benchmarks.language import prange, twin, wp
from benchmarks.workload import Launch, Problem, uniform, zeros


@wp.kernel
def saxpy(a: float, x: wp.array(dtype=float), y: wp.array(dtype=float), out: wp.array(dtype=float)):
    i = wp.tid()
    out[i] = a * x[i] + y[i]


@twin
def saxpy_twin(a, x, y, out):
    for i in prange(len(out)):
        out[i] = a * x[i] + y[i]


def reference(a, x, y, out):
    out[:] = a * x + y


def problem(rng: np.random.Generator, n: int) -> Problem:
    return Problem(n, [np.float32(2.5), uniform(rng, -1, 1, n), uniform(rng, -1, 1, n)], [zeros(n)])


WORKLOAD = Launch(
    name="saxpy",
    description="a x + y over 4M values",
    size=1 << 22,
    small_size=203,
    kernel=saxpy,
    twin=saxpy_twin,
    reference=reference,
    problem=problem,
    flops=lambda threads, _: 2 * threads,
)
