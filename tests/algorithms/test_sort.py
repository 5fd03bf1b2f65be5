"""Radix and segmented sorts, against NumPy's stable sort."""

import numpy as np
import pytest

import treadle as wp
from treadle._algorithms.sort import LONGEST_FOR_ONE_THREAD, LONGEST_SEGMENT
from treadle._algorithms.sort_kernels import LONGEST_FOR_INSERTION
from treadle.utils import radix_sort_pairs, segmented_sort_pairs

COUNTS = [0, 1, LONGEST_FOR_INSERTION, LONGEST_FOR_INSERTION + 1, 3000]
COUNTS += [
    LONGEST_FOR_ONE_THREAD,
    LONGEST_FOR_ONE_THREAD + 1,
    LONGEST_SEGMENT,
    LONGEST_SEGMENT + 1001,
]


def with_scratch(numbers, dtype=None):
    return wp.array(np.concatenate([numbers, np.zeros_like(numbers)]), dtype=dtype)


def drawn(kind, count):
    """Keys from the whole range of the type, with repeats."""
    rng = np.random.default_rng(count)
    pool = np.frombuffer(rng.bytes(8 * (count // 2 + 9)), kind)
    return rng.choice(pool[~np.isnan(pool)], count)


@pytest.mark.parametrize("kind", ["i4", "u4", "f4", "i8", "u8", "f8"])
def test_every_key_type_sorts_stably(kind):
    for count in COUNTS:
        numbers = drawn(kind, count)
        keys, values = with_scratch(numbers), with_scratch(np.arange(count, dtype=np.int32))
        radix_sort_pairs(keys, values, count)
        order = np.argsort(numbers, kind="stable")
        np.testing.assert_array_equal(values.numpy()[:count], order)
        np.testing.assert_array_equal(keys.numpy()[:count], numbers[order])


@pytest.mark.parametrize(("begin", "end"), [(0, 0), (0, 1), (3, 12), (5, 28), (20, 32)])
def test_only_the_bits_in_the_range_count(begin, end):
    for count in COUNTS:
        numbers = drawn("i4", count)
        keys, values = with_scratch(numbers), with_scratch(np.arange(count, dtype=np.int32))
        radix_sort_pairs(keys, values, count, begin, end)
        fields = (numbers.astype(np.int64) + 2**31 >> begin) % 2 ** (end - begin)
        np.testing.assert_array_equal(values.numpy()[:count], np.argsort(fields, kind="stable"))


@pytest.mark.parametrize(
    ("kind", "lowest", "span"),
    [
        ("i4", 7, 1),
        ("i4", -1, 2),
        ("i4", -300, 70_000),
        ("i8", 2**40 - 100, 257),
        ("u4", 2**32 - 9, 9),
    ],
)
def test_keys_that_lie_close_together_sort_across_a_carry(kind, lowest, span):
    for count in (3001, LONGEST_FOR_ONE_THREAD + 3):
        numbers = np.random.default_rng(0).integers(lowest, lowest + span, count).astype(kind)
        for begin in (0, 3):
            keys, values = with_scratch(numbers), with_scratch(np.arange(count, dtype=np.int32))
            radix_sort_pairs(keys, values, count, begin)
            order = np.argsort(numbers >> begin, kind="stable")
            np.testing.assert_array_equal(values.numpy()[:count], order)


def test_a_graph_sorts_keys_that_lie_wider_than_those_it_was_captured_with():
    count = LONGEST_FOR_ONE_THREAD + 3
    keys, values = wp.zeros(2 * count, dtype=int), wp.zeros(2 * count, dtype=int)
    with wp.ScopedCapture() as capture:
        radix_sort_pairs(keys, values, count)
    numbers = drawn("i4", count)
    wp.copy(keys, with_scratch(numbers))
    wp.capture_launch(capture.graph)
    np.testing.assert_array_equal(keys.numpy()[:count], np.sort(numbers))


def test_special_floats_have_a_place_and_values_may_be_vectors():
    numbers = np.array([np.nan, 0.0, np.inf, -0.0, -np.inf, -1e-45], np.float32)
    keys, values = with_scratch(numbers), with_scratch(np.arange(12.0).reshape(6, 2), wp.vec2)
    radix_sort_pairs(keys, values, 6)
    assert values.numpy()[:6].tolist() == [[2 * k, 2 * k + 1] for k in (4, 5, 3, 1, 2, 0)]


def test_segments_of_every_size_sort_apart_and_gaps_stay():
    lengths = np.array(COUNTS * 2)
    ends = np.cumsum(lengths + 3)
    starts, count = ends - lengths, ends[-1] + 2
    numbers, order = drawn("f4", count), np.arange(count, dtype=np.int32)
    keys, values = with_scratch(numbers), with_scratch(order)
    bounds = [wp.array(each[::-1], dtype=int) for each in (starts, ends)]
    segmented_sort_pairs(keys, values, count, *bounds)
    for start, end in zip(starts, ends, strict=True):
        order[start:end] = start + np.argsort(numbers[start:end], kind="stable")
    np.testing.assert_array_equal(values.numpy()[:count], order)
    np.testing.assert_array_equal(keys.numpy()[:count], numbers[order])


@pytest.mark.parametrize(
    ("starts", "expected"), [([0, 2, 5], [4, 5, 1, 2, 3]), ([], [5, 4, 3, 2, 1])]
)
def test_without_ends_a_segment_reaches_the_next_start(starts, expected):
    keys, values = with_scratch([5, 4, 3, 2, 1], int), wp.zeros(10, dtype=int)
    segmented_sort_pairs(keys, values, 5, wp.array(starts, dtype=int))
    assert keys.numpy()[:5].tolist() == expected


@pytest.mark.parametrize(
    ("starts", "ends", "error", "message"),
    [
        ([0, 3], [2, 5], ValueError, "segment 1 runs from 3 to 5"),
        ([-1], [2], ValueError, "segment 0 runs from -1 to 2"),
        ([2, 0], [4, 3], ValueError, "segments 1 and 0 overlap"),
        ([0, 1], [1], RuntimeError, "one length, not 2 and 1"),
    ],
)
def test_bad_segments_are_refused(starts, ends, error, message):
    bounds = [wp.array(each, dtype=int) for each in (starts, ends)]
    with pytest.raises(error, match=message):
        segmented_sort_pairs(wp.zeros(8), wp.zeros(8, dtype=int), 4, *bounds)


def test_bad_arguments_are_named():
    keys, values = wp.zeros(8), wp.zeros(8)
    for arguments, message in [
        ((keys, values, 5), r"room for 2 \* count = 10"),
        ((keys, values, 4, 0, 33), "end_bit <= 32"),
        ((keys[::2], values, 2), "`keys` must be contiguous"),
        ((keys, keys, 4), "overlap"),
        ((wp.zeros(8, dtype=wp.int16), values, 4), "`keys` holds int16"),
        ((keys, wp.zeros(8, dtype=wp.vec3), 4), "`values` holds vec3f"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            radix_sort_pairs(*arguments)
    with pytest.raises(TypeError, match="`count` must be an integer"):
        radix_sort_pairs(keys, values, 2.0)


@pytest.mark.parametrize(
    ("used", "n"), [(0, 500), (5, 500), (300, 500), (300, 40_000), (9_001, 40_000)]
)
@pytest.mark.parametrize("padding", [-1, 40, 49, 2**31 - 1])
def test_a_last_run_of_equal_keys_stays_only_if_none_is_higher(used, n, padding):
    numbers = np.full(n, padding, np.int32)
    numbers[:used] = np.random.default_rng(0).integers(0, 50, used)
    keys, values = with_scratch(numbers), with_scratch(np.arange(n, dtype=np.int32))
    radix_sort_pairs(keys, values, n)
    np.testing.assert_array_equal(values.numpy()[:n], np.argsort(numbers, kind="stable"))
