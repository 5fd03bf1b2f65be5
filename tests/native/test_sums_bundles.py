"""Sums stay exact when neighbouring cells, or a whole SIMD group, share one record."""

import functools

import numpy as np
import pytest
from determinism.schedules import check

import treadle as wp
from support.records import PAGE, Records, assert_replay_gives, exact_sums
from support.threads import run_script
from treadle import _native

WAYS = [("records", lanes) for lanes in (4, 8, 16, 32)]
# How many powers of two the terms span: too few to round a double, a few too many, and far more.
each_span = pytest.mark.parametrize("span", [1, 32, 120])


def terms(span, *shape):
    """The second half cancels the large terms of the first, so that any lost bit shows."""
    rng = np.random.default_rng(span)
    values = rng.standard_normal(shape) * 2.0 ** -rng.integers(span, size=shape)
    values[rng.random(shape) < 0.02] = -0.0
    large = np.abs(values) > 2.0 ** -(span // 2)
    return np.concatenate([values, np.where(large, -values, 0.0)]).astype(np.float32)


def sums_of(start, index, values):
    flat = start.reshape(-1)
    records = Records(index.ravel() * (flat.size // len(start)), values.reshape(index.size, -1))
    return exact_sums(flat, records).reshape(start.shape)


@each_span
@pytest.mark.parametrize("width", [4, 5, 9, 16, 17, 35])
def test_wide_records_are_exact_across_the_end_of_a_page(width, span):
    values = terms(span, 1501, width)
    values[7, -1], values[9, 0] = np.inf, np.nan
    index = np.tile(np.random.default_rng(0).integers(100, size=1501), 2)
    start, records = np.full(100 + width, -0.0, np.float32), Records(index, values)
    assert_replay_gives(exact_sums(start, records), start, records, offset=PAGE - 50)


def test_triples_scattered_over_many_pages_are_exact():
    values = terms(60, 15_000, 3)
    index = np.tile(np.random.default_rng(0).integers(2000, size=15_000) * 37, 2)
    start, records = np.full(2000 * 37, -0.0, np.float32), Records(index, values)
    assert_replay_gives(exact_sums(start, records), start, records)


@functools.cache
def spread_along(element):
    @wp.kernel
    def spread_along(on: wp.array2d[int], x: wp.array2d[element], out: wp.array[element]):
        row, i = wp.tid()
        if on[row, i] != 0:
            out[i - 1] += x[row, i]
            out[i] += x[row, i]
            out[i + 2] += x[row, i]

    return spread_along


@each_span
@pytest.mark.parametrize(("element", "shape"), [(float, ()), (wp.vec3, (3,))])
@pytest.mark.parametrize(("rows", "length"), [(1, 45), (20, 70), (1, 4500)])
def test_lanes_that_hit_consecutive_elements(rows, length, element, shape, span):
    x = terms(span, rows, length, *shape)
    on = np.tile(np.random.default_rng(1).random((rows, length)) < 0.8, (2, 1))
    on[:, 0] = True  # Its first index wraps.
    start = np.full((length + 2, *shape), -0.0, np.float32)
    index = (np.nonzero(on)[1] + np.array([[-1], [0], [2]])) % len(start)
    expected = sums_of(start, index, np.stack([x[on]] * 3))
    check(spread_along(element), on.shape, [on.astype(np.int32), x, start], expected, ways=WAYS)


@wp.kernel
def add_to_middles(x: wp.array2d[float], out: wp.array[wp.vec3]):
    row, i = wp.tid()
    out[i][1] += x[row, i]


def test_one_component_of_consecutive_elements_leaves_the_others_alone():
    x, start = terms(60, 10, 101), np.full((101, 3), -0.0, np.float32)
    expected = start.copy()
    expected[:, 1] = sums_of(start[:, 1].copy(), np.indices(x.shape)[1], x)
    check(add_to_middles, x.shape, [x, start], expected, ways=WAYS)


@functools.cache
def all_pairs(element):
    @wp.kernel
    def all_pairs(on: wp.array2d[int], x: wp.array2d[element], out: wp.array[element]):
        i = wp.tid()
        for j in range(out.shape[0]):
            if on[i, j] != 0:
                out[j] += x[i, j]

    return all_pairs


@each_span
@pytest.mark.parametrize(("element", "shape"), [(float, ()), (wp.vec3, (3,)), (wp.mat33, (3, 3))])
def test_lanes_that_all_hit_one_element(element, shape, span):
    x = terms(span, 35, 91, *shape)
    x[3, 5], x[4, 6], x[5, 6], x[:, 7] = np.inf, np.inf, -np.inf, -0.0
    on = np.tile(np.random.default_rng(2).random((35, 91)) < 0.9, (2, 1))
    start = np.full((91, *shape), -0.0, np.float32)
    expected = sums_of(start, np.nonzero(on)[1], x[on])
    check(all_pairs(element), len(x), [on.astype(np.int32), x, start], expected, ways=WAYS)


@wp.kernel
def spread_anywhere(cells: wp.array[int], x: wp.array[float], out: wp.array[float]):
    i = wp.tid()
    if x[i] != 0.0:
        for k in range(8):
            out[cells[i] + k] += x[i]


def test_joined_adds_part_again_where_an_index_wraps():
    x, start = terms(60, 250), np.full(20, -0.0, np.float32)
    cells = np.tile(np.random.default_rng(3).integers(-12, 12, size=250, dtype=np.int32), 2)
    index = (cells[x != 0] + np.arange(8)[:, None]) % len(start)
    expected = sums_of(start, index, np.stack([x[x != 0]] * 8))
    check(spread_anywhere, len(x), [cells, x, start], expected, ways=[("records", 1), *WAYS])


def test_the_cells_of_inactive_lanes_are_never_touched(tmp_path):
    script = """
        import ctypes, mmap
        import numpy as np
        import treadle as wp

        @wp.kernel
        def count(out: wp.array[float]):
            row, i = wp.tid()
            if i < out.shape[0]:
                out[i] += 1.0

        memory = np.frombuffer(mmap.mmap(-1, 2 * mmap.PAGESIZE), np.float32)
        fence = ctypes.c_void_p(memory.ctypes.data + mmap.PAGESIZE)
        assert ctypes.CDLL(None).mprotect(fence, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
        cells = memory[: mmap.PAGESIZE // 4][-67:]
        for rows in (1, 500):
            cells[:] = 0
            wp.launch(count, (rows, 128), [cells])
            assert (cells == rows).all()
        print("untouched")
    """
    assert run_script(tmp_path, script) == "untouched\n"


@pytest.mark.parametrize(
    ("form", "complaint"),
    [
        (("f64", "f64", "add", 8, 1), "only float32 adds"),
        (("f32", "f32", "min", 8, 1), "only float32 adds"),
        (("f32", "f32", "add", 3, 1), "multiple of 4"),
        (("f32", "f32", "add", 4, 6), "multiple of 4"),
        (("f32", "f32", "add", 4, -4), "from 0 to 1024"),
        (("f32", "f32", "add", 100, 16), "from 0 to 1024"),
    ],
)
def test_a_bundle_of_the_wrong_form_is_refused(form, complaint):
    with pytest.raises(ValueError, match=complaint):
        _native.Sink(*form)
