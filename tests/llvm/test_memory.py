import numpy as np
import pytest

import treadle as wp
from support.oracle import LANES, run, run_all, settings

ELEMENTS = [
    wp.bool,
    wp.uint8,
    wp.float16,
    wp.float32,
    wp.int64,
    wp.vec2,
    wp.vec3,
    wp.vec3d,
    wp.vec3ub,
    wp.vec4s,
    wp.mat33,
    wp.types.vector(5, wp.float64),
    wp.types.matrix((7, 7), wp.float64),
]


def random_elements(type, *shape):
    values = np.random.default_rng(0).integers(0, 100, (*shape, *type._shape_))
    return (values % 2 if type is wp.bool else values).astype(type._numpy_)


@pytest.mark.parametrize("type", ELEMENTS, ids=lambda type: type.__name__)
def test_every_pattern_of_access_moves_whole_elements(type):
    @wp.kernel
    def kernel(x: wp.array[type], order: wp.array[int], out: wp.array2d[type]):
        i = wp.tid()
        out[0, i] = x[i - 3]
        out[1, order[i]] = x[order[-1 - i]]
        if i % 5 != 1:
            out[2, i] = x[i + 1]
            out[3, order[i]] = x[2 * i]

    x, order = random_elements(type, 41), np.random.default_rng(1).permutation(21).astype("i4")
    out = run(kernel, 21, x, order, np.zeros_like(random_elements(type, 4, 21)), lanes=[2, None])
    wanted, i = np.zeros_like(out), np.arange(21)
    chosen = i[i % 5 != 1]
    wanted[0], wanted[1, order] = x[i - 3], x[order[::-1]]
    wanted[2, chosen], wanted[3, order[chosen]] = x[chosen + 1], x[2 * chosen]
    np.testing.assert_array_equal(out, wanted)


def test_clamped_and_periodic_neighbours():
    @wp.kernel
    def kernel(x: wp.array[wp.vec2], out: wp.array2d[float]):
        i, n = wp.tid(), len(x)
        out[0, i] = x[wp.min(i + 1, n - 1)].x
        out[1, i] = x[(i + 5) % n].y
        out[2, wp.int64(i)] = x[i - 1 if i > 0 else 0][i & 1]

    x, i = random_elements(wp.vec2, 37), np.arange(37)
    wanted = [x[np.minimum(i + 1, 36), 0], x[(i + 5) % 37, 1], x[np.maximum(i - 1, 0), i & 1]]
    np.testing.assert_array_equal(run(kernel, 37, x, np.zeros((3, 37), "f4")), wanted)


@pytest.mark.parametrize("lanes", LANES)
def test_strided_arrays(lanes):
    @wp.kernel
    def kernel(x: wp.array2d[wp.vec3], out: wp.array2d[wp.vec3]):
        i, j = wp.tid()
        out[i, j] = x[i, j]

    x, out = random_elements(wp.vec3, 19, 6), np.zeros((3, 38, 3), "f4")
    with settings(lanes=lanes):
        wp.launch(kernel, (3, 19), [x.transpose(1, 0, 2)[::-2], out[:, ::2]])
    np.testing.assert_array_equal(out[:, ::2], x.transpose(1, 0, 2)[::-2])
    assert not out[:, 1::2].any()


@pytest.mark.parametrize("lanes", [4, None, 64])
def test_each_thread_runs_once_in_a_launch_of_any_shape(lanes):
    @wp.kernel
    def kernel(padded: wp.array4d[int], out: wp.array4d[wp.vec4i]):
        i, j, k, m = wp.tid()
        out[i, j, k, m] = out[i, j, k, m] + wp.vec4i(i, j, k, m)
        padded[i, j, k, m] += 1

    shapes = [
        (2, 3, 5, 1),
        (70, 1, 1, 1),
        (2, 67, 1, 3),
        (3, 1, 2, 19),
        (9, 65, 64, 3),
        (1, 2, 3, 130),
    ]
    for shape in shapes:
        padded, out = np.zeros(np.add(shape, 1), "i4"), np.ones((*shape, 4), "i4")
        with settings(lanes=lanes, num_threads=3):
            wp.launch(kernel, shape, [padded, out])
        np.testing.assert_array_equal(out, np.moveaxis(np.indices(shape), 0, -1) + 1)
        np.testing.assert_array_equal(padded, np.pad(np.ones(shape, "i4"), (0, 1)))


def test_a_thread_sees_its_own_stores_through_an_alias():
    @wp.kernel
    def kernel(a: wp.array[int], b: wp.array[int]):
        i = wp.tid()
        before = b[i]
        a[i] = before + 5
        a[i] = b[i] * 2

    x = np.arange(20, dtype="i4")
    wp.launch(kernel, 20, [x, x])
    assert x.tolist() == [2 * (i + 5) for i in range(20)]


def test_a_function_that_stays_a_call_runs_under_its_callers_mask():
    @wp.func(inline=False)
    def push(row: wp.array[float], count: int, value: float):
        for k in range(count):
            row[k] = value / float(k + 1)
        return row, count // (count - 5)

    @wp.kernel
    def kernel(total: wp.array[float], out: wp.array2d[float]):
        i = wp.tid()
        if i != 5:
            row, quotient = push(out[i], i, 12.0)
            total[i] = row[0] + float(quotient)

    total, out = run_all(kernel, 11, np.zeros(11, "f4"), np.zeros((11, 10), "f4"))
    assert total.tolist() == [0 if i in (0, 5) else 12 + i // (i - 5) for i in range(11)]
    assert out[4].tolist() == [12, 6, 4, 3, 0, 0, 0, 0, 0, 0] and not out[5].any()


def test_sums_into_neighbouring_elements_are_right_where_an_index_wraps():
    @wp.kernel
    def kernel(at: wp.array[int], out: wp.array2d[wp.vec2]):
        i = wp.tid()
        for k in range(-1, 2):
            out[i % 2, at[i] + k] += wp.vec2(float(i) / 7.0, float(k))

    at = np.arange(21, dtype="i4") % 5 - 2
    wanted = np.zeros((2, 6, 2))
    for i, k in np.ndindex(21, 3):
        wanted[i % 2, at[i] + k - 1] += np.float32(i) / np.float32(7), k - 1
    assert run(kernel, 21, at, np.zeros((2, 6, 2), "f4")).tolist() == wanted.astype("f4").tolist()


def test_a_masked_load_stays_before_a_store_to_its_cells():
    @wp.kernel
    def kernel(cells: wp.array[float], out: wp.array[float]):
        i, taken = wp.tid(), -1.0
        if i % 3 == 0:
            taken = cells[i]
            cells[i] = 0.0
        out[i] = taken

    x = np.arange(1, 21, dtype="f4")
    assert run(kernel, 20, x, x).tolist() == [i + 1 if i % 3 == 0 else -1 for i in range(20)]
