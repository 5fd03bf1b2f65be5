"""`config.verify_fp` names the line that makes a NaN or an infinity."""

import jax
import numpy as np
import pytest

import treadle as wp
from support.jax_kernels import Floats, fails_while_running
from support.oracle import LANES, floats, settings


@wp.func
def ratio(a: float, b: float):
    return a / b


@wp.kernel
def k(x: Floats, out: Floats):
    i = wp.tid()
    y = ratio(1.0, x[i] - 1.0)
    if x[i] != -4.0:
        y += wp.log(x[i])
    out[i] = y + wp.tanh(x[i] * 1000.0)


FIRST = k.func.__code__.co_firstlineno


@pytest.mark.parametrize("lanes", LANES)
@pytest.mark.parametrize(
    ("bad", "line", "text"),
    [(1, FIRST - 3, "`div` gives an infinity for 1, 0"), (-2, FIRST + 5, "`log` gives NaN for -2")],
)
def test_the_first_line_is_named(lanes, bad, line, text):
    x = np.full(20, 2, np.float32)
    x[13] = bad
    with settings(verify_fp=True, lanes=lanes):
        with pytest.raises(FloatingPointError, match=f"_fp.py:{line}, thread 13: {text}"):
            wp.launch(k, 20, [x, x.copy()])
    wp.launch(k, 20, [x, x])
    assert not np.isfinite(x[13])


def test_untaken_branches_the_library_s_insides_and_given_values_pass():
    out = floats(0, 0, 0, 0)
    with settings(verify_fp=True):
        wp.launch(k, 4, [floats(-4, 1e30, np.nan, np.inf), out])
    assert np.isfinite(out).tolist() == [True, True, False, False]


def test_a_derivative_is_checked_where_it_reaches_memory():
    @wp.kernel
    def root(x: Floats, out: Floats):
        out[wp.tid()] = x[wp.tid()] ** 0.01

    with (
        settings(verify_fp=True),
        fails_while_running("the derivative through this line is an inf"),
    ):
        jax.grad(lambda x: wp.jax_kernel(root)(x)[0].sum() * 1e30)(
            floats(1e-30)
        ).block_until_ready()
