"""What a call returns: shapes, zeroed outputs and changed copies."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import treadle as wp
from support.jax_kernels import (
    Floats,
    Floats2d,
    Ints,
    add,
    assert_same,
    eagerly_and_jitted,
    numbers,
    reverse,
    row_sum,
    step,
    total,
)


@wp.kernel
def count(out: Ints):
    i = wp.tid()
    out[i] = i + 1


@wp.kernel
def add_reversed(source: Floats, target: Floats):
    i = wp.tid()
    target[i] = target[i] + source[source.shape[0] - 1 - i]


def repeated(function, *arguments):
    """The first result of each of 100 calls, between which XLA reuses and dirties its buffers."""

    def body(zero, _):
        result = function(*(x + zero.astype(x.dtype) for x in arguments))[0]
        dirty = jax.lax.optimization_barrier(result + 7)
        return jax.lax.optimization_barrier(zero), dirty - 7

    return jax.jit(lambda zero: jax.lax.scan(body, zero, length=100)[1])(jnp.int32(0))


@eagerly_and_jitted
def test_results_are_a_list_of_in_out_arguments_and_then_outputs(run):
    state = jnp.array([1.0, 2.0])
    results = run(wp.jax_kernel(step, num_outputs=2, in_out_argnames=["state"]))(state, 10.0)
    assert isinstance(results, list)
    assert [result.tolist() for result in results] == [[11, 12], [1, 2]]


def test_in_out_results_follow_the_kernel_s_order():
    @wp.kernel
    def bump(a: Floats, amount: float, b: Ints):
        i = wp.tid()
        a[i] = a[i] + amount
        b[i] = b[i] + 1

    a, b = wp.jax_kernel(bump, 2, in_out_argnames=("b", "a"))(jnp.zeros(2), 0.5, jnp.arange(2))
    assert (a.tolist(), b.tolist()) == ([0.5, 0.5], [1, 2])


@pytest.mark.parametrize("convert", [jnp.array, np.array], ids=["jax", "numpy"])
@eagerly_and_jitted
def test_the_caller_s_in_out_array_stays_as_it_was(run, convert):
    start = numbers(1000)
    target = convert(start)
    function = wp.jax_kernel(add_reversed, in_out_argnames=["target"])
    assert_same(run(function)(jnp.ones(1000), target)[0], start + 1)
    assert_same(target, start)


def test_a_constant_in_out_argument_is_fresh_at_each_call():
    start = np.float32([1])
    function = jax.jit(lambda x: wp.jax_kernel(total, in_out_argnames=["out"])(x, start)[0])
    assert [function(jnp.ones(4)).tolist() for _ in range(3)] == [[5], [5], [5]]


def test_a_donated_in_out_argument_is_updated_in_place():
    function = wp.jax_kernel(add_reversed, in_out_argnames=["target"])
    target = jnp.arange(1000.0) + 1
    address = target.unsafe_buffer_pointer()
    (result,) = jax.jit(function, donate_argnames="target")(jnp.ones(1000), target)
    assert_same(result, np.arange(1000, dtype=np.float32) + 2)
    assert target.is_deleted()
    assert result.unsafe_buffer_pointer() == address


@pytest.mark.parametrize(
    "context",
    [
        lambda f: f,
        jax.jit,
        lambda f: jax.jit(f, donate_argnums=0),
        lambda f: jax.jit(lambda x: f(-x) * -1),
        lambda f: jax.jit(lambda x: jax.lax.fori_loop(0, 2, lambda _, x: f(x), x) / 2),
    ],
    ids=["eager", "jit", "donated", "temporary", "loop"],
)
def test_an_array_passed_as_input_and_as_in_out_is_two_arrays(context):
    function = wp.jax_kernel(add_reversed, in_out_argnames=["target"])
    x = numbers(1000)
    assert_same(context(lambda x: function(x, x)[0])(jnp.array(x) + 0), x + x[::-1])


@eagerly_and_jitted
def test_an_array_passed_for_two_in_out_arguments_gives_two_copies(run):
    @wp.kernel
    def diverge(up: Floats, down: Floats):
        i = wp.tid()
        up[i] = up[i] + 1.0
        down[i] = down[i] - 1.0

    function = wp.jax_kernel(diverge, 2, in_out_argnames=["up", "down"])
    up, down = run(lambda x: function(*[x * 2] * 2))(jnp.ones(3))
    assert (up.tolist(), down.tolist()) == ([3, 3, 3], [1, 1, 1])


def test_an_array_can_be_two_inputs():
    x = jnp.arange(3.0)
    assert wp.jax_kernel(add)(x, x)[0].tolist() == [0, 2, 4]


@pytest.mark.parametrize("batched", [False, True])
def test_a_histogram_starts_at_zero_at_every_step_of_a_scan(batched):
    @wp.kernel
    def histogram(bins: Ints, w: Floats, h: Floats):
        i = wp.tid()
        h[bins[i]] += w[i]

    function = wp.jax_kernel(histogram)
    bins, w, expected = jnp.array([2, 0, 2]), jnp.array([1.0, 2.0, 4.0]), np.float32([2, 0, 5])
    if batched:
        function, expected = jax.vmap(function), np.stack([expected, 2 * expected])
        bins, w = jnp.stack([bins, bins]), jnp.stack([w, 2 * w])
    assert_same(repeated(function, bins, w), np.stack([expected] * 100))


@pytest.mark.parametrize(("threads", "size"), [(3, 3), (2, 5), (0, 4)])
def test_cells_that_no_thread_reaches_are_zero(threads, size):
    function = wp.jax_kernel(reverse, launch_dims=threads, output_dims=size)
    expected = np.float32([1] * threads + [0] * (size - threads))
    assert_same(repeated(function, jnp.ones(5)), np.stack([expected] * 100))


def test_an_output_is_zero_if_a_spare_launch_axis_is_empty():
    function = wp.jax_kernel(reverse, launch_dims=(3, 0))
    assert_same(repeated(function, jnp.ones(3)), np.zeros((100, 3), np.float32))


def test_cells_that_a_condition_skips_are_zero():
    @wp.kernel
    def positives(x: Floats, out: Floats):
        i = wp.tid()
        if x[i] > 0.0:
            out[i] = x[i]

    xs = numbers(50, 16)
    out = jax.jit(lambda xs: jax.lax.map(wp.jax_kernel(positives), xs))(xs)[0]
    assert_same(out, np.maximum(xs, 0))


def test_a_large_output_is_zero_to_its_last_cell():
    size = 1_000_003
    fill = wp.jax_kernel(count)

    @jax.jit
    def sums(_):
        def body(_, __):
            (full,) = fill(launch_dims=size)
            (sparse,) = fill(launch_dims=2, output_dims=size)
            return None, (jnp.count_nonzero(full), jnp.count_nonzero(sparse))

        return jax.lax.scan(body, None, length=3)[1]

    assert [counts.tolist() for counts in sums(0)] == [[size] * 3, [2] * 3]


@pytest.mark.parametrize("dims", [3, (3,), [3], np.int64(3), np.array([3])], ids=repr)
def test_dims_are_ints_tuples_or_lists_at_wrapping_or_at_the_call(dims):
    assert wp.jax_kernel(count, launch_dims=dims)()[0].tolist() == [1, 2, 3]
    assert wp.jax_kernel(count, launch_dims=9)(launch_dims=dims)[0].tolist() == [1, 2, 3]
    assert wp.jax_kernel(count, launch_dims=2, output_dims=dims)()[0].tolist() == [1, 2, 0]
    function = wp.jax_kernel(count, launch_dims=2, output_dims=9)
    assert function(output_dims={"out": dims})[0].tolist() == [1, 2, 0]


def test_without_inputs_the_first_array_is_an_output():
    assert wp.jax_kernel(count, output_dims=2)()[0].tolist() == [1, 2]


def test_dims_can_be_static_arguments():
    function = jax.jit(wp.jax_kernel(count), static_argnames="launch_dims")
    assert function(launch_dims=2)[0].tolist() == [1, 2]


def test_outputs_that_a_dict_leaves_out_keep_their_default():
    @wp.kernel
    def three(x: Floats, a: Floats, b: Floats, c: Floats):
        a[0] = x[0]

    function = wp.jax_kernel(three, 3, output_dims={"a": 1, "b": 2})
    assert [out.shape for out in function(jnp.ones(1), output_dims={"a": 5})] == [(5,), (2,), (1,)]


def test_an_output_of_another_rank_is_shaped_like_the_first_input_of_its_rank():
    @wp.kernel
    def scale_rows(factors: Floats, matrix: Floats2d, other: Floats2d, out: Floats2d):
        i = wp.tid()
        for j in range(matrix.shape[1]):
            out[i, j] = factors[i] * matrix[i, j]

    factors, matrix = numbers(3), numbers(3, 5, seed=1)
    (out,) = wp.jax_kernel(scale_rows)(factors, matrix, numbers(2, 2))
    assert_same(out, factors[:, None] * matrix)


def test_output_dims_may_restate_the_shape_of_an_in_out_argument():
    function = wp.jax_kernel(row_sum, in_out_argnames=["sums"], output_dims={"sums": 2})
    assert function(jnp.ones((2, 3)), jnp.ones(2))[0].tolist() == [4, 4]


@pytest.mark.parametrize("output_dims", [None, (2, 4), (2, 4, 2, 3)], ids=str)
def test_components_are_trailing_axes(output_dims):
    mat23 = wp.types.matrix((2, 3), float)

    @wp.kernel
    def outer(a: wp.array2d(dtype=wp.vec2), b: wp.vec3, out: wp.array2d(dtype=mat23)):
        i, j = wp.tid()
        u, v = a[i, j].x * b, a[i, j].y * b
        out[i, j] = mat23(u.x, u.y, u.z, v.x, v.y, v.z)

    a, b = numbers(2, 4, 2), numbers(3, seed=1)
    assert_same(wp.jax_kernel(outer)(a, b, output_dims=output_dims)[0], a[..., None] * b)


@eagerly_and_jitted
def test_empty_arrays(run):
    empty = jnp.zeros(0)
    assert_same(run(wp.jax_kernel(add))(empty, empty)[0], empty)
    function = run(wp.jax_kernel(total, in_out_argnames=["out"]))
    assert function(empty, jnp.array([3.0]))[0].tolist() == [3]
    assert function(empty, empty)[0].shape == (0,)


def test_a_transposed_operand_is_read_by_its_indices():
    matrix = numbers(3, 5)
    sums = jax.jit(lambda m: wp.jax_kernel(row_sum, output_dims=5)(m.T)[0])(matrix)
    assert_same(sums, matrix.sum(0))
