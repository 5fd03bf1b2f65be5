"""What a hash grid's queries should give, worked out plainly, and kernels that ask them."""

import itertools
from typing import Any

import numpy as np

import treadle as wp

ROOM = 400


@wp.kernel
def list_neighbours(grid: wp.uint64, probes: wp.array[Any], radius: Any, found: wp.array2d[int]):
    i = wp.tid()
    n = int(0)
    for j in wp.hash_grid_query(grid, probes[i], radius):
        found[i, n] = j
        n += 1


@wp.kernel
def list_points(grid: wp.uint64, order: wp.array[int]):
    order[wp.tid()] = wp.hash_grid_point_id(grid, wp.tid())


def cloud(count, seed=0, spread=3.0, dtype=np.float32):
    return np.random.default_rng(seed).uniform(-spread, spread, (count, 3)).astype(dtype)


def built(points, shape=(8, 8, 8), width=1.0, groups=None):
    grid = wp.HashGrid(*shape, dtype=wp.dtype_from_numpy(points.dtype))
    grid.build(points, width, groups)
    return grid


def rows_from(kernel, count, *inputs):
    """The lists that a kernel writes to its last parameter, one for each thread."""
    found = np.full((count, ROOM), -1, np.int32)
    wp.launch(kernel, count, [*inputs, found])
    return [row[row >= 0].tolist() for row in found]


def neighbours(id, probes, radius):
    scalar = wp.dtype_from_numpy(probes.dtype)
    vectors = wp.array(probes, dtype=wp.types.vector(3, scalar))
    return rows_from(list_neighbours, len(probes), id, vectors, scalar(radius))


def sorted_points(id, count):
    order = np.zeros(count, np.int32)
    wp.launch(list_points, count, [id, order])
    return order.tolist()


def candidates(points, probes, radius, shape=(8, 8, 8), groups=None):
    """For cells of unit width: each probe's cells by z, y and x, and their points in order."""
    wide = np.promote_types(points.dtype, np.float32)
    cells = {}
    for j in range(len(points)) if groups is None else np.argsort(groups, kind="stable").tolist():
        cell = np.floor(points[j]).astype(np.int64) % shape
        cells.setdefault(tuple(cell.tolist()), []).append(j)
    radius = wide.type(points.dtype.type(radius))
    lists = []
    for probe in probes.astype(wide):
        low, high = (np.floor(probe + side).astype(np.int64).tolist() for side in (-radius, radius))
        spans = [
            [c % n for c in range(a, b + 1)[:n]] for a, b, n in zip(low, high, shape, strict=True)
        ]
        box = itertools.product(*spans[::-1])
        lists.append([j for cell in box for j in cells.get(cell[::-1], [])])
    return lists
