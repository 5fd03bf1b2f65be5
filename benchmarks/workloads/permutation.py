"""The race checker's hard case: it must watch nearly all that the kernel does."""

import numpy as np

from benchmarks.language import prange, twin, wp
from benchmarks.workload import Launch, Problem, uniform, zeros


@wp.kernel
def permute(places: wp.array(dtype=int), x: wp.array(dtype=float), out: wp.array(dtype=float)):
    i = wp.tid()
    out[places[i]] = out[places[i]] * 0.5 + x[i]


@twin
def permute_twin(places, x, out):
    for i in prange(len(out)):
        out[places[i]] = out[places[i]] * np.float32(0.5) + x[i]


def reference(places, x, out):
    out[places] = out[places] * 0.5 + x


def problem(rng: np.random.Generator, n: int) -> Problem:
    return Problem(n, [rng.permutation(n).astype(np.int32), uniform(rng, -1, 1, n)], [zeros(n)])


WORKLOAD = Launch(
    name="permutation",
    description="update 1M values, in a random order",
    size=1 << 20,
    small_size=203,
    kernel=permute,
    twin=permute_twin,
    reference=reference,
    problem=problem,
    packages=("treadle", "warp", "numba"),
)
