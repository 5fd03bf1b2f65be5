"""The derivatives that are more than a formula: lgamma's of any order, and hypot's at rest."""

import jax
import mpmath as mp
import numpy as np

import treadle as wp
from treadle._library.elementary.gamma import _polygamma


@wp.kernel
def polygammas(x: wp.array[wp.float64], out: wp.array[wp.vec4d]):
    i = wp.tid()
    for order in range(4):
        out[i][order] = _polygamma(x[i], wp.static(order))


def test_polygamma_is_accurate_on_both_sides_of_zero():
    x = np.r_[np.random.default_rng(0).uniform(-15, 15, 60), 1e-9, -1e-9, -3 + 1e-12, 1e30]
    out = np.zeros((len(x), 4))
    wp.launch(polygammas, len(x), [x, out])
    with mp.workprec(100):
        expected = [[float(mp.polygamma(order, each)) for order in range(4)] for each in x]
    np.testing.assert_allclose(out, expected, 4e-15, 1e-14)


@wp.kernel
def smooth(x: wp.array[float], out: wp.array[float]):
    distance = wp.hypot(x[0], x[1])
    out[0] = distance * distance + wp.lgamma(x[2])


def test_second_derivatives_hold_where_hypot_is_zero():
    function = wp.jax_kernel(smooth, launch_dims=1, output_dims=1)
    hessian = jax.hessian(lambda x: function(x)[0][0])(np.array([0, 0, 1], np.float32))
    np.testing.assert_allclose(hessian, np.diag([2, 2, np.pi**2 / 6]), 1e-6)
