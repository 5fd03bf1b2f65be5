"""A block is one thread, and neighbouring blocks share a SIMD group."""

import numpy as np
from tiles.test_operations import lingers, normal, solves

import treadle as wp
from support.oracle import run_all


def test_every_width_gives_the_interpreter_s_bits():
    @wp.kernel
    def mixed(a: wp.array3d[float], b: wp.array2d[float], out: wp.array2d[float]):
        i = wp.tid()
        t = wp.tile_load(a[i], (6, 6))
        x = lingers(t, wp.tile_load(b[i], 12))
        square = wp.tile_diag_add(t @ wp.tile_transpose(t), wp.tile_ones(6))
        wp.tile_store(out[i], solves(square, x))

    *_, out = run_all(mixed, 11, normal(11, 6, 6), normal(11, 12), np.zeros((11, 6), np.float32))
    assert np.isfinite(out).all() and out.any()


def test_tiles_inside_an_array_share_a_launch_with_those_across_each_edge():
    @wp.kernel
    def copies(
        a: wp.array2d[float],
        corners: wp.array[wp.vec2i],
        loaded: wp.array3d[float],
        stored: wp.array3d[float],
    ):
        i = wp.tid()
        corner = corners[i]
        wp.tile_store(loaded[i], wp.tile_load(a, (2, 3), (corner[0], corner[1])))
        wp.tile_store(stored[i], wp.tile_ones((2, 3)), (corner[0], corner[1]))

    # Each corner that is just outside comes after enough inside ones to fill a SIMD group.
    outside = [(-1, 0), (0, -1), (4, 4), (3, 5), (2**31 - 1, 0), (0, -(2**31))]
    corners = [x for last in outside for x in [(0, 0), (3, 4)] * 17 + [last]]
    a, count = normal(5, 7), len(corners)
    outputs = [np.zeros((count, *shape), np.float32) for shape in ((2, 3), a.shape)]
    *_, loaded, stored = run_all(copies, count, a, np.array(corners, np.int32), *outputs)
    for (top, left), tile, marks in zip(corners, loaded, stored, strict=True):
        cells = {(top + i, left + j): tile[i, j] for i, j in np.ndindex(2, 3)}
        inside = cells.keys() & set(np.ndindex(a.shape))
        assert cells == {cell: a[cell] if cell in inside else 0 for cell in cells}
        assert set(map(tuple, np.argwhere(marks))) == inside


def test_a_tile_prints_row_by_row(capfd):
    @wp.kernel
    def show():
        print(wp.tile_reshape(wp.tile_arange(6, dtype=int), (2, 3)))

    wp.launch_tiled(show, 1, block_dim=64)
    assert capfd.readouterr().out == "0 1 2\n3 4 5\n"


def test_a_tile_lingers_through_a_hash_grid_s_loop():
    @wp.kernel
    def count(grid: wp.uint64, out: wp.array[float]):
        total = wp.tile_zeros(2)
        for j in wp.hash_grid_query(grid, wp.vec3(), 1.0):
            if j == 0:
                first = wp.tile_full(2, 3.0)
            total = total + first
        wp.tile_store(out, total)

    grid, out = wp.HashGrid(4, 4, 4), wp.zeros(2)
    grid.build(wp.zeros(5, wp.vec3), 1.0)
    wp.launch_tiled(count, 1, [grid.id, out], block_dim=1)
    assert out.list() == [15, 15]
