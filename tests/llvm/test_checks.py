import re

import numpy as np
import pytest

import treadle as wp
from support.oracle import LANES, floats, interpret, ints, run, settings


@wp.kernel
def scatter(index: wp.array[wp.int64], out: wp.array[float]):
    out[index[wp.tid()]] = 1.0


@wp.func
def peek(grid: wp.array2d[float], i: int, j: int):
    return grid[i, j]


@wp.func(inline=False)
def peek_by_call(grid: wp.array2d[float], i: int, j: int):
    return grid[i, j]


def failures(kernel, dim, args, exception):
    """The error's text, on which the interpreter and all widths agree."""
    with pytest.raises(exception) as caught:
        interpret(kernel, dim, args)
    for lanes in LANES:
        with settings(lanes=lanes), pytest.raises(exception, match=re.escape(str(caught.value))):
            wp.launch(kernel, dim, args)
    return str(caught.value)


@pytest.mark.parametrize("bad", [10, -11, 2**32, -(2**63)])
def test_a_bad_index_is_named_and_touches_nothing(bad):
    memory, index = np.zeros(30, "f4"), np.arange(20) % 10
    index[13] = bad
    line = scatter.func.__code__.co_firstlineno + 2
    assert failures(scatter, 20, [index, memory[10:20]], IndexError) == (
        f"kernel `scatter` at {__file__}:{line}, thread 13: "
        f"index {bad} is out of bounds for `out` with shape (10,)"
    )
    assert not memory[:10].any() and not memory[20:].any()
    assert run(scatter, 1, np.array([-1]), floats(0, 0)).tolist() == [0, 1]


@pytest.mark.parametrize("helper", [peek, peek_by_call])
def test_each_axis_is_checked_on_its_own(helper):
    @wp.kernel
    def kernel(grid: wp.array2d[float], out: wp.array2d[float]):
        i, j = wp.tid()
        out[i, j] = helper(grid, i, i + j)

    text = failures(kernel, (2, 20), [np.zeros((3, 20), "f4"), np.zeros((2, 20), "f4")], IndexError)
    assert text.endswith(
        "(1, 19): index 20 is out of bounds for axis 1 of `grid` with shape (3, 20)"
    )


def test_a_launch_larger_than_its_array_fails_at_the_first_spare_thread():
    @wp.kernel
    def kernel(out: wp.array[int]):
        out[wp.tid()] = 1

    for size in (0, 5, 16, 21):
        assert f"thread {size}: index {size} " in failures(
            kernel, 40, [np.zeros(size, "i4")], IndexError
        )


def test_a_component_index_is_checked():
    @wp.kernel
    def kernel(out: wp.array[float]):
        v = wp.vec3(1.0)
        out[wp.tid()] = v[wp.tid()]

    assert "index 3 is out of bounds for `v`" in failures(
        kernel, 4, [np.zeros(4, "f4")], IndexError
    )


def test_integer_division_by_zero_raises():
    @wp.kernel
    def kernel(x: wp.array[int]):
        x[0] = 100 % (wp.tid() - 11) * 0

    assert "thread 11: integer division by zero" in failures(
        kernel, 20, [ints(0)], ZeroDivisionError
    )


def test_an_assertion_raises_with_its_text():
    @wp.kernel
    def kernel(limit: int):
        assert wp.tid() < limit, "too {many}"

    text = failures(kernel, 20, [9], AssertionError)
    assert text.endswith("thread 9: assertion failed: wp.tid() < limit: too {many}")


def test_inactive_lanes_never_fail():
    @wp.kernel
    def kernel(x: wp.array[int], nothing: wp.array[int], out: wp.array[int]):
        i = wp.tid()
        if 3 <= i < 8:
            out[i] = x[i - 3] + 60 / (i - 2) + x[(i - 3) * (i - 7) // 4]
        if i > 100:
            out[i] = nothing[0] / 0

    out = run(kernel, 13, ints(0, 1, 2, 3, 4), None, np.zeros(13, "i4"))
    assert out[3:8].tolist() == [60, 35, 26, 22, 16]


def test_without_checks_negative_indices_still_wrap():
    @wp.kernel
    def kernel(x: wp.array[int], out: wp.array[int]):
        out[wp.tid()] = x[wp.tid() - 10]

    x = np.arange(30, dtype="i4")
    with settings(check_bounds=False):
        assert run(kernel, 30, x, x).tolist() == np.roll(x, 10).tolist()
