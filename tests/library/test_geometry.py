"""Segments and triangles that are parallel, coplanar or degenerate."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import treadle as wp

TRIANGLE = [(0, 0, 0), (4, 0, 0), (0, 4, 0)]


@pytest.mark.parametrize(
    "other, meets",
    [
        ([(1, 1, 0), (2, 1, 0), (1, 2, 0)], 1),
        ([(-1, 1, 0), (5, 1, 0), (2, -3, 0)], 1),
        ([(3, 3, 0), (5, 1, 0), (5, 5, 0)], 0),
        ([(0, 0, 0.01), (4, 0, 0.01), (0, 4, 0.01)], 0),
        ([(1, 1, 0), (1, 2, 3), (2, 1, 3)], 1),
        ([(4, 0, 0), (0, 4, 0), (3, 3, 2)], 1),
    ],
    ids=["inside", "overlapping", "beside", "above", "standing on it", "sharing an edge"],
)
def test_triangles_that_are_coplanar_or_touch(other, meets):
    for seed in range(4):
        corners = Rotation.random(random_state=seed).apply(TRIANGLE + other)
        assert wp.intersect_tri_tri(*map(wp.vec3, corners)) == meets


@pytest.mark.parametrize(
    "ends, nearest",
    [
        ([(0, 0, 0), (1, 0, 0), (0.5, 1, 0), (2, 1, 0)], (0.5, 0, 1)),
        ([(0, 0, 0), (1, 0, 0), (5, 0, 0), (3, 0, 0)], (1, 1, 2)),
        ([(1, 2, 0), (1, 2, 0), (0, 0, 0), (4, 0, 0)], (0, 0.25, 2)),
        ([(0, 0, 0), (4, 0, 0), (1, 2, 0), (1, 2, 0)], (0.25, 0, 2)),
        ([(0, 0, 0), (0, 0, 0), (3, 4, 0), (3, 4, 0)], (0, 0, 5)),
    ],
    ids=["parallel", "in line", "first a point", "second a point", "both points"],
)
def test_segments_that_are_parallel_or_points(ends, nearest):
    np.testing.assert_allclose(wp.closest_point_edge_edge(*map(wp.vec3, ends), 1e-6), nearest)
