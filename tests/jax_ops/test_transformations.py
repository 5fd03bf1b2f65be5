"""Calls under JAX's control flow, derivatives and dead-code removal."""

from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import treadle as wp
from support.jax_kernels import (
    add,
    assert_same,
    fails_while_running,
    lookup,
    numbers,
    scale,
    step,
)


def scaled(x, factor):
    return wp.jax_kernel(scale)(x, factor)[0]


def test_loops_and_branches():
    advance = wp.jax_kernel(step, 2, in_out_argnames=["state"])

    @jax.jit
    def simulate(x):
        x, history = jax.lax.scan(lambda x, rate: tuple(advance(x, rate)), x, jnp.arange(3.0))
        x = jax.lax.while_loop(lambda x: x[0] < 20, lambda x: scaled(x, 2.0), x)
        return jax.lax.cond(x[0] > 0, lambda x: scaled(x, -1.0), lambda x: x, x), history

    x, history = simulate(jnp.zeros(1))
    assert (x.tolist(), history.tolist()) == ([-24], [[0], [0], [1]])


def test_a_jitted_call_is_one_native_call_without_python():
    text = jax.jit(wp.jax_kernel(add)).lower(numbers(4), numbers(4)).as_text()
    assert text.count("custom_call") == 1
    assert "custom_call @treadle_launch" in text


def test_calls_work_with_jit_disabled():
    with jax.disable_jit():
        assert jax.jit(scaled)(jnp.ones(2), 3.0).tolist() == [3, 3]


def test_debug_nans_finds_a_kernel_s_nan():
    with jax.debug_nans(True), pytest.raises(FloatingPointError, match="treadle_launch"):
        scaled(jnp.zeros(2), np.inf).block_until_ready()


def test_subnormals_are_not_flushed_as_they_are_in_xla():
    tiny = np.full(100_000, 3e-39, np.float32)
    assert_same(jax.jit(wp.jax_kernel(add))(tiny, tiny)[0], tiny + tiny)


def test_concurrent_callers_get_their_own_answers():
    function, x = jax.jit(scaled), numbers(500_000)

    def is_right(k):
        return np.array_equal(function(x, np.float32(k)), x * k)

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(is_right, range(48)))


def test_a_kernel_off_the_differentiated_path_is_no_obstacle():
    def loss(x):
        return jnp.vdot(scaled(jax.lax.stop_gradient(x), 3.0), x)

    for function in loss, jax.jit(loss), jax.checkpoint(loss):
        assert jax.grad(function)(jnp.array([1.0, 2.0])).tolist() == [3, 6]


def test_a_custom_derivative_can_be_made_of_kernels():
    @jax.custom_vjp
    def triple(x):
        return scaled(x, 3.0)

    triple.defvjp(lambda x: (triple(x), None), lambda _, cotangent: (scaled(cotangent, 3.0),))
    jacobian = jax.jit(jax.jacrev(triple))(jnp.ones(2))
    assert jacobian.tolist() == [[3, 0], [0, 3]]


@pytest.mark.parametrize(
    "context",
    [lambda f: f, jax.vmap, lambda f: lambda x: jax.lax.fori_loop(0, 2, lambda _, x: f(x), x)],
    ids=["plain", "vmap", "loop"],
)
def test_an_unused_call_runs_only_if_it_has_a_side_effect(context):
    def run(has_side_effect):
        def discard(x):
            wp.jax_kernel(lookup, has_side_effect=has_side_effect)(x.ravel(), jnp.full(4, 99))
            return x + 1

        return jax.jit(context(discard))(jnp.zeros((2, 2))).block_until_ready()

    assert run(False).all()
    with fails_while_running("IndexError"):
        run(True)
