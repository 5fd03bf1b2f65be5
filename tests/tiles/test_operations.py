"""Each tile operation against NumPy. test_folded_operations.py and tests/gpu/test_tiles.py run
these in blocks of several threads."""

from typing import Any

import numpy as np
import pytest
from scipy.linalg import solve_triangular

import treadle as wp

BLOCKS = 11  # A whole group of lanes, and part of another.
Floats2, Floats3 = wp.array2d[float], wp.array3d[float]


class Launcher:
    """Launches a block for each of `BLOCKS`, and copies the results back into NumPy's arrays."""

    def __init__(self, device, block_dim):
        self.device, self.block_dim = device, block_dim

    def __call__(self, kernel, *args, dim=BLOCKS):
        given = [wp.array(x, device=self.device) if isinstance(x, np.ndarray) else x for x in args]
        wp.launch_tiled(kernel, dim, given, block_dim=self.block_dim, device=self.device)
        for host, moved in zip(args, given, strict=True):
            if isinstance(host, np.ndarray):
                host[...] = moved.numpy()


@pytest.fixture
def launch():
    return Launcher("cpu", 8)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def blank(*shape, dtype=np.float32):
    return np.full(shape, 99, dtype)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=2e-5, atol=2e-5)


def on_each(launch, function, inputs, shape):
    """Applies a function of two tiles to each block's part of two arrays."""
    first, second = (x.shape[1:] for x in inputs)
    A, B, Out = (wp.array(dtype=float, ndim=len(x) + 1) for x in (first, second, shape))

    @wp.kernel
    def apply(a: A, b: B, out: Out):
        i = wp.tid()
        wp.tile_store(out[i], function(wp.tile_load(a[i], first), wp.tile_load(b[i], second)))

    out = blank(BLOCKS, *shape)
    launch(apply, *inputs, out)
    return out


def test_a_load_pads_with_zeros_and_a_store_clips(launch):
    @wp.kernel
    def move(a: Floats2, padded: Floats2, clipped: Floats2):
        i, j = wp.tid()
        t = wp.tile_load(a, shape=(3, 4), offset=(i * 3 - 1, j * 4))
        wp.tile_store(padded, t, offset=(i * 3, j * 4))
        wp.tile_store(clipped, t, offset=(i * 3 - 1, j * 4))

    a, padded, clipped = normal(7, 10), blank(9, 12), blank(7, 10)
    launch(move, a, padded, clipped, dim=(3, 3))
    np.testing.assert_array_equal(padded, np.pad(a, ((1, 1), (0, 2))))
    np.testing.assert_array_equal(clipped, a)


def test_without_bounds_check_a_stray_load_is_an_error(launch):
    @wp.kernel
    def stray(a: wp.array[float], out: wp.array[float]):
        wp.tile_store(out, wp.tile_load(a, 8, bounds_check=False))

    with pytest.raises(IndexError, match="`a`"):
        launch(stray, normal(7), blank(8), dim=1)


def test_indexed_loads_stores_and_sums(launch):
    @wp.kernel
    def permute(a: Floats2, rows: wp.array[int], picked: Floats2, placed: Floats2, sums: Floats2):
        indices = wp.tile_load(rows, 3)
        t = wp.tile_load_indexed(a, indices, shape=(3, 4), offset=(0, 1), axis=0)
        wp.tile_store(picked, t)
        wp.tile_store_indexed(placed, indices, t, offset=(0, 0), axis=0)
        wp.tile_atomic_add_indexed(sums, indices, t, offset=(0, 0), axis=0)

    a, rows = normal(6, 5), np.int32([4, 0, 2])
    picked, placed, sums = blank(3, 4), blank(6, 4), blank(6, 4)
    launch(permute, a, rows, picked, placed, sums, dim=1)
    np.testing.assert_array_equal(picked, a[rows, 1:])
    np.testing.assert_array_equal(placed[rows], picked)
    np.testing.assert_array_equal(sums[rows], picked + 99)
    assert (placed[1::2] == 99).all() and (sums[1::2] == 99).all()


def test_atomic_sums_of_tiles_are_exact(launch):
    @wp.kernel
    def total(a: Floats2, out: wp.array[float]):
        wp.tile_atomic_add(out, wp.tile_load(a[wp.tid()], 5))

    a, out = normal(BLOCKS, 5), np.zeros(5, np.float32)
    a[0], a[-1] = 2.0**20, -(2.0**20)
    launch(total, a, out)
    np.testing.assert_array_equal(out, a.astype(np.float64).sum(0).astype(np.float32))


