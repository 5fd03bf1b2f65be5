"""Kernels for periodic hash grids, and the nearest image by brute force."""

import itertools
from typing import Any

import numpy as np

import treadle as wp

SKEWED = np.array([[4.0, 0.0, 0.0], [1.5, 3.5, 0.0], [-1.0, 1.25, 4.5]])


@wp.kernel
def find_neighbours(grid: wp.uint64, x: wp.array[Any], radius: Any, met: wp.array2d[int]):
    i = wp.hash_grid_point_id(grid, wp.tid())
    for j in wp.hash_grid_query(grid, x[i], radius):
        if wp.length(wp.hash_grid_displacement(grid, x[i], x[j])) <= radius:
            met[i, j] += 1


@wp.kernel
def displacements(grid: wp.uint64, x: wp.array[Any], out: wp.array2d[Any]):
    i, j = wp.tid()
    out[i, j] = wp.hash_grid_displacement(grid, x[i], x[j])


@wp.kernel
def soft_energy(grid: wp.uint64, x: wp.array[Any], radius: Any, energy: wp.array[Any]):
    i, total = wp.tid(), type(radius)(0.0)
    for j in wp.hash_grid_query(grid, x[i], radius):
        offset = wp.hash_grid_displacement(grid, x[i], x[j])
        overlap = wp.max(radius * radius - wp.length_sq(offset), 0.0)
        total += overlap * overlap * overlap
    wp.atomic_add(energy, 0, total)


def nearest_images(x, box, periodic=(True, True, True), reach=2):
    """From each point to each other. It tries `reach` boxes each way from a first guess."""
    edges, x = np.float64(box)[np.array(periodic, bool)], np.float64(x)
    offsets = x[None] - x[:, None]
    if not len(edges):
        return offsets
    offsets -= np.rint(offsets @ np.linalg.pinv(edges)) @ edges
    shifts = np.array(list(itertools.product(range(-reach, reach + 1), repeat=len(edges)))) @ edges
    best = ((shifts**2).sum(1) + 2 * offsets @ shifts.T).argmin(-1)
    return offsets + shifts[best]


def reference_energy(x, box, radius, periodic=(True, True, True)):
    squares = (nearest_images(x, box, periodic) ** 2).sum(-1)
    return (np.maximum(radius**2 - squares, 0) ** 3).sum()
