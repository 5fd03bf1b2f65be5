"""Building grids, and the life of their ids."""

import copy
import threading

import numpy as np
import pytest

import treadle as wp
from support.neighbours import built, candidates, cloud, neighbours, sorted_points
from treadle._ir.handle_table import RECORDS

POINTS = cloud(101)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_large_build_is_a_stable_sort_by_cell_and_group(threads, monkeypatch):
    monkeypatch.setattr(wp.config, "num_threads", threads)
    points = cloud(200_003, spread=30)
    groups = np.random.default_rng(0).integers(-5000, 5000, len(points), np.int32)
    cells = (np.floor(points).astype(int) % (20, 30, 40)).T
    grid = wp.HashGrid(20, 30, 40)
    grid.build(points, 1.0)
    assert sorted_points(grid.id, len(points)) == np.lexsort(cells).tolist()
    grid.build(points, 1.0, groups)
    assert sorted_points(grid.id, len(points)) == np.lexsort([groups, *cells]).tolist()


def test_a_grid_keeps_its_id_as_it_grows_and_shrinks():
    grid = wp.HashGrid(8, 8, 8)
    id = grid.id
    for count in (5, 3000, 0, 40):
        points = cloud(count, seed=count)
        grid.build(wp.array(points, dtype=wp.vec3), 1.0)
        assert neighbours(id, POINTS[:9], 0.4) == candidates(points, POINTS[:9], 0.4)


def test_reserving_keeps_the_contents():
    grid = built(POINTS)
    grid.reserve(10_000, with_groups=True)
    assert neighbours(grid.id, POINTS, 1.0) == candidates(POINTS, POINTS, 1.0)


def test_points_may_be_strided_or_have_several_axes():
    grid, points = wp.HashGrid(8, 8, 8), wp.array(POINTS[:100], dtype=wp.vec3)
    for given, plain in ((points[::-2], POINTS[99::-2]), (points.reshape((4, 25)), POINTS[:100])):
        grid.build(given, 1.0)
        assert neighbours(grid.id, POINTS, 1.0) == candidates(plain, POINTS, 1.0)


def test_ids_that_are_stale_or_made_up_are_errors():
    stale = built(POINTS).id
    successors = [built(POINTS[:3])]
    while successors[-1].id % RECORDS != stale % RECORDS:
        successors.append(wp.HashGrid(1, 1, 1))
    live = successors[-1].id
    for id in (stale, 0, 1, live % RECORDS, live + 2**32, 2**64 - 1):
        with pytest.raises(ValueError, match=f"{id} is not the id of a live HashGrid"):
            neighbours(id, POINTS, 1.0)
        with pytest.raises(ValueError, match="keep it alive"):
            sorted_points(id, 1)


def test_a_grid_that_dies_during_a_launch_cannot_crash_it():
    points, ids, done = cloud(3000), [0], threading.Event()

    def search():
        while not done.is_set():
            try:
                neighbours(ids[0], points, 0.5)
            except (ValueError, IndexError):
                pass

    searcher = threading.Thread(target=search)
    searcher.start()
    try:
        for turn in range(100):
            grid = built(points[: 30 * turn], (4 + turn, 8, 8))
            ids[0] = grid.id
            grid.build(points, 1.0)
    finally:
        done.set()
        searcher.join()
    assert neighbours(grid.id, POINTS, 0.4) == candidates(points, POINTS, 0.4, (103, 8, 8))


def test_an_id_passes_through_jit():
    jax = pytest.importorskip("jax")

    @wp.kernel
    def count(grid: int, x: wp.array[wp.vec3], counts: wp.array[int]):
        n = int(0)
        for _ in wp.hash_grid_query(wp.uint64(grid), x[wp.tid()], 1.0):
            n += 1
        counts[wp.tid()] = n

    function, grid = wp.jax_kernel(count), built(POINTS)
    expected = list(map(len, candidates(POINTS, POINTS, 1.0)))
    assert jax.jit(function)(grid.id, POINTS)[0].tolist() == expected
    batched = jax.jit(jax.vmap(lambda x: function(grid.id, x)[0]))
    assert batched(POINTS[:100].reshape(4, 25, 3)).ravel().tolist() == expected[:100]


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda _: wp.HashGrid(0, 1, 1), ValueError, "`dim_x` must be from 1"),
        (lambda _: wp.HashGrid(1, 2.5, 1), TypeError, "`dim_y` must be an integer"),
        (lambda _: wp.HashGrid(2048, 2048, 2048), ValueError, "not 8,589,934,592"),
        (lambda _: wp.HashGrid(1, 1, 1, dtype=wp.int32), TypeError, "float64, not int32"),
        (lambda _: wp.HashGridQuery[wp.vec3], TypeError, "float64, not vec3f"),
        (lambda grid: grid.reserve(-1), ValueError, "`num_points` must be from 0"),
        (lambda grid: grid.build(POINTS, 0.0), ValueError, "must be positive, not 0.0"),
        (lambda grid: grid.build(POINTS, np.nan), ValueError, "must be positive, not nan"),
        (lambda grid: grid.build(POINTS, "1"), TypeError, "`radius` must be a number"),
        (lambda grid: grid.build(None, 1.0), TypeError, "`points` must be an array"),
        (lambda grid: grid.build(np.zeros((2, 3)), 1.0), TypeError, "`points`: expected"),
        (lambda grid: grid.build(POINTS, 1.0, np.zeros(101)), TypeError, "`groups`: expected"),
        (lambda grid: grid.build(POINTS, 1.0, np.zeros(2, "i4")), ValueError, "must have 101"),
        (copy.copy, TypeError, "cannot be copied"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(mistake, error, message):
    grid = built(POINTS)
    with pytest.raises(error, match=message):
        mistake(grid)
    assert neighbours(grid.id, POINTS[:3], 1.0) == candidates(POINTS, POINTS[:3], 1.0)
