"""A long inner loop of vector arithmetic, with a square root and a division."""

import numpy as np

from benchmarks.answers import Tolerance
from benchmarks.language import prange, twin, wp
from benchmarks.workload import Launch, Problem, uniform, zeros


@wp.kernel
def gravity(
    position: wp.array(dtype=wp.vec3),
    mass: wp.array(dtype=float),
    softening: float,
    acceleration: wp.array(dtype=wp.vec3),
):
    i = wp.tid()
    p = position[i]
    total = wp.vec3(0.0, 0.0, 0.0)
    for j in range(position.shape[0]):
        d = position[j] - p
        r2 = wp.dot(d, d) + softening
        total += d * (mass[j] / (r2 * wp.sqrt(r2)))
    acceleration[i] = total


@twin
def gravity_twin(position, mass, softening, acceleration):
    for i in prange(len(position)):
        x, y, z = position[i, 0], position[i, 1], position[i, 2]
        ax = ay = az = np.float32(0)
        for j in range(len(position)):
            dx, dy, dz = position[j, 0] - x, position[j, 1] - y, position[j, 2] - z
            r2 = dx * dx + dy * dy + dz * dz + softening
            scale = mass[j] / (r2 * np.sqrt(r2))
            ax += dx * scale
            ay += dy * scale
            az += dz * scale
        acceleration[i, 0], acceleration[i, 1], acceleration[i, 2] = ax, ay, az


def reference(position, mass, softening, acceleration):
    for i, p in enumerate(position):
        d = position - p
        r2 = np.einsum("jk,jk->j", d, d) + softening
        acceleration[i] = mass / (r2 * np.sqrt(r2)) @ d


def problem(rng: np.random.Generator, n: int) -> Problem:
    inputs = [uniform(rng, -1, 1, n, 3), uniform(rng, 0.5, 1.5, n), np.float32(0.01)]
    return Problem(n, inputs, [zeros(n, 3)])


WORKLOAD = Launch(
    name="nbody",
    description="all pairs of 4,096 bodies",
    size=4096,
    small_size=37,
    kernel=gravity,
    twin=gravity_twin,
    reference=reference,
    problem=problem,
    flops=lambda threads, _: 18 * threads**2,
    tolerance=Tolerance(error=1e-5),
)
