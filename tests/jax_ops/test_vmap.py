"""`vmap` equals a loop, in one launch."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import treadle as wp
from support.jax_kernels import (
    Floats,
    Floats2d,
    add,
    assert_same,
    eagerly_and_jitted,
    lookup,
    numbers,
    reverse,
    row_sum,
    scale,
    step,
    total,
)


def looped(function, in_axes, *arguments):
    """What `vmap` must give."""
    pairs = list(zip(arguments, in_axes, strict=True))
    size = next(np.shape(x)[axis] for x, axis in pairs if axis is not None)
    members = [
        function(*(x if axis is None else np.take(x, k, axis) for x, axis in pairs))
        for k in range(size)
    ]
    return [np.stack(results) for results in zip(*members, strict=True)]


@eagerly_and_jitted
def test_elementwise_add(run):
    a, b = numbers(3, 4), numbers(3, 4, seed=1)
    (out,) = run(jax.vmap(wp.jax_kernel(add)))(a, b)
    assert_same(out, a + b)


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_row_sum_into_an_in_out_argument_batched_on_each_axis(axis):
    matrices = numbers(2, 3, 4)
    members = np.moveaxis(matrices, axis, 0)
    start = numbers(*members.shape[:2], seed=1)
    function = wp.jax_kernel(row_sum, in_out_argnames=["sums"])
    (sums,) = jax.jit(jax.vmap(function, in_axes=(axis, 0)))(matrices, start)
    assert_same(sums, start + members.sum(2))


@pytest.mark.parametrize("axis", [0, 1])
def test_lookup_in_an_unbatched_table(axis):
    table = np.arange(100, dtype=np.float32) ** 2
    indices = np.random.default_rng(0).integers(0, 100, (20, 50), np.int32)
    function = functools.partial(wp.jax_kernel(lookup), launch_dims=indices.shape[1 - axis])
    (out,) = jax.jit(jax.vmap(function, in_axes=(None, axis)))(table, indices)
    assert_same(out, np.moveaxis(table[indices], axis, 0))


def test_ten_million_ones_sum_into_an_in_out_argument():
    function = wp.jax_kernel(total, in_out_argnames=["out"])
    (out,) = jax.jit(jax.vmap(function))(jnp.ones((2, 10_000_000)), jnp.array([[0.0], [5.0]]))
    assert_same(out, np.float32([[10_000_000], [10_000_005]]))


def test_ten_million_ones_sum_into_a_pure_output():
    function = wp.jax_kernel(total, output_dims={"out": (1,)})
    (out,) = jax.jit(jax.vmap(function))(jnp.ones((2, 10_000_000)))
    assert_same(out, np.float32([[10_000_000], [10_000_000]]))


def test_members_see_their_own_shape_under_two_vmaps():
    x = np.arange(2 * 3 * 5, dtype=np.float32).reshape(2, 3, 5)
    (y,) = jax.jit(jax.vmap(jax.vmap(wp.jax_kernel(reverse))))(x)
    assert_same(y, x[..., ::-1])


def test_members_accumulate_apart():
    (out,) = jax.jit(jax.vmap(wp.jax_kernel(total, output_dims=1)))(jnp.ones((3, 4)))
    assert_same(out, np.float32([[4], [4], [4]]))


@pytest.mark.parametrize("axes", [(0, None), (1, None), (None, 0), (0, 0), (1, 0)], ids=str)
@pytest.mark.parametrize("out_axis", [0, 1])
def test_any_axes_of_in_out_arguments_and_values(axes, out_axis):
    state = {None: numbers(5), 0: numbers(3, 5), 1: numbers(5, 3)}[axes[0]]
    rate = 0.5 if axes[1] is None else np.float32([1, 2, 3])
    function = wp.jax_kernel(step, num_outputs=2, in_out_argnames=["state"])
    results = jax.jit(jax.vmap(function, axes, out_axis))(state, rate)
    for result, expected in zip(results, looped(function, axes, state, rate), strict=True):
        assert_same(result, np.moveaxis(expected, 0, out_axis))


MIXES = [(0, None), (None, 0), (0, 0)]


@pytest.mark.parametrize(("outer", "inner"), list(itertools.product(MIXES, MIXES)), ids=str)
def test_nested_vmaps_mix_batched_and_unbatched_arguments(outer, inner):
    # Equal extents, so that a confusion of axes changes values instead of raising.
    a, b = (numbers(*[3] * (1 + [outer[k], inner[k]].count(0)), seed=k) for k in range(2))

    def nested(function):
        return jax.jit(jax.vmap(jax.vmap(function, inner), outer))(a, b)[0]

    assert_same(nested(wp.jax_kernel(add)), nested(lambda a, b: [a + b]))


def test_an_unbatched_matrix_with_the_shape_of_the_batched_launch_stays_unbatched():
    @wp.kernel
    def add_first_row(x: Floats, table: Floats2d, out: Floats):
        i = wp.tid()
        out[i] = x[i] + table[0, i]

    x, table = numbers(7, 3), numbers(7, 3, seed=1)
    (out,) = jax.vmap(wp.jax_kernel(add_first_row), (0, None))(x, table)
    assert_same(out, x + table[0])


def test_vectors_and_matrices_by_value_can_be_batched():
    @wp.kernel
    def move(x: wp.array(dtype=wp.vec3), m: wp.mat33, shift: wp.vec3, y: wp.array(dtype=wp.vec3)):
        i = wp.tid()
        y[i] = m * x[i] + shift

    x, m, shift = numbers(5, 3), numbers(3, 4, 3, seed=1), numbers(3, 4, seed=2)
    (y,) = jax.jit(jax.vmap(wp.jax_kernel(move), (None, 1, 1)))(x, m, shift)
    assert_same(y, np.einsum("rbc,ic->bir", m, x) + shift.T[:, None])


@pytest.mark.parametrize("shape", [(0, 4), (3, 0), (0, 0)], ids=str)
@eagerly_and_jitted
def test_empty_batches_and_empty_members(run, shape):
    x = jnp.ones(shape)
    (out,) = run(jax.vmap(wp.jax_kernel(total, output_dims=2)))(x)
    assert_same(out, np.zeros((shape[0], 2), np.float32))
    stepped = jax.vmap(wp.jax_kernel(step, 2, in_out_argnames=["state"]), (0, None))
    assert [result.shape for result in run(stepped)(x, 1.0)] == [shape, shape]


@pytest.mark.parametrize(
    "method",
    [
        None,
        "broadcast_all",
        "expand_dims",
        "legacy_vectorized",
        "sequential",
        "sequential_unrolled",
    ],
)
def test_every_vmap_method_equals_a_loop(method):
    x, factors = numbers(4), np.float32([2, 3])
    at_wrapping = wp.jax_kernel(scale, vmap_method=method)
    at_call = functools.partial(wp.jax_kernel(scale), vmap_method=method)
    for function in at_wrapping, at_call:
        assert_same(jax.vmap(function, (None, 0))(x, factors)[0], np.outer(factors, x))


def test_nested_vmaps_are_one_launch_that_copies_no_unbatched_input():
    function = functools.partial(wp.jax_kernel(lookup), launch_dims=5)
    nested = jax.vmap(jax.vmap(function, (None, 0)), (None, 0))
    jaxpr = jax.make_jaxpr(nested)(jnp.ones(100), jnp.zeros((2, 3, 5), jnp.int32)).jaxpr
    (equation,) = jaxpr.eqns
    assert equation.primitive.name == "treadle_launch"
    assert equation.invars == jaxpr.invars


def test_a_vmap_that_does_not_reach_the_kernel_leaves_it_unbatched():
    x = numbers(4)
    out = jax.vmap(lambda k: wp.jax_kernel(reverse)(x)[0] * k)(jnp.array([1.0, 2.0]))
    assert_same(out, np.stack([x[::-1], 2 * x[::-1]]))


def test_absent_arrays_stay_absent_in_a_batch():
    @wp.kernel
    def copy_and_log(x: Floats, log: Floats, out: Floats):
        i = wp.tid()
        out[i] = x[i]
        if log:
            log[i] = x[i]

    x = numbers(3, 4)
    assert_same(jax.vmap(lambda x: wp.jax_kernel(copy_and_log)(x, None)[0])(x), x)


def test_a_launch_has_twelve_axes_at_most():
    function = wp.jax_kernel(reverse)
    for _ in range(11):
        function = jax.vmap(function)
    x = numbers(2, *[1] * 9, 2, 3)
    assert_same(function(x)[0], x[..., ::-1])
    with pytest.raises(ValueError, match="at most 12 axes"):
        jax.vmap(function)(x[None])