def test_constructors(launch):
    @wp.kernel
    def make(out: Floats2, whole: wp.array[int]):
        wp.tile_store(out[0], wp.tile_zeros(6, dtype=float))
        wp.tile_store(out[1], wp.tile_ones(6, dtype=float))
        wp.tile_store(out[2], wp.tile_full(6, 2.5, dtype=float))
        wp.tile_store(out[3], wp.tile_arange(1.0, 4.0, 0.5, dtype=float))
        wp.tile_store(out[4], wp.tile_empty(6, dtype=float, storage="shared"))
        wp.tile_store(out[5], wp.tile_astype(wp.tile_arange(6, dtype=int), float))
        wp.tile_store(whole, wp.tile_arange(10, 0, -3, dtype=int))

    out, whole = blank(6, 6), blank(4, dtype=np.int32)
    launch(make, out, whole, dim=1)
    expected = [[0] * 6, [1] * 6, [2.5] * 6, np.arange(1, 4, 0.5), [0] * 6, range(6)]
    np.testing.assert_array_equal(out, expected)
    assert whole.tolist() == [10, 7, 4, 1]


def test_random_tiles_have_a_stream_for_each_element(launch):
    @wp.kernel
    def draw(reals: wp.array[float], wholes: wp.array[int]):
        wp.tile_store(reals, wp.tile_randf(20, wp.uint32(7), -1.0, 1.0))
        wp.tile_store(wholes, wp.tile_randi(20, wp.uint32(7), 3, 9))

    reals, wholes = blank(20), blank(20, dtype=np.int32)
    launch(draw, reals, wholes, dim=1)
    assert reals.tolist() == [wp.randf(wp.rand_init(7, k), -1.0, 1.0) for k in range(20)]
    assert wholes.tolist() == [wp.randi(wp.rand_init(7, k), 3, 9) for k in range(20)]


def test_threads_meet_in_a_tile(launch):
    @wp.kernel
    def meet(sums: wp.array2d[int], own: wp.array3d[int]):
        block, thread = wp.tid()
        t = wp.tile(block + thread)
        sums[block, 0] = wp.tile_sum(t)[0]
        sums[block, 1] = wp.tile_from_thread(2, block + thread, wp.block_dim() - 1)[1]
        own[block, thread, 0] = wp.untile(t * 2)
        own[block, thread, 1] = wp.untile(wp.tile(wp.vec2i(block, thread)))[1]

    n = launch.block_dim
    sums, own = blank(BLOCKS, 2, dtype=np.int32), blank(BLOCKS, n, 2, dtype=np.int32)
    launch(meet, sums, own)
    values = np.add.outer(range(BLOCKS), range(n))
    np.testing.assert_array_equal(sums, np.stack([values.sum(1), values[:, -1]], 1))
    np.testing.assert_array_equal(own, np.stack([2 * values, values - values[:, :1]], 2))


def test_a_thread_sees_the_element_that_another_has_set(launch):
    size = launch.block_dim

    @wp.kernel
    def rotate(out: wp.array2d[int]):
        block, thread = wp.tid()
        t = wp.tile_zeros(size, dtype=int, storage="shared")
        t[thread] = thread + 1
        out[block, thread] = t[(thread + 1) % size]

    out = blank(BLOCKS, size, dtype=np.int32)
    launch(rotate, out)
    assert (out == np.roll(np.arange(size) + 1, -1)).all()


def test_threads_scatter_into_a_tile(launch):
    @wp.kernel
    def scatter(out: Floats2):
        block, thread = wp.tid()
        t = wp.tile_zeros(3, dtype=float, storage="shared")
        wp.tile_scatter_add(t, thread % 2, float(block + thread), thread != 3)
        wp.tile_scatter_masked(t, 2, float(block), thread == 0)
        wp.tile_store(out[block], t)

    out, expected = blank(BLOCKS, 3), np.zeros((BLOCKS, 3))
    launch(scatter, out)
    for thread in set(range(launch.block_dim)) - {3}:
        expected[:, thread % 2] += np.arange(BLOCKS) + thread
    expected[:, 2] = range(BLOCKS)
    np.testing.assert_array_equal(out, expected)


@wp.func
def views(a: wp.tile[float, 5, 6], b: wp.tile(dtype=float, shape=(12,))):
    part = wp.tile_view(a, offset=(1, 2), shape=(3, 4))
    turned = wp.tile_transpose(wp.tile_reshape(b, (4, -1)))
    row = wp.tile_broadcast(wp.tile_squeeze(a[4:5, 5:1:-1]), (3, 4))
    return part + turned + row + wp.tile_full((3, 4), wp.tile_extract(a, 0, 1) + a[-1][0])


def numpy_views(a, b):
    return a[1:4, 2:6] + b.reshape(4, 3).T + a[4, 5:1:-1] + (a[0, 1] + a[-1, 0])


