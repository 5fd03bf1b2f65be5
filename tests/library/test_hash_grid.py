"""Queries give each thread its own candidates, in a fixed order, however they are written."""

import math

import numpy as np
import pytest

import treadle as wp
from support.neighbours import built, candidates, cloud, neighbours, rows_from, sorted_points

POINTS = cloud(301)
EXPECTED = candidates(POINTS, POINTS, 1.0)
Vectors, Rows = wp.array[wp.vec3], wp.array2d[int]


@pytest.fixture(scope="module")
def grid():
    return built(POINTS)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("shape", [(8, 8, 8), (1, 1, 1), (5, 2, 3), (3, 16, 7)])
def test_a_query_gives_the_points_of_its_cells_once_and_in_order(dtype, shape):
    points, probes = cloud(301, dtype=dtype), cloud(37, seed=1, spread=5, dtype=dtype)
    grid = built(points, shape)
    for radius in (0.0, 0.3, 1.0, 2.5, 100.0, -2.0):
        assert neighbours(grid.id, probes, radius) == candidates(points, probes, radius, shape)


@pytest.mark.parametrize("width", [0.07, 0.7, 1e-30, 1e30, math.inf])
def test_no_cell_width_loses_a_neighbour(width):
    grid = built(POINTS, width=width)
    near = np.linalg.norm(POINTS[:, None] - POINTS, axis=-1) < 0.7
    for row, found in zip(near, neighbours(grid.id, POINTS, 0.7), strict=True):
        assert len(set(found)) == len(found) and set(np.flatnonzero(row)) <= set(found)


@pytest.mark.parametrize("centre", [2.0**31, -(2.0**31), 2.0**32, 1e15])
def test_far_points_keep_their_own_cells(centre):
    points = cloud(101, dtype=np.float64) + centre
    grid = built(points, (7, 7, 7))
    assert neighbours(grid.id, points, 1.0) == candidates(points, points, 1.0, (7, 7, 7))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_wild_coordinates_are_safe(dtype):
    wild = [np.nan, np.inf, -np.inf, np.finfo(dtype).max, np.finfo(dtype).min, -0.0, 0.5]
    points = np.random.default_rng(0).choice(wild, (99, 3)).astype(dtype)
    grid = built(points, (5, 6, 7))
    assert sorted(sorted_points(grid.id, 99)) == list(range(99))
    assert all(i in found for i, found in enumerate(neighbours(grid.id, points, 1.0)))
    assert sorted(neighbours(grid.id, np.zeros((1, 3), dtype), np.inf)[0]) == list(range(99))
    assert all(len(set(found)) == len(found) for found in neighbours(grid.id, points, np.nan))


@wp.kernel
def by_while(grid: wp.uint64, x: Vectors, found: Rows):
    i = wp.tid()
    query = wp.hash_grid_query(grid, x[i], 1.0)
    n, j = int(0), int(0)
    while wp.hash_grid_query_next(query, j):
        found[i, n] = j
        n += 1
    last = j
    assert not wp.hash_grid_query_next(query, j) and j == last


@wp.kernel
def by_pairs(grid: wp.uint64, x: Vectors, found: Rows):
    i = wp.tid()
    query = wp.hash_grid_query(grid, x[i], 1.0)
    n, j = int(0), int(0)
    while wp.hash_grid_query_next(query, j):
        found[i, n] = j
        if wp.hash_grid_query_next(query, j):
            found[i, n + 1] = j
        n += 2


@wp.kernel
def by_resuming(grid: wp.uint64, x: Vectors, found: Rows):
    i = wp.tid()
    query = wp.hash_grid_query(grid, x[i], 1.0)
    n, j = int(0), int(0)
    while wp.hash_grid_query_next(query, j):
        found[i, n] = j
        n += 1
        if j == i:
            break
    for k in query:
        found[i, n] = k
        n += 1


@wp.func
def begin(grid: wp.uint64, p: wp.vec3) -> wp.HashGridQuery:
    return wp.hash_grid_query(grid, p, 1.0)


@wp.func(inline=False)
def nth(query: wp.HashGridQuery, n: int):
    for j in query:
        if n == 0:
            return j
        n -= 1
    return -1


@wp.kernel
def by_helpers(grid: wp.uint64, x: Vectors, found: Rows):
    i = wp.tid()
    query = begin(grid, x[i])
    n = int(0)
    for _ in query:
        found[i, n] = nth(query, n)
        n += 1


@pytest.mark.parametrize("kernel", [by_while, by_pairs, by_resuming, by_helpers])
def test_every_way_to_loop_agrees(grid, kernel):
    assert rows_from(kernel, len(POINTS), grid.id, POINTS) == EXPECTED


def test_break_continue_and_else_concern_the_whole_query(grid):
    @wp.kernel
    def odd_until_a_multiple(grid: wp.uint64, x: Vectors, found: Rows):
        i = wp.hash_grid_point_id(grid, wp.tid())
        if i % 5 == 0:
            return
        n = int(0)
        for j in wp.hash_grid_query(grid, x[i], 1.0):
            if j % 2 == 0:
                continue
            if (i + j) % 31 == 0:
                break
            found[i, n] = j
            n += 1
        else:
            found[i, n] = 1000

    def plainly(i):
        odd = [j for j in EXPECTED[i] if j % 2]
        stops = [n for n, j in enumerate(odd) if (i + j) % 31 == 0]
        return [] if i % 5 == 0 else odd[: stops[0]] if stops else [*odd, 1000]

    found = rows_from(odd_until_a_multiple, len(POINTS), grid.id, POINTS)
    assert found == [plainly(i) for i in range(len(POINTS))]


