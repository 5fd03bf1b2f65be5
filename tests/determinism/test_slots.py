"""An integer add whose result is used hands out slots in thread order."""

import numpy as np
import pytest
from determinism.reference import cancelling, scattered
from determinism.schedules import EVERY, NATIVE, STRATEGIES, WIDTHS, check, check_against_python

import treadle as wp
from support.oracle import ints, settings
from support.threads import run_script

N = 20_003


def zeros(*shape):
    return np.zeros(shape, np.int32)


def random_ints(high, size=N):
    return np.random.default_rng(high).integers(high, size=size, dtype=np.int32)


@wp.kernel
def compact(keep: wp.array[int], count: wp.array[int], out: wp.array[int]):
    i = wp.tid()
    if keep[i] != 0:
        out[wp.atomic_add(count, 0, 1)] = i


@pytest.mark.parametrize("n", [1, 7, 67, 400_001])
@pytest.mark.parametrize("share", [0, 0.001, 0.5, 1])
def test_compaction_keeps_thread_order_from_the_counters_value(n, share):
    keep = (np.random.default_rng(n).random(n) < share).astype(np.int32)
    kept, expected = np.flatnonzero(keep), zeros(n + 5)
    expected[5 : 5 + len(kept)] = kept
    check(compact, n, [keep, ints(5), zeros(n + 5)], ints(5 + len(kept)), expected, ways=EVERY)


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64])
def test_variable_amounts_on_computed_counters_wrap(dtype):
    @wp.kernel
    def reserve(c: wp.array[int], n: wp.array[dtype], count: wp.array[dtype], out: wp.array[dtype]):
        i = wp.tid()
        if i % 5 == 0:
            out[i] = wp.atomic_sub(count, c[i], n[i])
        else:
            out[i] = wp.atomic_add(count, c[i], n[i])

    rng, limits = np.random.default_rng(0), np.iinfo(dtype)
    for counters in (1, 13, 50_000):
        amounts, count = (rng.integers(limits.min, limits.max, n, dtype) for n in (N, counters))
        args = [random_ints(counters), amounts, count, np.zeros(N, dtype)]
        check_against_python(reserve, N, args, ways=WIDTHS if dtype is np.int64 else NATIVE)


def test_several_reservations_on_one_counter_interleave_by_thread():
    @wp.kernel
    def several(n: wp.array[int], count: wp.array[int], out: wp.array2d[int]):
        i = wp.tid()
        out[i, 0] = wp.atomic_add(count, 0, n[i])
        if n[i] > 1:
            out[i, 1] = wp.atomic_add(count, 0, 2)
        count[0] += 3
        out[i, 2] = wp.atomic_sub(count, n[i] % 2, 1)

    check_against_python(several, N, [random_ints(4), ints(9, -4), zeros(N, 3)], ways=STRATEGIES)


def test_separate_counters_in_one_kernel():
    @wp.kernel
    def split(x: wp.array[int], low: wp.array[int], high: wp.array[int], out: wp.array[int]):
        i = wp.tid()
        if x[i] < 2:
            out[wp.atomic_add(low, 0, 1)] = i
        else:
            out[wp.atomic_sub(high, 0, 1) - 1] = i

    check_against_python(split, N, [random_ints(5), ints(0), ints(N), zeros(N)])


@wp.func
def take(count: wp.array[int], which: int):
    return wp.atomic_add(count, which, 1)


@wp.func
def put(out: wp.array[int], slot: int, value: int):
    out[slot] = value


@wp.func
def emit(count: wp.array2d[int], out: wp.array2d[int], thread: int, n: int):
    for k in range(n):
        if (thread + k) % 4 == 0:
            continue
        if k == 5:
            return
        put(out[k % 2], take(count[k % 2], 1), thread * 8 + k)


def test_loops_helpers_and_arguments():
    @wp.kernel
    def expand(n: wp.array[int], count: wp.array2d[int], out: wp.array2d[int]):
        i = wp.tid()
        emit(count, out, i, n[i])

    args = [random_ints(8), zeros(2, 2), zeros(2, 3 * N)]
    check_against_python(expand, N, args, ways=WIDTHS)


@wp.kernel
def number(x: wp.array2d[int], count: wp.array[int], rows: wp.array[int], out: wp.array3d[int]):
    i, j = wp.tid()
    if x[i, j] != 0:
        out[i, j, 0] = wp.atomic_add(count, 0, x[i, j])
        out[i, j, 1] = wp.atomic_add(rows, i, 1)


@pytest.mark.parametrize("shape", [(5001, 3), (151, 101)])
def test_thread_order_is_row_major(shape):
    args = [random_ints(3, shape), ints(0), zeros(shape[0]), zeros(*shape, 2)]
    check_against_python(number, shape, args, ways=STRATEGIES)


def test_other_effects_happen_once():
    @wp.kernel
    def busy(x: wp.array[int], y: wp.array[int], tally: wp.array[int], count: wp.array[int]):
        i = wp.tid()
        y[i] = y[i] * 3 + 1
        tally[x[i]] += 1
        if x[i] != 1:
            y[i] = y[i] + wp.atomic_add(count, 0, x[i])
        wp.atomic_add(tally, 5, 2)

    check_against_python(busy, N, [random_ints(5), random_ints(9), zeros(6), ints(0)], ways=WIDTHS)


def test_a_reservation_may_depend_on_what_the_thread_overwrites():
    @wp.kernel
    def in_place(count: wp.array[int], x: wp.array[int]):
        i = wp.tid()
        x[i] = wp.atomic_add(count, 0, x[i])

    x = random_ints(9, 200_000)
    ends = np.cumsum(x, dtype=np.int32)
    check(in_place, len(x), [ints(0), x], ends[-1:], ends - x)


