"""The smallest kernels that break the usual ways of making atomics repeatable."""

import numpy as np
import pytest
from determinism.schedules import STRATEGIES, WIDTHS, check

import treadle as wp
from support.oracle import floats, interpret, ints


def test_a_deferred_add_does_not_overtake_a_store():
    @wp.kernel
    def overtake(a: wp.array[float], seen: wp.array[float]):
        wp.atomic_add(a, 0, 4.0)
        seen[0] = a[0]
        a[0] = -1.0

    check(overtake, 1, [floats(0), floats(0)], floats(-1), floats(4), ways=STRATEGIES)


@pytest.mark.parametrize("n", [10, 300_000])
def test_a_counting_pass_does_not_skip_a_store(n):
    @wp.kernel
    def select(tmp: wp.array[int], count: wp.array[int], slots: wp.array[int]):
        i = wp.tid()
        tmp[i] = i % 3
        if tmp[i] == 2:
            slots[wp.atomic_add(count, 0, 1)] = i

    threads = np.arange(n, dtype=np.int32)
    args = [threads * 0, ints(0), np.zeros(n // 3, np.int32)]
    check(select, n, args, threads % 3, ints(n // 3), threads[2::3], ways=WIDTHS)


def test_no_record_buffer_overflows():
    @wp.kernel
    def repeat(reps: wp.array[int], out: wp.array[float]):
        for _ in range(reps[wp.tid()]):
            wp.atomic_add(out, 0, 0.25)

    check(repeat, 3, [ints(0, 3, 40001), floats(0)], floats(10001), ways=STRATEGIES)


def test_fusion_is_the_same_in_the_interpreter_in_lanes_and_in_the_tail():
    @wp.kernel
    def residual(a: wp.array[float], c: float, out: wp.array[float]):
        i = wp.tid()
        out[i] = a[i] * a[i] - c

    args = [np.full(67, 1 + 2**-12, np.float32), 1 + 2**-11, np.zeros(67, np.float32)]
    check(residual, 67, args, np.full(67, 2**-24, np.float32), ways=WIDTHS)
    interpret(residual, 67, args)
    assert args[-1].tolist() == [2**-24] * 67


def test_an_atomic_in_an_augmented_assignment_runs_once():
    @wp.kernel
    def once(n: wp.array[int], out: wp.array[int]):
        t = 5
        t += wp.atomic_add(n, 0, 1)
        out[wp.atomic_add(n, 1, 1)] += t

    check(once, 1, [ints(0, 0), ints(0, 0)], ints(1, 1), ints(5, 0))


@wp.func
def second(first: float, second: float):
    return second


@wp.func
def add_four(a: wp.array[float], give_old: bool):
    old = wp.atomic_add(a, 0, 4.0)
    if give_old:
        return old
    return 1.0


@pytest.mark.parametrize("by_folding", [False, True], ids=["unused argument", "folded branch"])
def test_an_add_whose_result_is_optimised_away_does_not_overtake_a_store(by_folding):
    @wp.kernel
    def overtake(a: wp.array[float], seen: wp.array[float]):
        if by_folding:
            seen[1] = add_four(a, False)
        else:
            seen[1] = second(wp.atomic_add(a, 0, 4.0), 1.0)
        seen[0] = a[0]
        a[0] = -1.0

    check(overtake, 1, [floats(0), floats(0, 0)], floats(-1), floats(4, 1))
