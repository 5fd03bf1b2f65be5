"""Prefix sums."""

import numpy as np
import pytest

import treadle as wp
from support.threads import using_threads
from treadle._algorithms.scan import BLOCK, FEWEST_BLOCKS, FEWEST_BLOCKS_IN_LANES, FEWEST_THREADS
from treadle.utils import array_scan, array_scan_temp_storage_size


@pytest.mark.parametrize("dtype", [wp.int32, wp.int64, wp.float32, wp.float64, wp.vec3])
@pytest.mark.parametrize("threads", [1, FEWEST_THREADS])
def test_sums_agree_with_numpy_around_the_ends_of_blocks(dtype, threads):
    rng = np.random.default_rng(0)
    for count in (0, 1, 5, BLOCK - 1, BLOCK, BLOCK + 1, (FEWEST_BLOCKS + 3) * BLOCK + 7):
        numbers = rng.integers(-99, 99, (count, *dtype._shape_)).astype(dtype._numpy_)
        values = wp.array(numbers, dtype=dtype)
        out = wp.empty_like(values)
        with using_threads(threads):
            array_scan(values, out)
            array_scan(values, values, inclusive=False)
        np.testing.assert_array_equal(out.numpy(), numbers.cumsum(0))
        np.testing.assert_array_equal(values.numpy(), numbers.cumsum(0) - numbers)


def test_floats_repeat_on_any_number_of_threads_and_never_step_back():
    rng, count = np.random.default_rng(1), 3 * FEWEST_BLOCKS * BLOCK
    values = wp.array(rng.random(count) * rng.integers(2, size=count), dtype=wp.float64)

    def scanned(threads, inclusive):
        out = wp.empty_like(values)
        with using_threads(threads):
            array_scan(values, out, inclusive)
        return out.numpy()

    sums = scanned(1, True)
    for threads in 1, FEWEST_THREADS, FEWEST_THREADS + 3:
        np.testing.assert_array_equal(scanned(threads, True), sums)
        np.testing.assert_array_equal(scanned(threads, False)[1:], sums[:-1])
    assert (np.diff(sums) >= 0).all()


@pytest.mark.parametrize("kind", ["i4", "i8", "f4", "f8"])
@pytest.mark.parametrize("inclusive", [True, False])
def test_dense_arrays_get_the_bits_of_strided_ones(kind, inclusive):
    rng = np.random.default_rng(2)
    for count in (BLOCK + 8, FEWEST_BLOCKS_IN_LANES * BLOCK, 37 * BLOCK + 3):
        if kind[0] == "i":  # Large enough to wrap.
            numbers = np.frombuffer(rng.bytes(2 * count * int(kind[1])), kind)
        else:
            numbers = (rng.normal(size=2 * count) * 2.0 ** rng.integers(40, size=2 * count)).astype(
                kind
            )
        strided = wp.array(numbers)[::2]
        dense, out = strided.contiguous(), wp.empty(count, strided.dtype)
        array_scan(strided, strided, inclusive)
        array_scan(dense, out, inclusive)
        array_scan(dense, dense, inclusive)
        assert out.numpy().tobytes() == dense.numpy().tobytes() == strided.numpy().tobytes()


@pytest.mark.parametrize("dtype", [int, float])
def test_a_long_scan_starts_afresh_at_each_replay(dtype):
    values = wp.ones(FEWEST_BLOCKS_IN_LANES * BLOCK + 3, dtype)
    out = wp.empty_like(values)
    with wp.ScopedCapture() as capture:
        array_scan(values, out)
    for term in (2, 3):
        values.fill_(term)
        wp.capture_launch(capture.graph)
        np.testing.assert_array_equal(out.numpy(), values.numpy().cumsum())


def test_small_float32_terms_are_not_lost():
    values = wp.array([2.0**24, 1, 1, 1, 1], dtype=float)
    array_scan(values, values)
    assert values.numpy()[-1] == 2**24 + 4


def test_views_are_scanned_in_row_major_order():
    out = wp.zeros((3, 4), dtype=int)
    array_scan(wp.array(np.arange(12), dtype=int)[::-2], out[:, :2])
    assert out.numpy().tolist() == [[11, 20, 0, 0], [27, 32, 0, 0], [35, 36, 0, 0]]


def test_the_output_may_overlap_the_input():
    values = wp.array([1, 2, 3, 4], dtype=int)
    array_scan(values[:3], values[1:])
    assert values.numpy().tolist() == [1, 1, 3, 6]


def test_bad_arguments_are_named():
    with pytest.raises(RuntimeError, match="one size, not 2 and 3"):
        array_scan(wp.zeros(2), wp.zeros(3))
    with pytest.raises(RuntimeError, match="one dtype, not float32 and int32"):
        array_scan(wp.zeros(2), wp.zeros(2, dtype=int))
    with pytest.raises(RuntimeError, match="`in_array` holds uint8"):
        array_scan(wp.zeros(2, dtype=wp.uint8), wp.zeros(2, dtype=wp.uint8))
    with pytest.raises(TypeError, match="`in_array` must be a Treadle array, not list"):
        array_scan([1.0], wp.zeros(1))


def test_no_storage_is_needed():
    assert array_scan_temp_storage_size(1000, wp.vec3) == 0
    with pytest.raises(ValueError, match="`count`"):
        array_scan_temp_storage_size(-1, float)
