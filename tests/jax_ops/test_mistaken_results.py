"""A call whose results could only be zeros, or its arguments unchanged, says what to write."""

import jax
import jax.numpy as jnp
import pytest

import treadle as wp

if jax.__version_info__ < (0, 8):
    pytest.skip("needs JAX 0.8 or later", allow_module_level=True)

Floats = wp.array[float]
X = [1.0, 2.0]
in_both_modes = pytest.mark.parametrize(
    "mode", [wp.JaxCallableGraphMode.JAX, wp.JaxCallableGraphMode.NONE]
)


@wp.kernel
def add_to(x: Floats, y: Floats):
    x[wp.tid()] += y[wp.tid()]


def test_a_pure_output_that_a_kernel_only_reads():
    with pytest.raises(TypeError, match="`y`: this pure output is read and never written"):
        wp.jax_kernel(add_to, num_outputs=2, in_out_argnames=["x"])(jnp.array(X))


def test_output_dims_cannot_resize_an_in_out_argument():
    add, x = wp.jax_kernel(add_to, in_out_argnames=["x"]), jnp.array(X)
    assert add(x, x, output_dims=2)[0].tolist() == [2, 4]
    with pytest.raises(ValueError, match="an in-out argument keeps its shape"):
        add(x, x, output_dims=1)


def test_a_pure_output_that_a_callable_only_reads():
    def step(x: Floats, y: Floats):
        wp.launch(add_to, len(x), [x, y])

    with pytest.raises(TypeError, match="`y`: this pure output is read and never written"):
        wp.jax_callable(step, num_outputs=2, in_out_argnames=["x"])(jnp.array(X))


@in_both_modes
def test_a_callable_that_returns_a_value(mode):
    def double(x: Floats, out: Floats):
        return 2.0 * x

    with pytest.raises(Exception, match=r"returns a value.*wp.copy\(out"):
        jax.block_until_ready(wp.jax_callable(double, graph_mode=mode)(jnp.array(X)))


@in_both_modes
def test_a_callable_may_return_its_outputs(mode):
    def negate(x: Floats, out: Floats):
        return wp.map(wp.neg, x, out=out)

    assert wp.jax_callable(negate, graph_mode=mode)(jnp.array(X))[0].tolist() == [-1, -2]


@in_both_modes
def test_a_callable_that_assigns_to_the_name_of_its_output(mode):
    def double(x: Floats, out: Floats):
        out = wp.clone(x)
        out *= 2.0

    with pytest.raises(TypeError, match=r"the name `out` at .*test_mistaken_results.py:\d+"):
        wp.jax_callable(double, graph_mode=mode)(jnp.array(X))


def test_a_callable_that_assigns_to_the_name_of_an_in_out_argument():
    def grow(x: Floats):
        for _ in range(2):
            x = x * 2.0

    with pytest.raises(TypeError, match="assigns to the name `x`"):
        wp.jax_callable(grow, in_out_argnames=["x"])(jnp.array(X))


@pytest.mark.parametrize("steps", [0, 2])
def test_names_may_be_swapped_and_given_views(steps):
    def grow(x: Floats, steps: int, out: Floats):
        out = out.reshape(-1)
        out.fill_(1.0)
        other = wp.zeros_like(x)
        for _ in range(steps):
            wp.map(lambda v: v + v, x, out=other)
            x, other = other, x

    x, out = wp.jax_callable(grow, 2, in_out_argnames=["x"])(jnp.array(X), steps)
    assert (x.tolist(), out.tolist()) == ([2**steps, 2 * 2**steps], [1, 1])
