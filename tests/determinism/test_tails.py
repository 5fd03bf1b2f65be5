"""A kernel that is split into heads and tails acts as its threads would, one after another."""

import math
import re

import numpy as np
import pytest
from determinism.schedules import check, check_against_python, each_schedule, in_python

import treadle as wp
from support.oracle import copies

# With one lane there are only the halves. With more, the whole kernel is there too.
SPLIT = (("split", 1), ("split", 4))
POINTS = np.random.default_rng(0).uniform(0, 4, (600, 3)).astype(np.float32)


@wp.kernel
def neighbours(x: wp.array[wp.vec3], counts: wp.array[int], lists: wp.array2d[int]):
    i = wp.tid()
    for j in range(i):
        if wp.length_sq(x[i] - x[j]) < 0.5:
            k = wp.atomic_add(counts, i, 1)
            if k < lists.shape[1]:
                lists[i, k] = j
            k = wp.atomic_add(counts, j, 1)
            if k < lists.shape[1]:
                lists[j, k] = i


def test_a_search_is_split_by_default_and_keeps_its_order():
    near = ((POINTS[:, None] - POINTS) ** 2).sum(-1) < 0.5
    np.fill_diagonal(near, False)
    for description, schedule in each_schedule(((None, None), *SPLIT)):
        with schedule:
            # Enough launches for the runtime to try each way.
            for _ in range(12):
                counts, lists = np.zeros(600, np.int32), np.full((600, 40), -1, np.int32)
                wp.launch(neighbours, 600, [POINTS, counts, lists])
                assert (counts == near.sum(1)).all(), description
                assert (lists[lists >= 0] == near.nonzero()[1]).all(), description


def test_explain_says_what_runs_ahead():
    @wp.kernel
    def hashed(x: wp.array[float], keys: wp.array[int]):
        for k in range(len(keys)):
            wp.atomic_cas(keys, int(8.0 * wp.sin(x[wp.tid()] + float(k))) & 7, 0, k)

    assert re.search(r"runs in order.*\n.*runs ahead in parallel, \d+ lanes", hashed.explain())


def test_values_of_every_size_reach_the_tail():
    @wp.kernel
    def kernel(
        x: wp.array2d[wp.float64],
        count: wp.array[int],
        wide: wp.array[wp.float64],
        halves: wp.array[wp.float16],
        integers: wp.array2d[wp.int64],
    ):
        i, j = wp.tid()
        row = integers[j % 2]
        for trip in range(i % 3):
            value = x[i, j] * wp.float64(trip + 1)
            half, small, large = wp.float16(value), wp.int8(j - 9), wp.int64(-i) << wp.int64(35)
            is_odd = j % 2 == 1
            slot = wp.atomic_add(count, 0, 1)
            wide[slot], halves[slot] = value, half
            if slot % 3 == 0 or is_odd:
                row[slot] = large + wp.int64(small) + wp.int64(x.shape[0])

    x = np.random.default_rng(0).normal(size=(23, 19))
    outputs = np.zeros(900), np.zeros(900, np.float16), np.zeros((2, 900), np.int64)
    args = [x, np.zeros(1, np.int32), *outputs]
    wide, halves, integers = copies(outputs)
    turns = [(i, j, trip) for i, j in np.ndindex(x.shape) for trip in range(i % 3)]
    for slot, (i, j, trip) in enumerate(turns):
        wide[slot] = halves[slot] = x[i, j] * (trip + 1)
        if slot % 3 == 0 or j % 2:
            integers[j % 2, slot] = (-i << 35) + j - 9 + 23
    check(kernel, x.shape, args, wide, halves, integers, ways=SPLIT)


def test_a_slot_that_spans_another_tail_keeps_their_order():
    @wp.kernel
    def kernel(count: wp.array[int], log: wp.array[int], own: wp.array[int], sums: wp.array[float]):
        i = wp.tid()
        trips = own[i] % 4
        own[i] = -1
        first = wp.atomic_add(count, 0, 1)
        for k in range(trips):
            log[wp.atomic_add(count, 0, 1)] = 100 * i + k
        log[first] = own[i] * i
        wp.atomic_add(sums, 0, 2.0 ** float(i % 60 - 30))

    own, sums = np.arange(500, dtype=np.int32), np.zeros(1, np.float32)
    args = [np.zeros(1, np.int32), np.zeros(2000, np.int32), own, sums]
    exact = np.float32([math.fsum(2.0 ** (i % 60 - 30) for i in range(500))])
    check(kernel, 500, args, *in_python(kernel, 500, args)[:-1], exact, ways=SPLIT)