@wp.func
def assignments(a: Any, b: Any):
    wp.tile_assign(a, a[0:4, 0:5], offset=(1, 1))
    a[0] = b[0:6]
    a[2, 3] = b[7]
    a[3:5] *= 2.0
    return a


def numpy_assignments(a, b):
    a[1:5, 1:6], a[0] = a[0:4, 0:5].copy(), b[0:6]
    a[2, 3] = b[7]
    a[3:5] *= 2
    return a


@wp.func
def blend(x: float, y: float, weight: float):
    return x * weight + y


@wp.func
def maps(a: Any, b: Any):
    c = wp.tile_map(blend, wp.tile_map(wp.sin, a), -a, b[0])
    wp.tile_axpy(0.5, a, c)
    c -= a * a
    return wp.tile_diag_add(c[:, 0:5], b[1:6])


def numpy_maps(a, b):
    return (np.sin(a) * b[0] - a + 0.5 * a - a * a)[:, :5] + np.diag(b[1:6])


@wp.func
def sums_of_products(a: Any, b: Any):
    """Each has the form of a multiply-add, which tiles do not fuse."""
    s = b[0]
    return (a + a * s) - (s * a - a) + (a * s + a * s)


def numpy_sums_of_products(a, b):
    s = b[0]
    return (a + a * s) - (s * a - a) + (a * s + a * s)


@wp.func
def loops(a: Any, b: Any):
    older = a
    for _ in range(wp.tile_argmax(b)[0] % 4):
        older, a = a, a + older
    return a - older


def numpy_loops(a, b):
    older = a
    for _ in range(b.argmax() % 4):
        older, a = a, a + older
    return a - older


@wp.func
def lingers(a: Any, b: Any):
    total = wp.tile_zeros(6)
    for i in range(wp.tile_argmax(b)[0] % 5 + 1):
        if b[i] > 0.0:
            row = a[i] * 2.0
        total += row
    if b[11] > 0.0:
        extra = total * total
    return total + row + extra


def numpy_lingers(a, b):
    total = row = np.zeros(6)
    for i in range(b.argmax() % 5 + 1):
        row = a[i] * 2 if b[i] > 0 else row
        total = total + row
    return total + row + (b[11] > 0) * total * total


@wp.func
def picks(a: Any, b: Any):
    rows = wp.tile_arange(4, -1, -2, dtype=int)
    return a[rows, :] + wp.tile_slice_indexed(a, rows)


@wp.func
def axes(a: Any, b: Any):
    return wp.tile_sum(a, axis=0)[0:5] + wp.tile_reduce(wp.max, a, axis=1)


@wp.func
def scans(a: Any, b: Any):
    out = wp.tile_zeros((4, 12))
    out[0] = wp.tile_scan_inclusive(b)
    out[1] = wp.tile_scan_exclusive(b)
    out[2] = wp.tile_scan_max_inclusive(b)
    out[3] = wp.tile_scan_min_inclusive(b)
    return out


def numpy_scans(a, b):
    return [b.cumsum(), b.cumsum() - b, np.maximum.accumulate(b), np.minimum.accumulate(b)]


TWINS = {
    views: numpy_views,
    assignments: numpy_assignments,
    maps: numpy_maps,
    sums_of_products: numpy_sums_of_products,
    loops: numpy_loops,
    lingers: numpy_lingers,
    picks: lambda a, b: 2 * a[[4, 2, 0]],
    axes: lambda a, b: a.sum(0)[:5] + a.max(1),
    scans: numpy_scans,
}


@pytest.mark.parametrize("function", TWINS, ids=lambda function: function.key)
def test_a_function_of_tiles_matches_its_twin(launch, function):
    a, b = normal(BLOCKS, 5, 6), normal(BLOCKS, 12, seed=1)
    expected = np.array([TWINS[function](x.copy(), y) for x, y in zip(a, b, strict=True)])
    assert_close(on_each(launch, function, (a, b), expected.shape[1:]), expected)


def in_strands(row):
    """The documented order of a reduction."""
    return np.cumsum([np.cumsum(row[k::32])[-1] for k in range(min(32, len(row)))])[-1]


@pytest.mark.parametrize("size", [1, 7, 77])
def test_reductions_have_a_fixed_order(launch, size):
    @wp.kernel
    def reduce(a: Floats2, out: Floats2):
        i = wp.tid()
        t = wp.tile_load(a[i], size)
        wp.tile_store(out[i], wp.tile_sum(t), 0)
        wp.tile_store(out[i], wp.tile_dot(t, t), 1)
        wp.tile_store(out[i], wp.tile_min(t), 2)
        wp.tile_store(out[i], wp.tile_max(t), 3)
        wp.tile_store(out[i], wp.tile_reduce(wp.add, t), 4)
        out[i, 5] = float(wp.tile_argmin(t)[0])
        out[i, 6] = float(wp.tile_argmax(t)[0])

    a, out = normal(BLOCKS, size).round(1), blank(BLOCKS, 7)
    launch(reduce, a, out)
    expected = [
        [in_strands(x), in_strands(x * x), x.min(), x.max(), in_strands(x), x.argmin(), x.argmax()]
        for x in a
    ]
    np.testing.assert_array_equal(out, expected)


