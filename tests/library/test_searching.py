import numpy as np
import pytest

import treadle as wp
from support.oracle import floats, ints, run


@pytest.mark.parametrize("dtype", [wp.float32, wp.uint8, wp.int64])
def test_lower_bound_stops_at_the_last_index(dtype):
    @wp.kernel
    def search(table: wp.array[dtype], found: wp.array[int]):
        found[wp.tid()] = wp.lower_bound(table, dtype(wp.tid()))

    rng = np.random.default_rng(0)
    for length in (0, 1, 2, 3, 7, 8, 33):
        table = np.sort(rng.integers(1, 19, length)).astype(wp.dtype_to_numpy(dtype))
        expected = np.minimum(np.searchsorted(table, np.arange(21)), max(length - 1, 0))
        np.testing.assert_array_equal(run(search, 21, table, np.zeros(21, np.int32)), expected)


@wp.kernel
def search_ranges(table: wp.array[float], ranges: wp.array[wp.vec2i], found: wp.array[int]):
    begin, end = ranges[wp.tid()]
    found[wp.tid()] = wp.lower_bound(table, begin, end, 2)


def test_lower_bound_keeps_to_its_range():
    table = floats(0, 1, 2, 2, 3, -9, 5, 6)
    ranges = ints([0, 5], [3, 5], [0, 2], [5, 8], [4, 4], [8, 8])
    assert list(run(search_ranges, 6, table, ranges, np.zeros(6, np.int32))) == [2, 3, 1, 6, 4, 8]


def test_a_range_beyond_the_array_is_an_error():
    with pytest.raises(IndexError):
        wp.launch(search_ranges, 1, [floats(0, 1), ints([0, 9]), ints(0)])
