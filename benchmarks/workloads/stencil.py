"""Seven neighbouring loads from a 3-D array, behind a test for the boundary."""

import numpy as np

from benchmarks.language import prange, twin, wp
from benchmarks.workload import Launch, Problem, uniform, zeros


@wp.kernel
def diffuse(u: wp.array3d(dtype=float), rate: float, out: wp.array3d(dtype=float)):
    i, j, k = wp.tid()
    nx = u.shape[0]
    ny = u.shape[1]
    nz = u.shape[2]
    if i == 0 or j == 0 or k == 0 or i == nx - 1 or j == ny - 1 or k == nz - 1:
        out[i, j, k] = u[i, j, k]
        return
    around = u[i - 1, j, k] + u[i + 1, j, k] + u[i, j - 1, k] + u[i, j + 1, k]
    around += u[i, j, k - 1] + u[i, j, k + 1]
    out[i, j, k] = u[i, j, k] + rate * (around - 6.0 * u[i, j, k])


@twin
def diffuse_twin(u, rate, out):
    nx, ny, nz = u.shape
    for plane in prange(nx):
        i = np.int64(plane)  # Numba would compare its unsigned index with `nx` in float64.
        for j in range(ny):
            for k in range(nz):
                if i == 0 or j == 0 or k == 0 or i == nx - 1 or j == ny - 1 or k == nz - 1:
                    out[i, j, k] = u[i, j, k]
                    continue
                around = u[i - 1, j, k] + u[i + 1, j, k] + u[i, j - 1, k] + u[i, j + 1, k]
                around += u[i, j, k - 1] + u[i, j, k + 1]
                out[i, j, k] = u[i, j, k] + rate * (around - np.float32(6) * u[i, j, k])


def reference(u, rate, out):
    around = sum(np.roll(u, shift, axis) for axis in range(3) for shift in (-1, 1))
    out[:] = u
    out[1:-1, 1:-1, 1:-1] += rate * (around - 6 * u)[1:-1, 1:-1, 1:-1]


def problem(rng: np.random.Generator, n: int) -> Problem:
    return Problem((n, n, n), [uniform(rng, 0, 1, n, n, n), np.float32(0.1)], [zeros(n, n, n)])


WORKLOAD = Launch(
    name="stencil",
    description="7-point diffusion on 160³ cells",
    size=160,
    small_size=11,
    kernel=diffuse,
    twin=diffuse_twin,
    reference=reference,
    problem=problem,
    flops=lambda _, answers: 9 * answers[0][1:-1, 1:-1, 1:-1].size,
)