def test_stores_under_a_lock_stay_in_order():
    @wp.kernel
    def kernel(x: wp.array[float], lock: wp.array[int], last: wp.array[float]):
        i = wp.tid()
        for k in range(i % 3):
            while wp.atomic_cas(lock, 0, 0, 1) != 0:
                pass
            last[(i + k) % 5] = x[i]
            wp.atomic_exch(lock, 0, 0)

    args = [POINTS[:, 0].copy(), np.zeros(1, np.int32), np.zeros(5, np.float32)]
    check_against_python(kernel, 600, args, ways=SPLIT)


def test_a_tail_that_needs_a_local_array_takes_it_along():
    @wp.kernel
    def kernel(count: wp.array[int], out: wp.array[int]):
        for trip in range(wp.tid() % 3):
            table = wp.zeros(4, int)
            upper = wp.array(ptr=table.ptr + wp.uint64(8), shape=(2,), dtype=int)
            for k in range(4):
                table[k] = wp.tid() * k + trip
            slot = wp.atomic_add(count, 0, 1)
            out[slot] = upper[slot % 2]

    pairs = [(i, trip) for i in range(300) for trip in range(i % 3)]
    for description, schedule in each_schedule(SPLIT):
        with schedule:
            wp.launch(kernel, 300, [np.zeros(1, np.int32), out := np.zeros(300, np.int32)])
        expected = [i * (2 + slot % 2) + trip for slot, (i, trip) in enumerate(pairs)]
        assert out.tolist() == expected, description


@wp.kernel
def spill(trips: wp.array[int], x: wp.array[int], count: wp.array[int], out: wp.array[int]):
    i = wp.tid()
    for k in range(trips[i]):
        out[wp.atomic_add(count, 0, 1)] = x[i] + k


def test_a_thread_may_leave_more_records_than_a_chunk_holds():
    trips = np.ones(64, np.int32)
    trips[[5, 40]] = 400_000
    expected = np.concatenate([7 * i + np.arange(n) for i, n in enumerate(trips)])
    for description, schedule in each_schedule(SPLIT):
        out = np.zeros(len(expected), np.int32)
        with schedule:
            wp.launch(spill, 64, [trips, 7 * np.arange(64, dtype=np.int32), np.int32([0]), out])
        assert (out == expected).all(), description


@pytest.mark.parametrize(
    ("inputs", "outputs", "message"),
    [(4000, 9000, "thread 3000: .*`out`"), (2000, 9000, "thread 2000: .*`x`")],
)
def test_the_first_failure_is_raised_whichever_half_has_it(inputs, outputs, message):
    args = [np.full(5000, 3), np.zeros(inputs), [0], np.zeros(outputs)]
    for _, schedule in each_schedule(SPLIT):
        with schedule, pytest.raises(IndexError, match=message):
            wp.launch(spill, 5000, list(map(np.int32, args)))


def test_a_loop_that_only_its_tail_ends_does_end():
    @wp.kernel
    def endless(count: wp.array[int], out: wp.array[int]):
        while wp.tid() >= 70:
            out[wp.atomic_add(count, 0, 1)] = 1

    for _, schedule in each_schedule(SPLIT):
        with schedule, pytest.raises(IndexError, match="thread 70: index 10"):
            wp.launch(endless, 200, [np.int32([0]), np.zeros(10, np.int32)])


def test_prints_come_in_order_up_to_a_failure(capfd):
    @wp.kernel
    def chatty(x: wp.array[int], count: wp.array[int]):
        i = wp.tid()
        wp.printf("%d:%d ", i, wp.atomic_add(count, 0, 2))
        wp.printf("%d ", x[i])

    expected = "".join(f"{i}:{2 * i} 0 " for i in range(9000)) + "9000:18000 "
    for description, schedule in each_schedule(SPLIT[:1]):
        with schedule, pytest.raises(IndexError, match="thread 9000"):
            wp.launch(chatty, 10_000, [np.zeros(9000, np.int32), np.int32([0])])
        assert capfd.readouterr().out == expected, description
