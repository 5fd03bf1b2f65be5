"""Sums over a point's candidates in a hash grid."""

import treadle as wp

Floats, Points = wp.array[float], wp.array[wp.vec3]


@wp.func
def around(grid: wp.uint64, point: wp.vec3, x: Floats):
    total = 0.0
    for j in wp.hash_grid_query(grid, point, 0.4):
        total += x[j]
    return total


@wp.kernel
def gather(grid: wp.uint64, points: Points, x: Floats, out: Floats):
    out[wp.tid()] = around(grid, points[wp.tid()], x)
