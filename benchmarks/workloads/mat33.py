"""Little arithmetic on elements of nine components, so loads and stores matter most."""

import numpy as np

from benchmarks.language import prange, twin, wp
from benchmarks.workload import Launch, Problem, uniform, zeros


@wp.kernel
def invert(
    matrices: wp.array(dtype=wp.mat33),
    inverses: wp.array(dtype=wp.mat33),
    determinants: wp.array(dtype=float),
):
    i = wp.tid()
    m = matrices[i]
    inverses[i] = wp.inverse(m)
    determinants[i] = wp.determinant(m)


@twin
def invert_twin(matrices, inverses, determinants):
    for n in prange(len(matrices)):
        a, b, c = matrices[n, 0, 0], matrices[n, 0, 1], matrices[n, 0, 2]
        d, e, f = matrices[n, 1, 0], matrices[n, 1, 1], matrices[n, 1, 2]
        g, h, i = matrices[n, 2, 0], matrices[n, 2, 1], matrices[n, 2, 2]
        determinant = a * (e * i - f * h) + b * (f * g - d * i) + c * (d * h - e * g)
        scale = np.float32(1) / determinant if determinant != np.float32(0) else np.float32(0)
        inverses[n, 0, 0] = (e * i - f * h) * scale
        inverses[n, 0, 1] = (c * h - b * i) * scale
        inverses[n, 0, 2] = (b * f - c * e) * scale
        inverses[n, 1, 0] = (f * g - d * i) * scale
        inverses[n, 1, 1] = (a * i - c * g) * scale
        inverses[n, 1, 2] = (c * d - a * f) * scale
        inverses[n, 2, 0] = (d * h - e * g) * scale
        inverses[n, 2, 1] = (b * g - a * h) * scale
        inverses[n, 2, 2] = (a * e - b * d) * scale
        determinants[n] = determinant


def reference(matrices, inverses, determinants):
    inverses[:] = np.linalg.inv(matrices)
    determinants[:] = np.linalg.det(matrices)


def problem(rng: np.random.Generator, n: int) -> Problem:
    well_conditioned = uniform(rng, -1, 1, n, 3, 3) + 4 * np.eye(3, dtype=np.float32)
    return Problem(n, [well_conditioned], [zeros(n, 3, 3), zeros(n)])


WORKLOAD = Launch(
    name="mat33",
    description="inverse and determinant of 1M matrices",
    size=1 << 20,
    small_size=203,
    kernel=invert,
    twin=invert_twin,
    reference=reference,
    problem=problem,
    flops=lambda threads, _: 42 * threads,
)
