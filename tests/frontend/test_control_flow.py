"""Each function here is both plain Python and kernel source, and must mean the same in both."""

import numpy as np
import pytest

import treadle as wp
from support.oracle import floats, ints, load, run, run_all, settings

CASES = []


def case(function):
    CASES.append(function)
    return function


@case
def early_returns(n):
    if n < 3:
        return 1
    doubled = 2 * n
    if n > 15:
        if n & 1:
            return doubled
        doubled += 1
    elif n == 9:
        return -1
    return doubled + 100


@case
def break_and_continue(n):
    total = 0
    for k in range(n):
        if k == 2:
            continue
        if k * k > n + 20:
            break
        total += k
    return total


@case
def continue_in_an_unrolled_loop(n):
    total = 0
    for k in range(5):
        if (n + k) & 1:
            continue
        total = total * 3 + k
    return total


@case
def break_in_a_loop_over_a_tuple(n):
    total = 0
    for k in (3, 9, 14):
        if k > n:
            break
        if k == n:
            return -5
        total += k
    else:
        total += 1000
    return total


@case
def loop_else(n):
    for k in range(2, n):
        if n // k * k == n:
            break
    else:
        k = -1
    while n > 0:
        n -= 4
        if n == 1:
            break
    else:
        k += 100
    return k


@case
def return_from_nested_loops(n):
    for a in range(n):
        for b in range(a):
            if a * b == 12:
                return a * 100 + b
            if b > 3:
                break
    return -1


@case
def else_that_continues_the_outer_loop(n):
    total = 0
    for a in range(n):
        for b in range(a):
            if b == 3:
                break
        else:
            continue
        total += a
    return total


@case
def endless_loop(n):
    steps = 0
    while True:
        if n <= 1:
            return steps
        n = 3 * n + 1 if n & 1 else n // 2
        steps += 1


@case
def swap_in_a_loop(n):
    a, b = 0, 1
    for _ in range(n):
        a, b = b, a + b
    return a


@case
def stepped_ranges(n):
    total = 0
    for k in range(n, -5, -3):
        total = total * 2 + k
    for k in range(1, 30, n + 1):
        total += k
    for k in reversed(range(2, n, 4)):
        total = total * 2 - k
    return total


@case
def assigning_the_counter_does_not_steer_the_loop(n):
    total = 0
    for k in range(n):
        n -= 1
        k *= 2
        total += k
    return total + n


@case
def a_name_keeps_its_value_from_an_earlier_iteration(n):
    for a in range(3 + n):
        for b in range(2 + n):
            if a == 1 and b == 1:
                seen = n + 7
    return seen + a + b


@case
def index_reused_after_unrolling(n):
    for k in range(3):
        n += k
    k = 20
    while k > 2:
        k //= 2
        n += k
    return n


@case
def short_circuits(n):
    total = 0
    if n != 0 and 100 // n > 9 or n == 17:
        total += 1
    if not (n == 0 or 7 // n == 0):
        total += 2
    return total + (50 // n if n else -1)


@case
def enumerate_and_zip(n):
    total = 0
    for position, (a, b) in enumerate(zip(range(n), range(9, 0, -1), strict=False), 1):
        total += position * a * b
    return total


@case
def assignment_in_a_condition(n):
    total = 0
    while (half := n // 2) > 0:
        total += half
        n = half
    return total + half


@pytest.mark.parametrize("max_unroll", [0, 16])
@pytest.mark.parametrize("function", CASES, ids=lambda function: function.__name__)
def test_control_flow_means_what_it_does_in_python(function, max_unroll):
    compiled = wp.func(function)

    @wp.kernel
    def kernel(out: wp.array[int]):
        out[wp.tid()] = compiled(wp.tid())

    with settings(max_unroll=max_unroll):
        out = run(kernel, 21, np.zeros(21, np.int32), lanes=[1, None])
    assert out.tolist() == [function(n) for n in range(21)]


def test_a_name_set_only_in_an_untaken_branch_is_zero():
    @wp.kernel
    def kernel(out: wp.array[wp.vec2]):
        i = wp.tid()
        if i == 1:
            v = wp.vec2(1.0, 2.0)
        for _ in range(i - 1):
            extra = 5.0
        out[i] = v + wp.vec2(extra)

    assert run(kernel, 3, np.ones((3, 2), "f4")).tolist() == [[0, 0], [1, 2], [5, 5]]


def test_a_literal_takes_the_type_of_the_other_branch():
    @wp.kernel
    def kernel(x: wp.array[wp.float64]):
        i = wp.tid()
        if i == 0:
            y = 0.1
        else:
            y = x[i]
        x[i] = y

    assert run(kernel, 2, np.array([5.0, 0.3])).tolist() == [0.1, 0.3]


def test_a_range_may_span_the_whole_of_its_type():
    @wp.kernel
    def kernel(low: int, high: int, out: wp.array[int]):
        count = 0
        for k in range(low, high, 2**30):
            out[count] = k
            count += 1

    wanted = [-(2**31), -(2**30), 0, 2**30, 7]
    assert run(kernel, 1, -(2**31), 2**31 - 1, ints(7, 7, 7, 7, 7)).tolist() == wanted


def test_an_atomic_in_an_update_is_evaluated_once():
    @wp.kernel
    def kernel(out: wp.array[int], n: wp.array[int]):
        t = 10
        t += wp.atomic_add(n, 0, 1)
        out[wp.atomic_add(n, 1, 1)] += t

    out, n = run_all(kernel, 1, ints(0, 0), ints(0, 0))
    assert out.tolist() == [10, 0] and n.tolist() == [1, 1]


def test_tid_gives_leading_coordinates_and_then_zeros():
    @wp.kernel
    def kernel(out: wp.array2d[wp.vec4i]):
        i, j, k = wp.tid()
        out[i, j] = wp.vec4i(wp.tid(), j, k, out.shape[3])

    out = run(kernel, (2, 3), np.ones((2, 3, 4), np.int32))
    assert out.tolist() == [[[i, j, 0, 0] for j in range(3)] for i in range(2)]


def test_arrays_can_be_chosen_at_run_time_and_may_be_absent():
    @wp.kernel
    def kernel(a: wp.array2d[float], b: wp.array[float], c: wp.array[float], out: wp.array[float]):
        i = wp.tid()
        row, other = a[i % 2], b
        for _ in range(i):
            row, other = other, row
        for value in row:
            out[i] = out[i] + value
        if c:
            out[i] = c[0]

    out = run(
        kernel, 5, floats(1, 2, 3, 4).reshape(2, 2), floats(10, 20, 30), None, np.zeros(5, "f4")
    )
    assert out.tolist() == [3, 60, 3, 60, 3]


def test_hundreds_of_early_returns_compile(tmp_path):
    tests = "".join(f"    if n == {k}:\n        return {k * k}\n" for k in range(300))
    module = load(
        tmp_path,
        f"@wp.func\ndef f(n: int):\n{tests}    return -1\n"
        "@wp.kernel\ndef kernel(x: wp.array[int]):\n    x[wp.tid()] = f(x[wp.tid()])\n",
    )
    x = ints(0, 299, 300)
    wp.launch(module.kernel, 3, [x])
    assert x.tolist() == [0, 299**2, -1]