def test_atomics_on_neighbours_are_exact_and_slots_are_in_thread_order(grid):
    @wp.kernel
    def push(grid: wp.uint64, x: Vectors, sums: wp.array[float], counts: wp.array[int]):
        i = wp.hash_grid_point_id(grid, wp.tid())
        for j in wp.hash_grid_query(grid, x[i], 1.0):
            sums[j] += x[i].x
            counts[j] += 1

    @wp.kernel
    def invert(grid: wp.uint64, x: Vectors, used: wp.array[int], found: Rows):
        for j in wp.hash_grid_query(grid, x[wp.tid()], 1.0):
            found[j, wp.atomic_add(used, j, 1)] = wp.tid()

    count = len(POINTS)
    askers = [[i for i in range(count) if j in EXPECTED[i]] for j in range(count)]
    sums, counts = np.zeros(count, np.float32), np.zeros(count, np.int32)
    wp.launch(push, count, [grid.id, POINTS, sums, counts])
    assert sums.tolist() == [np.float32(math.fsum(POINTS[row, 0])) for row in askers]
    assert counts.tolist() == list(map(len, askers))
    assert rows_from(invert, count, grid.id, POINTS, np.zeros(count, np.int32)) == askers


@wp.kernel
def in_group(grid: wp.uint64, x: Vectors, wanted: wp.array[int], found: Rows):
    i = wp.tid()
    n = int(0)
    for j in wp.hash_grid_query(grid, x[i], 1.0, wanted[i]):
        found[i, n] = j
        n += 1


@pytest.mark.parametrize("names", [[7], [0, 1, 2], [-(2**31), -1, 0, 2048, 2**22, 2**31 - 1]])
def test_a_group_keeps_a_query_to_its_own_points(names):
    rng = np.random.default_rng(0)
    groups = rng.choice(names, len(POINTS)).astype(np.int32)
    wanted = rng.choice([*names, 5], len(POINTS)).astype(np.int32)
    grid = built(POINTS, groups=groups)
    everyone = candidates(POINTS, POINTS, 1.0, groups=groups)
    assert neighbours(grid.id, POINTS, 1.0) == everyone
    own = [[j for j in row if groups[j] == g] for row, g in zip(everyone, wanted, strict=True)]
    assert rows_from(in_group, len(POINTS), grid.id, POINTS, wanted) == own

    grid.build(POINTS, 1.0)
    assert rows_from(in_group, len(POINTS), grid.id, POINTS, wanted) == EXPECTED


def test_each_thread_may_search_another_grid():
    @wp.struct
    class World:
        grid: wp.uint64

    @wp.kernel
    def search(worlds: wp.array[World], x: Vectors, found: Rows):
        i = wp.tid()
        n = int(0)
        for j in begin(worlds[i % 3].grid, x[i]):
            found[i, n] = j
            n += 1

    grids = [built(POINTS), built(POINTS[:99], (3, 4, 5)), wp.HashGrid(2, 2, 2)]
    lists = [EXPECTED, candidates(POINTS[:99], POINTS, 1.0, (3, 4, 5)), [[]] * len(POINTS)]
    worlds = wp.array([grid.id for grid in grids], dtype=wp.uint64).view(World)
    assert rows_from(search, 50, worlds, POINTS) == [lists[i % 3][i] for i in range(50)]


def test_a_query_s_precision_chooses_an_overload(grid):
    @wp.func
    def bits(query: wp.HashGridQuery[wp.float32]):
        return 32

    @wp.func
    def bits(query: wp.HashGridQuery[wp.float64]):
        return 64

    @wp.kernel
    def both(single: wp.uint64, double: wp.uint64, found: Rows):
        found[0, 0] = bits(wp.hash_grid_query(single, wp.vec3(), 1.0))
        found[0, 1] = bits(wp.hash_grid_query(double, wp.vec3d(), 1.0))

    double = wp.HashGrid(2, 2, 2, dtype=wp.float64)
    assert rows_from(both, 1, grid.id, double.id) == [[32, 64]]


def test_a_query_in_another_precision_is_an_error(grid):
    with pytest.raises(TypeError, match="HashGrid of float32 cannot take a query in float64"):
        neighbours(grid.id, np.zeros((1, 3)), 1.0)


def test_a_position_past_the_points_is_an_error(grid):
    with pytest.raises(IndexError, match="position 301 is out of bounds for a HashGrid of 301"):
        sorted_points(grid.id, 302)
    with pytest.raises(IndexError, match="position -1 is out of bounds"):
        wp.hash_grid_point_id(wp.uint64(grid.id), -1)


def test_a_grid_that_was_never_built_is_empty():
    grid = wp.HashGrid(4, 4, 4)
    grid.reserve(100)
    assert neighbours(grid.id, POINTS[:9], 1.0) == [[]] * 9
    assert sorted_points(grid.id, 9) == [-1] * 9
