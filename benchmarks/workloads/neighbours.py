"""A sum over each point's neighbours, in a hash grid that is already built."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from benchmarks.answers import Tolerance
from benchmarks.language import wp
from benchmarks.workload import Trial, Workload, timed, uniform, widened

POINTS_IN_A_CELL = 3


@wp.func
def crowding(grid: wp.uint64, x: wp.array(dtype=wp.vec3), p: wp.vec3):
    total = float(0.0)
    query = wp.hash_grid_query(grid, p, 1.0)
    j = int(0)
    while wp.hash_grid_query_next(query, j):
        distance = wp.length(p - x[j])
        if distance < 1.0:
            total += 1.0 - distance
    return total


@wp.kernel
def by_cell(grid: wp.uint64, x: wp.array(dtype=wp.vec3), out: wp.array(dtype=float)):
    i = wp.hash_grid_point_id(grid, wp.tid())
    out[i] = crowding(grid, x, x[i])


@wp.kernel
def by_index(grid: wp.uint64, x: wp.array(dtype=wp.vec3), out: wp.array(dtype=float)):
    i = wp.tid()
    out[i] = crowding(grid, x, x[i])


def cloud(side: int) -> np.ndarray:
    return uniform(np.random.default_rng(0), 0, side, POINTS_IN_A_CELL * side**3, 3)


@dataclass(frozen=True, kw_only=True)
class Queries(Workload):
    is_sorted: bool
    size: int = 32
    small_size: int = 5
    packages: tuple[str, ...] = ("treadle", "warp")
    tolerance: Tolerance = Tolerance(error=1e-5)

    def prepare(self, size: int) -> Trial:
        kernel, x = by_cell if self.is_sorted else by_index, wp.array(cloud(size), dtype=wp.vec3)
        grid, out = wp.HashGrid(64, 64, 64), wp.zeros(len(x), dtype=float)
        grid.build(x, 1.0)
        measure = timed(lambda: wp.launch(kernel, dim=len(x), inputs=[grid.id, x, out]))
        return Trial(measure, lambda: [out.numpy()])

    def expected(self, size: int) -> Sequence[np.ndarray]:
        from scipy.spatial import KDTree

        x = widened(cloud(size))
        i, j = KDTree(x).query_pairs(1.0, output_type="ndarray").T
        gap = 1 - np.linalg.norm(x[i] - x[j], axis=1)
        return [1 + np.bincount(i, gap, len(x)) + np.bincount(j, gap, len(x))]


WORKLOADS = [
    Queries(
        name="queries-sorted",
        description="the neighbours of 98k random points, in the order of their cells",
        is_sorted=True,
    ),
    Queries(name="queries-mixed", description="the same in the points' own order", is_sorted=False),
]