def test_a_reservation_may_depend_on_an_earlier_slot():
    @wp.kernel
    def chained(first: wp.array[int], second: wp.array[int], out: wp.array[int]):
        i = wp.tid()
        slot = wp.atomic_add(first, 0, 1 + i % 3)
        if slot % 2 == 0:
            out[i] = wp.atomic_add(second, slot % 3, slot % 5)

    check_against_python(chained, N, [ints(0), zeros(3), zeros(N)])


def test_a_thread_may_stop_at_a_full_buffer():
    @wp.kernel
    def bounded(count: wp.array[int], dropped: wp.array[int], out: wp.array[int]):
        i = wp.tid()
        for _ in range(i % 3):
            slot = wp.atomic_add(count, 0, 1)
            if slot >= out.shape[0]:
                dropped[0] += 1
                return
            out[slot] = i

    check_against_python(bounded, N, [ints(0), ints(0), zeros(N // 2)])


def test_a_thread_sees_the_counter_that_it_set_and_moved():
    @wp.kernel
    def private(count: wp.array[int], out: wp.array2d[int]):
        i = wp.tid()
        count[i] = i
        out[i, 0] = wp.atomic_add(count, i, 2)
        out[i, 1] = count[i]

    check_against_python(private, N, [zeros(N), zeros(N, 2)])


def test_vectors_of_counters():
    @wp.kernel
    def pairs(n: wp.array[wp.vec2i], count: wp.array[wp.vec2i], out: wp.array[wp.vec2i]):
        i = wp.tid()
        out[i] = wp.atomic_add(count, i % 3, n[i])

    check_against_python(pairs, N, [random_ints(5, (N, 2)), zeros(3, 2), zeros(N, 2)])


def test_sums_and_slots_share_a_kernel():
    @wp.kernel
    def both(x: wp.array[float], count: wp.array[int], out: wp.array[int], sums: wp.array[float]):
        i = wp.tid()
        sums[0] += x[i]
        if x[i] > 0.0:
            slot = wp.atomic_add(count, 0, 1)
            out[slot] = i
            sums[1 + slot // 4] += x[i]

    _, x = cancelling(np.random.default_rng(1), np.float32, N, 1)
    kept, start = np.flatnonzero(x > 0).astype(np.int32), np.zeros(N, np.float32)
    cells = np.concatenate([zeros(N), 1 + np.arange(len(kept)) // 4])
    sums = scattered(start, cells, np.concatenate([x, x[kept]]))
    check(both, N, [x, ints(0), kept * 0, start], ints(len(kept)), kept, sums, ways=STRATEGIES)


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_the_first_thread_to_fail_is_blamed(threads):
    keep = np.ones(300_000, np.int32)
    with settings(num_threads=threads):
        with pytest.raises(IndexError, match="thread 200000: index 200000 .* `out`"):
            wp.launch(compact, len(keep), [keep, ints(0), zeros(200_000)])
        # Counting meets the end of `keep`, but in thread order `out` fills up before that.
        with pytest.raises(IndexError, match="thread 1024: index 1024 .* `out`"):
            wp.launch(compact, len(keep), [keep[:250_000], ints(0), zeros(1024)])


# In a process of its own, since a count that ran past the failed check would hang or crash.
_FAILING_LAUNCHES = """
    import signal
    import numpy as np
    import treadle as wp

    @wp.kernel
    def march(step: wp.array[float], count: wp.array[int], out: wp.array[float]):
        t = 0.0
        while t < 1.0:
            out[wp.atomic_add(count, 0, 1)] = t
            t += step[wp.tid()]

    @wp.kernel
    def look_up(x: wp.array[float], count: wp.array[int], out: wp.array[float]):
        i = wp.tid()
        k = int(x[i])
        assert k < x.shape[0]
        out[i] = wp.sqrt(wp.sqrt(float(wp.atomic_add(count, 0, int(x[k])))))

    signal.alarm(20)
    wp.config.num_threads, wp.config.check_bounds = 4, {check_bounds}
    n = 2_000_000
    x, out = np.full(n, 0.5, np.float32), np.zeros(2 * n, np.float32)
    x[n // 4 :] = {bad_value}
    for _ in range(5):
        try:
            wp.launch({kernel}, n, [x, np.zeros(1, np.int32), out])
        except (IndexError, AssertionError) as error:
            print(error)
"""


def test_a_runaway_loop_ends_at_the_end_of_its_output(tmp_path):
    source = _FAILING_LAUNCHES.format(kernel="march", bad_value=0, check_bounds=True)
    assert run_script(tmp_path, source).count("thread 500000: index 4000000") == 5


def test_an_assertion_guards_an_unchecked_load(tmp_path):
    source = _FAILING_LAUNCHES.format(kernel="look_up", bad_value=2e8, check_bounds=False)
    assert run_script(tmp_path, source).count("thread 500000: assertion failed") == 5


@pytest.mark.parametrize("share", [0.05, 0.5, 0.97])
@pytest.mark.parametrize(("start", "room"), [(0, 600), (3, 100), (-20, 600)])
def test_lanes_that_take_slots_together_touch_no_other_cell(share, start, room):
    @wp.kernel
    def keep(x: wp.array[float], room: int, count: wp.array[int], out: wp.array[float]):
        i = wp.tid()
        if x[i] > 0.0:
            slot = wp.atomic_add(count, 0, 1)
            if slot < room:
                out[slot] = x[i]

    x = np.random.default_rng(0).random(500, np.float32) + np.float32(share - 1)
    slots, wanted = start + np.arange(np.count_nonzero(x > 0)), np.full(600, -1, np.float32)
    wanted[slots[slots < room]] = x[x > 0][slots < room]
    check(keep, 500, [x, room, np.int32([start]), np.full_like(wanted, -1)], wanted)
