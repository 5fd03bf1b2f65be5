"""What is compiled, and how wide."""

import numpy as np
import pytest

import treadle as wp
from treadle._pipeline.executable import compiled_variants


@pytest.mark.parametrize("power", [0, 8])
def test_loops_that_only_gather_run_one_lane_at_a_time(power):
    @wp.kernel
    def rows(starts: wp.array[int], x: wp.array[float], w: wp.array[float], out: wp.array[float]):
        i, total = wp.tid(), 0.0
        for k in range(starts[i], starts[i + 1]):
            term = x[k]
            for _ in range(power):
                term *= x[k]
            total += term * w[k]
        out[i] = total

    ones, out = np.ones(6, np.float32), np.zeros(2, np.float32)
    wp.launch(rows, 2, [np.int32([0, 2, 6]), ones, ones, out])
    assert out.tolist() == [2, 4]
    assert ("not vectorised: its loops move more" in rows.explain()) == (power == 0)


def test_a_launch_of_no_threads_checks_its_arguments_but_compiles_no_code():
    @wp.kernel
    def fill(out: wp.array2d[float]):
        out[wp.tid(), 0] = 1.0

    wp.launch(fill, (3, 0), [wp.zeros((1, 1))])
    assert not compiled_variants(fill._program())
    with pytest.raises(TypeError, match="`out`"):
        wp.launch(fill, (3, 0), [wp.zeros(1)])


def test_much_arithmetic_outweighs_a_loop_that_gathers():
    @wp.kernel
    def rows(starts: wp.array[int], x: wp.array[float], out: wp.array[float]):
        i, total = wp.tid(), 0.0
        for k in range(starts[i], starts[i + 1]):
            total += x[k] * x[2 * k]
        out[i] = wp.sin(total) * wp.exp(total)

    assert "not vectorised" not in rows.explain()


def test_one_thread_that_loops_gets_one_lane_and_the_same_bits():
    @wp.kernel
    def series(n: int, out: wp.array[float]):
        for k in range(n):
            out[wp.tid()] = wp.sin(out[wp.tid()] + float(k))

    one, many = wp.zeros(1), wp.zeros(9)
    wp.launch(series, 1, [20, one])
    assert "the launch has one thread" in series.explain()
    wp.launch(series, 9, [20, many])
    assert "not vectorised" not in series.explain()
    assert many.list() == 9 * one.list()
