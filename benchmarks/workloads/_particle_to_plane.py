"""The material point method's transfer in two dimensions: each particle adds to nine nodes."""

import itertools

import numpy as np

from benchmarks.language import wp
from benchmarks.workloads.particle_to_grid import spline_weights


@wp.kernel
def transfer(
    position: wp.array(dtype=wp.vec2),
    velocity: wp.array(dtype=wp.vec2),
    mass: wp.array(dtype=float),
    grid_mass: wp.array2d(dtype=float),
    grid_momentum: wp.array2d(dtype=wp.vec2),
):
    p = wp.tid()
    x = position[p]
    v = velocity[p]
    i = int(x[0] - 0.5)
    j = int(x[1] - 0.5)
    wx = spline_weights(x[0] - float(i))
    wy = spline_weights(x[1] - float(j))
    for a in range(3):
        for b in range(3):
            m = wx[a] * wy[b] * mass[p]
            wp.atomic_add(grid_mass, i + a, j + b, m)
            wp.atomic_add(grid_momentum, i + a, j + b, m * v)


def reference(position, velocity, mass, grid_mass, grid_momentum):
    """For any number of dimensions."""
    dimensions = grid_mass.ndim
    corner = (position - 0.5).astype(int)
    t = (position - corner).T
    splines = [0.5 * (1.5 - t) ** 2, 0.75 - (t - 1) ** 2, 0.5 * (t - 0.5) ** 2]
    first = np.ravel_multi_index(corner.T, grid_mass.shape)
    for offset in itertools.product(range(3), repeat=dimensions):
        m = mass * np.prod([splines[k][axis] for axis, k in enumerate(offset)], axis=0)
        node = first + np.ravel_multi_index(offset, grid_mass.shape)
        grid_mass += np.bincount(node, m, grid_mass.size).reshape(grid_mass.shape)
        for axis in range(dimensions):
            momentum = np.bincount(node, m * velocity[:, axis], grid_mass.size)
            grid_momentum[..., axis] += momentum.reshape(grid_mass.shape)
