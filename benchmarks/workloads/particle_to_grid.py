"""The transfer of the material point method: each particle adds to the 27 nodes around it."""

import itertools

import numpy as np

from benchmarks.answers import Tolerance
from benchmarks.language import prange, twin, twin_helper, wp
from benchmarks.workload import Launch, Problem, uniform, zeros
from benchmarks.workloads._private_copies import merge, private_copies, share


@wp.func
def spline_weights(t: float):
    return wp.vec3(
        0.5 * (1.5 - t) * (1.5 - t), 0.75 - (t - 1.0) * (t - 1.0), 0.5 * (t - 0.5) * (t - 0.5)
    )


@wp.kernel
def transfer(
    position: wp.array(dtype=wp.vec3),
    velocity: wp.array(dtype=wp.vec3),
    mass: wp.array(dtype=float),
    grid_mass: wp.array3d(dtype=float),
    grid_momentum: wp.array3d(dtype=wp.vec3),
):
    p = wp.tid()
    x = position[p]
    v = velocity[p]
    i = int(x[0] - 0.5)
    j = int(x[1] - 0.5)
    k = int(x[2] - 0.5)
    wx = spline_weights(x[0] - float(i))
    wy = spline_weights(x[1] - float(j))
    wz = spline_weights(x[2] - float(k))
    for a in range(3):
        for b in range(3):
            for c in range(3):
                m = wx[a] * wy[b] * wz[c] * mass[p]
                wp.atomic_add(grid_mass, i + a, j + b, k + c, m)
                wp.atomic_add(grid_momentum, i + a, j + b, k + c, m * v)


@twin_helper
def spline_weights_twin(t):
    half = np.float32(0.5)
    u, v, w = np.float32(1.5) - t, t - np.float32(1), t - half
    return half * u * u, np.float32(0.75) - v * v, half * w * w


@twin
def transfer_twin(position, velocity, mass, grid_mass, grid_momentum, masses, momenta):
    threads = len(masses)
    _, ny, nz = grid_mass.shape
    for thread in prange(threads):
        own_mass, own_momentum = masses[thread], momenta[thread]
        own_mass[:] = 0
        own_momentum[:] = 0
        for p in share(len(position), thread, threads):
            x, y, z = position[p, 0], position[p, 1], position[p, 2]
            vx, vy, vz = velocity[p, 0], velocity[p, 1], velocity[p, 2]
            half = np.float32(0.5)
            i, j, k = int(x - half), int(y - half), int(z - half)
            wx = spline_weights_twin(x - np.float32(i))
            wy = spline_weights_twin(y - np.float32(j))
            wz = spline_weights_twin(z - np.float32(k))
            particle_mass = mass[p]
            for a in range(3):
                for b in range(3):
                    for c in range(3):
                        m = wx[a] * wy[b] * wz[c] * particle_mass
                        # Unsigned, to spare four tests for a negative index.
                        node = np.uint32(((i + a) * ny + j + b) * nz + k + c)
                        own_mass[node] += m
                        own_momentum[3 * node] += m * vx
                        own_momentum[3 * node + 1] += m * vy
                        own_momentum[3 * node + 2] += m * vz
    merge(masses, grid_mass)
    merge(momenta, grid_momentum)


def reference(position, velocity, mass, grid_mass, grid_momentum):
    corner = (position - 0.5).astype(int)
    for offset in itertools.product(range(3), repeat=3):
        distance = np.abs(corner + offset - position)
        spline = np.where(distance < 0.5, 0.75 - distance**2, 0.5 * (1.5 - distance) ** 2)
        m = spline.prod(axis=1) * mass
        node = np.ravel_multi_index((corner + offset).T, grid_mass.shape)
        np.add.at(grid_mass.reshape(-1), node, m)
        for axis in range(3):
            np.add.at(grid_momentum.reshape(-1), 3 * node + axis, m * velocity[:, axis])


def problem(rng: np.random.Generator, n: int) -> Problem:
    """Particles in no order, eight to a cell, in the middle eighth of an n³ grid of unit cells."""
    count = n**3
    position = uniform(rng, n / 4, 3 * n / 4, count, 3)
    inputs = [position, uniform(rng, -1, 1, count, 3), uniform(rng, 0.5, 1.5, count)]
    return Problem(count, inputs, [zeros(n, n, n), zeros(n, n, n, 3)])


WORKLOAD = Launch(
    name="particle-to-grid",
    description="mass and momentum of 256k particles, into 64³ nodes",
    size=64,
    small_size=7,
    kernel=transfer,
    twin=transfer_twin,
    twin_scratch=private_copies,
    reference=reference,
    problem=problem,
    flops=lambda threads, _: (45 + 27 * 8) * threads,
    tolerance=Tolerance(drift=1e-5),
)
