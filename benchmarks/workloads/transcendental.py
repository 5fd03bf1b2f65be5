"""Bound by the elementary functions."""

import numpy as np

from benchmarks.language import prange, twin, wp
from benchmarks.workload import Launch, Problem, uniform, zeros


@wp.kernel
def mix(x: wp.array(dtype=float), out: wp.array(dtype=float)):
    i = wp.tid()
    t = x[i]
    out[i] = wp.sin(t) * wp.exp(-0.1 * t * t) + wp.log(1.0 + t * t)


@twin
def mix_twin(x, out):
    for i in prange(len(out)):
        t = x[i]
        out[i] = np.sin(t) * np.exp(np.float32(-0.1) * t * t) + np.log(np.float32(1) + t * t)


def reference(x, out):
    out[:] = np.sin(x) * np.exp(-0.1 * x * x) + np.log(1 + x * x)


def problem(rng: np.random.Generator, n: int) -> Problem:
    return Problem(n, [uniform(rng, -10, 10, n)], [zeros(n)])


WORKLOAD = Launch(
    name="transcendental",
    description="sin, exp and log of 4M values",
    size=1 << 22,
    small_size=203,
    kernel=mix,
    twin=mix_twin,
    reference=reference,
    problem=problem,
    flops=lambda threads, _: (3 * 20 + 6) * threads,
)