def test_tiles_of_vectors(launch):
    @wp.kernel
    def centre(a: wp.array2d[wp.vec3], out: wp.array[wp.vec3], lengths: Floats2):
        i = wp.tid()
        t = wp.tile_load(a[i], 9)
        out[i] = wp.tile_sum(t)[0]
        wp.tile_store(lengths[i], wp.tile_map(wp.length, t))

    a, lengths = normal(BLOCKS, 9, 3), blank(BLOCKS, 9)
    out = wp.zeros(BLOCKS, wp.vec3, device=launch.device)
    launch(centre, wp.array(a, wp.vec3, device=launch.device), out, lengths)
    assert_close(out.numpy(), a.sum(1))
    assert_close(lengths, np.linalg.norm(a, axis=2))


@pytest.mark.parametrize("size", [1, 16, 21])
def test_sorting_is_stable_with_nan_last(launch, size):
    @wp.kernel
    def sort(keys: Floats2, order: wp.array2d[int]):
        i = wp.tid()
        t, positions = wp.tile_load(keys[i], size), wp.tile_arange(size, dtype=int)
        wp.tile_sort(t, positions)
        wp.tile_store(keys[i], t)
        wp.tile_store(order[i], positions)

    given, order = normal(BLOCKS, size).round(), blank(BLOCKS, size, dtype=np.int32)
    given[::3, size // 2] = np.nan
    keys = given.copy()
    launch(sort, keys, order)
    np.testing.assert_array_equal(order, np.argsort(given, kind="stable"))
    np.testing.assert_array_equal(keys, np.sort(given))


@wp.func
def products(a: Any, b: Any):
    c = wp.tile_matmul(a, b, alpha=2.0)
    wp.tile_matmul(a, b, c)
    wp.tile_matmul(a, b, c, alpha=-1.0, beta=0.5)
    return c + a @ b


@pytest.mark.parametrize(("m", "k", "n"), [(1, 1, 1), (7, 5, 9)])
def test_products(launch, m, k, n):
    a, b = normal(BLOCKS, m, k), normal(BLOCKS, k, n, seed=1)
    assert_close(on_each(launch, products, (a, b), (m, n)), 1.5 * a @ b)


@wp.func
def factors(a: Any, b: Any):
    upper = wp.tile_cholesky(a, fill_mode="upper")
    wp.tile_cholesky_inplace(a)
    return a + 2.0 * upper


@wp.func
def solves(a: Any, b: Any):
    factor = wp.tile_cholesky(a)
    return wp.tile_cholesky_solve(factor, b) + wp.tile_lower_solve(a, wp.tile_upper_solve(a, b))


@wp.func
def solves_in_place(a: Any, b: Any):
    x = b * 1.0
    wp.tile_cholesky_solve_inplace(wp.tile_cholesky(a), x)
    wp.tile_upper_solve_inplace(a, b)
    wp.tile_lower_solve_inplace(a, b)
    return x + b


def positive_definite():
    a = normal(BLOCKS, 6, 6)
    return a @ a.transpose(0, 2, 1) + 3 * np.eye(6, dtype=np.float32)


def test_cholesky_factors(launch):
    a = positive_definite()
    lower = np.linalg.cholesky(a)
    assert_close(on_each(launch, factors, (a, a), (6, 6)), lower + 2 * lower.transpose(0, 2, 1))


@pytest.mark.parametrize(("function", "shape"), [(solves, (6,)), (solves_in_place, (6, 3))])
def test_solves(launch, function, shape):
    a, b = positive_definite(), normal(BLOCKS, *shape, seed=1)
    expected = [
        np.linalg.solve(m, y) + solve_triangular(m, solve_triangular(m, y), lower=True)
        for m, y in zip(a, b, strict=True)
    ]
    assert_close(on_each(launch, function, (a, b), shape), expected)


def test_a_run_time_index_or_offset_is_checked(launch):
    @wp.kernel
    def reach(index: int, offset: int, out: wp.array[float]):
        t = wp.tile_ones(4)
        out[0] = t[index] + wp.tile_view(t, offset, 2)[0]

    with pytest.raises(IndexError, match="`t`"):
        launch(reach, 4, 0, blank(1), dim=1)
    with pytest.raises(IndexError, match=r"does not fit .* offset \(3\)"):
        launch(reach, 0, 3, blank(1), dim=1)
