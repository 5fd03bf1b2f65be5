"""Threads that pick their cells by a loaded index run in parallel only if those differ."""

import numpy as np
import pytest

import treadle as wp
from support.threads import using_threads

COUNT, TRIPS = 600, 40


@wp.kernel
def relax(
    listed: wp.array[int], count: wp.array[int], state: wp.array[float], sums: wp.array[float]
):
    slot = wp.tid()
    if slot >= count[0]:
        return
    for trip in range(TRIPS):
        world = listed[slot]
        state[world] += float(slot + trip)
        # Reads the sum back, so the threads of a cell take turns.
        state[world] = 0.5 * state[world]
    wp.atomic_add(sums, listed[slot], 2.0 ** float(-23 - slot % 2))


def in_order(listed):
    state, sums = np.zeros(COUNT, np.float32), np.ones(COUNT)
    for slot, world in enumerate(listed):
        for trip in range(TRIPS):
            state[world] = 0.5 * (state[world] + np.float32(slot + trip))
        sums[world] += 2.0 ** (-23 - slot % 2)
    return state, sums.astype(np.float32)


def launched(listed, count):
    state, sums = wp.zeros(COUNT), wp.ones(COUNT)
    with using_threads(4):
        wp.launch(relax, len(listed), [np.int32(listed), np.int32([count]), state, sums])
    return state.numpy(), sums.numpy()


SHUFFLED = np.random.default_rng(0).permutation(COUNT)


@pytest.mark.parametrize(
    ("listed", "count"),
    [
        (np.arange(COUNT), COUNT),
        (SHUFFLED, COUNT),
        ([*SHUFFLED[:400], *[10**6] * 200], 400),  # The guard keeps the rest from being used.
        (SHUFFLED % 7, COUNT),
        ([*SHUFFLED[:-1], SHUFFLED[0]], COUNT),
        ([*range(COUNT // 2), *range(-COUNT, -COUNT // 2)], COUNT),  # The same cells, wrapped.
    ],
)
def test_the_result_is_that_of_thread_order(listed, count):
    expected = in_order(listed[:count])
    for _ in range(5):
        np.testing.assert_array_equal(launched(listed, count), expected)


def test_an_index_out_of_range_is_the_kernel_s_own_error():
    with pytest.raises(IndexError, match="thread 3: index 600 is out of bounds for `state`"):
        launched([0, 1, 2, COUNT, *range(3, COUNT)], COUNT)


def test_explain_says_that_the_launch_decides():
    assert "runs in parallel if the indices that its threads load differ" in relax.explain()


def test_an_index_that_the_kernel_writes_is_no_key():
    @wp.kernel
    def chase(listed: wp.array[int], state: wp.array[float]):
        slot = wp.tid()
        for _ in range(3):
            state[listed[slot]] += 1.0
            listed[slot] = int(state[listed[slot]])

    assert "runs in order on one core" in chase.explain()
