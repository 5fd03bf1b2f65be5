"""The passes that reshape loops: unrolling, jamming, and room for their reversal."""

import itertools

import numpy as np
import pytest

import treadle as wp
from support.derivatives import Derivatives
from support.oracle import assert_same_bits, run, settings
from support.reordering import schedule_of
from treadle._ir import ops
from treadle._passes.interior import interior
from treadle._passes.jam import jammed
from treadle._passes.lengthen import lengthened
from treadle._pipeline import stages
from treadle._pipeline.derivatives import Setting, forward, reverse


@wp.kernel
def row_sums(a: wp.array2d[float], n: int, out: wp.array[float]):
    total = float(0.0)
    for k in range(n):
        total = 0.5 * total + a[wp.tid(), k]
    out[wp.tid()] = total


@wp.kernel
def product(a: wp.array2d[float], b: wp.array2d[float], out: wp.array2d[float]):
    i, j = wp.tid()
    total = float(0.0)
    for k in range(a.shape[1]):
        total += a[i, k] * b[k, j]
    out[i, j] += total


def numbers(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def loads_in(function):
    return [x for each in function.reachable() for x in each.body.walk() if x.op is ops.LOAD]


def test_a_walk_along_each_threads_row_loads_four_at_once():
    args = numbers(21, 11), 11, numbers(21)
    kernel = schedule_of(row_sums, (21,), args).direct.kernel
    assert [len(load.results) for load in loads_in(kernel)] == [4, 1]
    for n in (-1, 0, 3, 4, 11):
        run(row_sums, 21, args[0], n, args[2], lanes=[None])


@pytest.mark.parametrize("columns", [5, 6, 7, 8])
def test_an_unrolled_walk_reports_the_first_index_past_its_row(columns):
    with pytest.raises(IndexError, match=f"index {columns} is out of bounds"):
        wp.launch(row_sums, 21, [numbers(21, columns), 12, numbers(21)])


def tile_copier(dtype, shape):
    @wp.kernel
    def copy(a: wp.array3d[dtype], step: int, b: wp.array3d[dtype]):
        i = wp.tid()
        wp.tile_store(b[i], wp.tile_load(a[i], shape, offset=(0, i * step)))

    return copy


def test_a_tile_moves_four_elements_of_a_row_at_once():
    args = numbers(21, 3, 9), 0, numbers(21, 3, 9)
    kernel = schedule_of(tile_copier(float, (3, 9)), (21,), args).direct.kernel
    shared = [x for x in kernel.body.walk() if x.op in ops.ACCESSES and not x.args[0].source]
    wide = [x.op for x in shared if len(x.results or ops.values_of(x)) == 4]
    assert wide == [ops.LOAD, ops.STORE]


@pytest.mark.parametrize(("dtype", "width"), [(wp.float32, 4), (wp.float64, 7), (wp.int32, 9)])
def test_a_tile_that_moves_in_runs_stops_at_the_edges(dtype, width):
    kernel, numpy_type = tile_copier(dtype, (3, width)), wp.dtype_to_numpy(dtype)
    for columns, room, step in itertools.product((width - 1, 40), (width - 1, width + 2), (0, 2)):
        for gap in (1, 2):  # With a gap between its elements, a row has no runs.
            a = (100 * numbers(21, 3, columns * gap)).astype(numpy_type)[..., ::gap]
            b = np.full((21, 4, room * gap), 7, numpy_type)[..., ::gap]
            expected, padded = b.copy(), np.pad(a, [(0, 0), (0, 0), (0, 60)])
            for i in range(21):
                expected[i, :3, :width] = padded[i, :, i * step :][:, : min(width, room)]
            wp.launch_tiled(kernel, 21, [a, step, b], block_dim=1)
            np.testing.assert_array_equal(b, expected)


def test_only_the_blocks_that_store_a_tile_change_their_rows():
    @wp.kernel
    def double_some(chosen: wp.array[wp.bool], a: wp.array2d[float]):
        i = wp.tid()
        if chosen[i]:
            wp.tile_store(a[i], 2.0 * wp.tile_load(a[i], 8))

    a, chosen = numbers(37, 10), numbers(37) > 0
    expected = a.copy()
    expected[chosen, :8] *= 2
    wp.launch_tiled(double_some, 37, [chosen, a], block_dim=1)
    np.testing.assert_array_equal(a, expected)


def test_jammed_rows_share_their_loads():
    args = numbers(9, 5), numbers(5, 40), numbers(9, 40)
    step = schedule_of(product, (9, 40), args).direct
    assert step.traversal.rows_at_once == 4
    assert len(loads_in(jammed(interior(step.kernel, 2), 2, 4).kernel)) == 4 + 1


@pytest.mark.parametrize("shape", [(3, 40), (9, 70), (4, 32)])
def test_each_thread_of_jammed_rows_runs_once(shape):
    run(product, shape, numbers(shape[0], 3), numbers(3, shape[1]), numbers(*shape), lanes=[None])


def test_jammed_rows_may_be_shared_out_anywhere():
    a, b, results = numbers(203, 50), numbers(50, 77), []
    for config in ({"lanes": 1}, {"num_threads": 3}, {"num_threads": 64}):
        with settings(**config):
            wp.launch(product, (203, 77), [a, b, out := numbers(203, 77)])
        results.append(out)
    assert_same_bits(results[1:], results[:1] * 2)


def test_a_row_past_the_array_fails_in_its_own_thread():
    with pytest.raises(IndexError, match=r"thread \(6, 0\)"):
        wp.launch(product, (8, 64), [numbers(6, 3), numbers(3, 64), numbers(8, 64)])


@wp.kernel
def swing(x: wp.array[wp.float64], trips: wp.array[int], out: wp.array[wp.float64]):
    angle, speed = x[wp.tid()], wp.float64(0.0)
    for _ in range(trips[wp.tid()]):
        speed -= angle * angle * angle / wp.float64(512.0)
        angle += speed / wp.float64(512.0)
    out[wp.tid()] = angle


def test_a_loop_remembers_only_the_state_that_its_derivative_reads():
    tangent = forward(swing._program(), frozenset([0]), Setting((True,)))
    adjoint = reverse(tangent.program, frozenset([3]), frozenset([3]), tangent.setting)
    longer = lengthened(stages.optimised(adjoint.program), 8000)
    shapes = [x.attr for x in longer.body.walk() if isinstance(x.attr, ops.Uncleared)]
    assert shapes == [(1000,)]


def test_reversal_is_right_at_the_ends_of_blocks():
    block = stages._LOOP_STATE_BYTES // 8
    trips = np.array([0, 1, 31, 32, 33, block - 1, block, block + 1, 2 * block, 45 * block + 5])
    x = np.linspace(0.5, 1.5, len(trips))
    launch = Derivatives(swing, len(x), x, trips.astype(np.int32), np.zeros_like(x))
    ones, zeros = np.ones_like(x), np.zeros_like(x)
    np.testing.assert_allclose(launch.vjp([zeros, ones])[0], launch.jvp([ones, zeros])[1], 1e-9)
