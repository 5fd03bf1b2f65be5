"""Patterns whose gradients kernel languages are known to get wrong, in both of JAX's modes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import treadle as wp
from support.jax_kernels import Floats, Floats2d, assert_same


def assert_gradient(function, x, expected):
    """Of the sum of the first result."""
    x, expected = np.float32(x), np.float32(expected)

    def loss(x):
        return function(x)[0].sum()

    backward, forward = jax.jit(lambda x: (jax.grad(loss)(x), jax.jacfwd(loss)(x)))(x)
    assert_same(backward, expected)
    assert_same(forward, expected)


@wp.kernel
def sum_then_square(x: Floats, y: Floats):
    t = float(1.0)
    for k in range(x.shape[0]):
        t += x[k]
    y[0] = t * t


@wp.kernel
def continue_and_break(x: Floats, y: Floats):
    p = float(1.0)
    for k in range(x.shape[0]):
        if x[k] < 0.0:
            continue
        if x[k] > 9.0:
            break
        p *= x[k]
    y[0] = p


@wp.kernel
def nested_stepped_loops(x: Floats, y: Floats):
    p = float(1.0)
    for a in range(x.shape[0], 0, -2):
        for b in range(a):
            p *= x[b]
    y[0] = p


@wp.kernel
def until_converged(x: Floats, y: Floats):
    v = x[0]
    while v < 50.0:
        v *= x[0]
    y[0] = v


@wp.kernel
def component_assignment(x: Floats, y: Floats):
    v = wp.vec2(x[0], 1.0)
    v[0] *= x[0]
    v[0] += x[0]
    y[0] = v[0]


@wp.kernel
def local_array(x: Floats, y: Floats):
    products = wp.zeros(shape=4, dtype=float)
    products[0] = 1.0
    for k in range(x.shape[0]):
        products[k + 1] = products[k] * x[k]
    y[0] = products[3] + products[1]


@wp.kernel
def float_remainder(x: Floats, y: Floats):
    y[0] = 7.5 % x[0]


@pytest.mark.parametrize(
    ("kernel", "x", "expected"),
    [
        (sum_then_square, [1, 2, 4], [16, 16, 16]),
        (continue_and_break, [2, -1, 3, 5, 10, 7], [15, 0, 10, 6, 0, 0]),
        (nested_stepped_loops, [2, 3, 5], [60, 20, 12]),
        (until_converged, [3], [108]),
        (component_assignment, [4], [9]),
        (local_array, [2, 3, 5], [16, 10, 6]),
        (float_remainder, [3], [-2]),
    ],
    ids=lambda value: getattr(value, "key", ""),
)
def test_the_gradient_of_one_thread(kernel, x, expected):
    assert_gradient(wp.jax_kernel(kernel, launch_dims=1), x, expected)


def test_an_untaken_branch_leaks_no_nan():
    @wp.kernel
    def root(x: Floats, y: Floats):
        i = wp.tid()
        y[i] = wp.sqrt(x[i]) if x[i] > 0.0 else 3.0 * x[i]

    assert_gradient(wp.jax_kernel(root), [4, 0, -9] * 7, [0.25, 3, 3] * 7)


def test_a_spare_launch_axis_does_not_multiply_the_gradient():
    @wp.kernel
    def cube(a: Floats2d, b: Floats2d):
        c = wp.tid()
        for r in range(a.shape[0]):
            b[r, c] = a[r, c] * a[r, c] * a[r, c]

    assert_gradient(wp.jax_kernel(cube), np.full((3, 3), 2), np.full((3, 3), 12))


def test_an_in_out_argument_is_differentiated_at_its_old_value():
    @wp.kernel
    def multiply(k: Floats, v: Floats):
        i = wp.tid()
        v[i] = v[i] * k[i]

    function = wp.jax_kernel(multiply, in_out_argnames=["v"])
    k, v = jnp.array([5.0, 7.0]), jnp.array([2.0, 3.0])
    assert_gradient(lambda k: function(k, v), k, v)
    assert_gradient(lambda v: function(k, v), v, k)


def test_an_overwritten_input_is_kept_for_the_backward_pass():
    @wp.kernel
    def square(u: Floats):
        i = wp.tid()
        u[i] = u[i] * u[i]

    function = wp.jax_kernel(square, in_out_argnames=["u"])
    assert_gradient(lambda x: function(*function(x)), [3], [108])


def test_a_missing_neighbour_gets_no_gradient():
    @wp.kernel
    def roots(table: wp.array2d(dtype=int), values: Floats, sums: Floats):
        i = wp.tid()
        for k in range(table.shape[1]):
            if table[i, k] >= 0:
                sums[i] += wp.sqrt(values[table[i, k]])

    function = wp.jax_kernel(roots, launch_dims=2)
    table = jnp.array([[0, 1], [1, -1]])
    assert_gradient(lambda values: function(table, values), [4, 9, 0], [1 / 4, 1 / 3, 0])


def test_a_scatter_starts_clean_in_every_step_of_a_backward_scan():
    @wp.kernel
    def histogram(w: Floats, bins: wp.array(dtype=int), h: Floats):
        i = wp.tid()
        h[bins[i]] += w[i]

    def run(w):
        def body(carry, _):
            return carry, wp.jax_kernel(histogram)(w, jnp.array([2, 0, 2]))[0] ** 2

        return jax.lax.scan(body, 0, length=100)[1:]

    assert_gradient(run, [1, 2, 4], [1000, 400, 1000])
