"""JAX's derivatives of kernels, against those of the same functions in `jax.numpy`."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads

import treadle as wp
from support.jax_kernels import (
    Floats,
    Floats2d,
    Ints,
    add,
    assert_same,
    count_compilations,
    fails_while_running,
    lookup,
    numbers,
    row_sum,
    scale,
    step,
    total,
)
from treadle._functional.signature import Role
from treadle._jax import attribute as attributes
from treadle._jax import targets


@wp.kernel
def mix(x: Floats, gain: float, state: Floats, energy: Floats):
    i = wp.tid()
    neighbour = x[(i + 1) % x.shape[0]]
    state[i] = state[i] * x[i] + gain * neighbour
    energy[0] += state[i] * neighbour


def mixed(x, gain, state):
    return tuple(wp.jax_kernel(mix, 2, output_dims=1, in_out_argnames=["state"])(x, gain, state))


def mixed_in_jax(x, gain, state):
    neighbour = jnp.roll(x, -1)
    state = state * x + gain * neighbour
    return state, jnp.sum(state * neighbour, keepdims=True)


def small(*shape, seed):
    """Whole numbers whose low powers are exact, so that derivatives can be compared bit for bit."""
    return jnp.asarray(numbers(*shape, seed=seed) % 5 - 2)


ARGUMENTS = small(5, seed=1), jnp.float32(2), small(5, seed=2)
ALL = (0, 1, 2)


def summed(function):
    return lambda *arguments: sum(jnp.sum(result**2) for result in function(*arguments))


def assert_trees_same(actual, expected):
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    jax.tree.map(assert_same, actual, expected)


def launches(function, *arguments):
    """The launches that are left in a function once JAX has removed dead code."""
    encode, seen = attributes.of_launch, []

    def record(launch, *rest):
        seen.append(launch)
        return encode(launch, *rest)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(attributes, "of_launch", record)
        jax.jit(lambda *xs: function(*xs)).lower(*arguments)
    return seen


def roles_of(launch):
    pairs = zip(launch.program.parameters, launch.roles, strict=True)
    return {parameter.name: role for parameter, role in pairs if role is not Role.ABSENT}


def pulled_back(function, *arguments):
    results, pull = jax.vjp(function, *arguments)
    return pull(results)


def linearized_and_transposed(function, *arguments):
    results, linear = jax.linearize(function, *arguments)
    return linear(*arguments), jax.linear_transpose(linear, *arguments)(results)


def gradient_norm(function):
    return lambda *arguments: sum(map(jnp.sum, jax.grad(summed(function), ALL)(*arguments)))


def scanned(function):
    def run(x, gain, state):
        return jax.lax.scan(lambda s, k: function(x, gain * k, s), state, jnp.array([1.0, -1.0]))

    return run


def in_a_branch(function):
    def idle(x, gain, state):
        return x, state[:1]

    def run(*arguments):
        return jax.lax.cond(arguments[1] > 0, function, idle, *arguments)

    return run


TRANSFORMATIONS = {
    "grad": lambda f: jax.value_and_grad(summed(f), ALL),
    "grad by the scalar": lambda f: jax.grad(summed(f), 1),
    "grad of one result": lambda f: jax.grad(lambda *xs: f(*xs)[1][0], ALL),
    "vjp": lambda f: functools.partial(pulled_back, f),
    "jvp": lambda f: lambda *xs: jax.jvp(f, xs, xs),
    "linearize": lambda f: functools.partial(linearized_and_transposed, f),
    "jacfwd": lambda f: jax.jacfwd(f, ALL),
    "jacrev": lambda f: jax.jacrev(f, ALL),
    "hessian": lambda f: jax.hessian(summed(f), ALL),
    "grad of grad": lambda f: jax.grad(gradient_norm(f), ALL),
    "grad of jvp": lambda f: jax.grad(lambda *xs: jax.jvp(summed(f), xs, xs)[1], ALL),
    "grad of jit": lambda f: jax.grad(summed(jax.jit(f)), ALL),
    "checkpoint": lambda f: jax.grad(summed(jax.checkpoint(f)), ALL),
    "cond": lambda f: jax.grad(summed(in_a_branch(f)), ALL),
    "scan": lambda f: jax.grad(summed(scanned(f)), ALL),
    "scan of checkpoint": lambda f: jax.grad(summed(scanned(jax.checkpoint(f))), ALL),
    "jvp of scan": lambda f: lambda *xs: jax.jvp(scanned(f), xs, xs),
}


@pytest.mark.parametrize("name", TRANSFORMATIONS)
def test_a_transformation_gives_what_it_does_for_jax_s_own_operations(name):
    actual, expected = (jax.jit(TRANSFORMATIONS[name](f)) for f in (mixed, mixed_in_jax))
    assert_trees_same(actual(*ARGUMENTS), expected(*ARGUMENTS))


@pytest.mark.parametrize("name", ["grad", "jvp", "linearize", "grad of grad"])
def test_eager_derivatives_equal_jitted_ones_and_compile_once(name):
    derivative = TRANSFORMATIONS[name](mixed)
    assert_trees_same(derivative(*ARGUMENTS), jax.jit(derivative)(*ARGUMENTS))
    compilations = count_compilations()
    TRANSFORMATIONS[name](mixed)(*ARGUMENTS)
    assert compilations() == 0


@pytest.mark.parametrize("axes", [(0, 0, 0), (None, 0, None), (1, None, None)], ids=str)
def test_derivatives_and_vmap_commute(axes):
    arguments = [
        x if axis is None else jnp.stack([x, 1 - x, x + 1], axis)
        for x, axis in zip(ARGUMENTS, axes, strict=True)
    ]

    def both_orders(f):
        inner = jax.grad(summed(jax.vmap(f, axes)), ALL)
        outer = jax.vmap(jax.grad(summed(f), ALL), axes)
        return jax.jit(lambda *xs: (inner(*xs), outer(*xs)))(*arguments)

    assert_trees_same(both_orders(mixed), both_orders(mixed_in_jax))


def test_a_hessian_of_two_vmaps_around_a_scan():
    def hessian(f):
        def loss(gain, xs, states):
            run = jax.vmap(jax.vmap(scanned(f), (0, None, None)), (None, None, 0))
            return run(xs, gain, states)[1].sum()

        return jax.jit(jax.hessian(loss))(2.0, small(2, 5, seed=3), small(3, 5, seed=4))

    assert_same(hessian(mixed), hessian(mixed_in_jax))


def test_members_add_exactly_to_the_cotangent_of_an_input_that_they_share():
    def loss(x, factors):
        return jax.vmap(wp.jax_kernel(scale), (None, 0))(x, factors)[0].sum()

    assert jax.grad(loss)(jnp.ones(2), jnp.array([2.0**30, 1.0, -(2.0**30)])).tolist() == [1, 1]


def test_finite_differences_agree_to_second_order_in_both_modes():
    @wp.kernel
    def pull(x: wp.array(dtype=wp.vec2d), rest: wp.float64, force: wp.array(dtype=wp.vec2d)):
        i = wp.tid()
        for j in range(i):
            d = x[j] - x[i]
            f = wp.sin(wp.length(d) - rest) * d
            force[i] += f
            force[j] -= f

    with jax.enable_x64(True):
        x = np.random.default_rng(0).normal(size=(4, 2))
        check_grads(wp.jax_kernel(pull), (x, np.float64(0.7)), order=2, modes=["fwd", "rev"])


def test_a_linear_kernel_can_be_transposed_as_it_is():
    def gather(table):
        return wp.jax_kernel(lookup, launch_dims=4)(table, jnp.array([2, 0, 2, 2]))[0]

    scatter = jax.linear_transpose(gather, jnp.zeros(3))
    weights = jnp.array([1.0, 2.0, 4.0, 8.0])
    assert scatter(weights)[0].tolist() == [2, 0, 13]
    assert jax.linear_transpose(scatter, weights)((weights[:3],))[0].tolist() == [4, 1, 4, 4]


def test_transposing_what_is_not_linear_is_an_error():
    @wp.kernel
    def square(x: Floats, y: Floats):
        y[0] = x[0] * x[0]

    @wp.kernel
    def double(x: Ints, y: Ints):
        y[0] = 2 * x[0]

    x = jnp.ones(1)
    with pytest.raises(wp.CompileError, match=r"test_derivatives.py:\d+"):
        jax.linear_transpose(wp.jax_kernel(square), x)([x])
    with pytest.raises(TypeError, match="parameter `x`: only floats"):
        jax.linear_transpose(wp.jax_kernel(double), x.astype(int))([x.astype(int)])


def test_launch_dims_and_output_dims_need_not_match_the_arrays():
    matrix, weights = jnp.ones((3, 4)), jnp.array([1.0, 2.0, 4.0, 8.0])
    sums = wp.jax_kernel(row_sum, launch_dims=(2, 3), output_dims=4, enable_backward=True)
    gradient = jax.grad(lambda m: sums(m)[0] @ weights)(matrix)
    assert gradient.tolist() == [[1, 1, 1, 0], [2, 2, 2, 0], [0, 0, 0, 0]]
    assert jax.jvp(sums, (matrix,), (matrix,))[1][0].tolist() == [3, 3, 0, 0]


def test_cells_of_an_in_out_argument_that_are_not_overwritten_keep_their_derivative():
    function = wp.jax_kernel(scale, launch_dims=2, in_out_argnames=["out"])
    ones = jnp.ones(3)
    dx, dout = jax.grad(lambda x, out: function(x, 3.0, out)[0].sum(), (0, 1))(ones, ones)
    assert (dx.tolist(), dout.tolist()) == ([3, 3, 0], [0, 0, 1])
    assert jax.jvp(lambda out: function(ones, 3.0, out), [ones], [ones])[1][0].tolist() == [0, 0, 1]


def test_an_in_out_argument_that_the_kernel_only_reads_or_ignores_passes_its_derivative_on():
    @wp.kernel
    def peek(read: Floats, ignored: Floats, out: Floats):
        out[0] = 5.0 * read[0]

    function, x = wp.jax_kernel(peek, 3, in_out_argnames=["read", "ignored"]), jnp.ones(1)
    for jacobian in jax.jacfwd, jax.jacrev:
        blocks = jacobian(lambda a, b: jnp.concatenate(function(a, b)), (0, 1))(x, x)
        assert jnp.hstack(blocks).tolist() == [[1, 0], [0, 1], [5, 0]]


def test_an_array_passed_twice_gets_both_derivatives():
    gradient = jax.grad(lambda x: summed(mixed)(x, 2.0, x))(ARGUMENTS[0])
    assert_same(gradient, jax.grad(lambda x: summed(mixed_in_jax)(x, 2.0, x))(ARGUMENTS[0]))


def test_a_kernel_can_read_back_its_own_output():
    @wp.kernel
    def powers(x: Floats, table: Floats2d):
        i = wp.tid()
        table[i, 0] = x[i]
        for k in range(1, table.shape[1]):
            table[i, k] = table[i, k - 1] * x[i]

    def last(x):
        return wp.jax_kernel(powers, output_dims=(1, 4))(x[None])[0][0, -1]

    assert [float(d(last)(3.0)) for d in (jax.grad, jax.jacfwd, jax.hessian)] == [108, 108, 108]


def test_the_last_thread_to_store_to_a_cell_gets_its_cotangent():
    @wp.kernel
    def put(x: Floats, where: Ints, out: Floats):
        i = wp.tid()
        out[where[i]] = x[i] * x[i]

    def loss(x):
        return wp.jax_kernel(put, output_dims=2)(x, jnp.array([1, 0, 1, 0]))[0].sum()

    x = jnp.array([3.0, 2.0, -3.0, 2.0])
    assert jax.grad(loss)(x).tolist() == jax.jacfwd(loss)(x).tolist() == [0, 0, -6, 4]
    assert jnp.diag(jax.hessian(loss)(x)).tolist() == [0, 0, 2, 2]
    gradients = jax.grad(lambda xs: jax.vmap(loss)(xs).sum())(jnp.stack([x, -x]))
    assert gradients.tolist() == [[0, 0, -6, 4], [0, 0, 6, -4]]


def test_a_store_through_a_slot_reaches_the_thread_that_got_it():
    @wp.kernel
    def compact(x: Floats, count: Ints, kept: Floats):
        i = wp.tid()
        if x[i] > 0.0:
            kept[wp.atomic_add(count, 0, 1)] = x[i]

    def loss(x):
        _, kept = wp.jax_kernel(compact, 2, output_dims={"count": 1})(x)
        return kept @ jnp.arange(1.0, 5.0)

    assert jax.grad(loss)(jnp.array([-1.0, 1.0, -1.0, 1.0])).tolist() == [0, 1, 0, 2]


def test_struct_members_have_derivatives():
    @wp.struct
    class Body:
        drag: wp.vec2
        steps: int
        v: wp.array(dtype=wp.vec2)

    @wp.kernel
    def slow(body: Body):
        i = wp.tid()
        for _ in range(body.steps):
            body.v[i] = wp.cw_mul(body.v[i], body.drag)

    def loss(body):
        return wp.jax_kernel(slow, in_out_argnames=["body"])(body)[0].v.sum()

    body = Body(drag=jnp.array([2.0, 3.0]), steps=2, v=jnp.ones((3, 2)))
    gradient = jax.jit(jax.grad(loss, allow_int=True))(body)
    assert (gradient.drag.tolist(), gradient.v.tolist()) == ([12, 18], [[4, 9]] * 3)
    assert gradient.steps.dtype == jax.dtypes.float0


def test_python_numbers_and_lists_of_tracers_have_derivatives():
    @wp.kernel
    def project(v: wp.vec2, h: wp.float16, out: Floats):
        out[0] = v[0] * v[1] * float(h)

    def loss(a, h):
        return wp.jax_kernel(project, launch_dims=1)([a, 3.0], h)[0][0]

    gradient = jax.grad(loss, (0, 1))(2.0, 5.0)
    assert_trees_same(gradient, (np.float32(15), np.float32(6)))
    assert jax.jvp(loss, (2.0, 5.0), (1.0, 1.0))[1] == 21


def test_an_absent_array_stays_absent():
    @wp.kernel
    def shift(x: Floats, offsets: Floats, y: Floats):
        i = wp.tid()
        source = offsets if offsets else x
        y[i] = x[i] * source[i]

    gradient = jax.grad(lambda x: wp.jax_kernel(shift)(x, None)[0].sum())
    assert gradient(jnp.array([1.0, 2.0])).tolist() == [2, 4]


def test_empty_launches_and_batches_have_derivatives():
    function = wp.jax_kernel(total, in_out_argnames=["out"])
    dx, dout = jax.grad(lambda *xs: function(*xs)[0].sum(), (0, 1))(jnp.ones(0), jnp.ones(1))
    assert (dx.shape, dout.tolist()) == ((0,), [1])
    nobody = jax.vmap(wp.jax_kernel(scale), (0, None))
    assert jax.grad(lambda k: nobody(jnp.ones((0, 3)), k)[0].sum())(2.0) == 0


def test_an_unused_result_costs_nothing_and_leaks_no_nan():
    @wp.kernel
    def both(x: Floats, double: Floats, root: Floats):
        i = wp.tid()
        double[i] = 2.0 * x[i]
        root[i] = wp.sqrt(x[i])

    gradient = jax.grad(lambda x: wp.jax_kernel(both, 2)(x)[0].sum())
    assert gradient(jnp.array([0.0, -1.0])).tolist() == [2, 2]
    (launch,) = launches(gradient, jnp.ones(2))
    assert set(roles_of(launch)) == {"the tangent of x", "the tangent of double"}


def test_a_backward_pass_copies_nothing_and_has_no_array_for_a_constant():
    gradient = jax.grad(lambda x, k: wp.jax_kernel(scale)(x, k)[0].sum())
    (launch,) = launches(gradient, jnp.ones(2), 2.0)
    assert roles_of(launch) == {
        "factor": Role.INPUT,
        "the tangent of x": Role.OUTPUT,
        "the tangent of out": Role.INPUT,
    }


def test_a_result_that_is_constant_needs_no_launch_for_its_derivative():
    @wp.kernel
    def cell_of(x: Floats, cells: Ints, corners: Floats):
        i = wp.tid()
        cells[i] = int(x[i])
        corners[i] = float(cells[i])

    def loss(x):
        cells, corners = wp.jax_kernel(cell_of, 2)(x)
        return (cells + corners) @ x

    assert jax.grad(loss)(jnp.array([1.5, 2.5])).tolist() == [2, 4]
    assert len(launches(jax.grad(loss), jnp.ones(2))) == 1


@pytest.mark.parametrize("context", [lambda f: f, jax.checkpoint], ids=["plain", "checkpoint"])
def test_a_derivative_has_no_side_effect_and_does_not_print(context, capfd):
    @wp.kernel
    def noisy(x: Floats, y: Floats):
        print("hello")
        y[0] = 3.0 * x[0]

    gradient = jax.grad(context(lambda x: wp.jax_kernel(noisy)(x)[0][0]))
    assert jax.jit(gradient)(jnp.ones(1)).tolist() == [3]
    assert capfd.readouterr().out == "hello\n"
    assert [x.has_side_effect for x in launches(gradient, jnp.ones(1))] == [True, False]


def test_what_cannot_be_differentiated_names_its_line():
    @wp.kernel
    def running(x: Floats, sum: Floats, before: Floats):
        i = wp.tid()
        before[i] = wp.atomic_add(sum, 0, x[i])

    def loss(x):
        return wp.jax_kernel(running, 2)(x)[1].sum()

    line = running.func.__code__.co_firstlineno + 3
    with pytest.raises(wp.CompileError, match=f"test_derivatives.py:{line}:"):
        jax.grad(loss)(jnp.ones(3))
    assert jax.jacfwd(loss)(jnp.ones(3)).tolist() == [2, 1, 0]


def test_one_exported_gradient_serves_every_batch_size():
    def loss(xs, state):
        return jax.vmap(wp.jax_kernel(add), (0, None))(xs, state)[0].sum()

    shape = jax.export.symbolic_shape("batch, 4")
    exported = jax.export.export(
        jax.jit(jax.grad(loss, (0, 1))),
        disabled_checks=[jax.export.DisabledSafetyCheck.custom_call(targets.TARGET)],
    )(jax.ShapeDtypeStruct(shape, np.float32), jnp.ones(4))
    for size in 1, 9:
        dxs, dstate = exported.call(numbers(size, 4), jnp.ones(4))
        assert (dxs.tolist(), dstate.tolist()) == ([[1] * 4] * size, [size] * 4)


def test_forward_mode_goes_through_a_while_loop():
    def run(rate):
        advance = wp.jax_kernel(step, 2, in_out_argnames=["state"])
        return jax.lax.while_loop(lambda x: x[0] < 5, lambda x: advance(x, rate)[0], jnp.zeros(1))

    assert [x.tolist() for x in jax.jvp(run, (2.0,), (1.0,))] == [[6], [3]]


def test_a_function_s_own_gradient_serves_reverse_mode_only():
    @wp.func
    def square(x: float):
        return x * x

    @wp.func_grad(square)
    def steeper(x: float, cotangent: float):
        wp.adjoint[x] += 7.0 * x * cotangent

    @wp.kernel
    def squares(x: Floats, y: Floats):
        i = wp.tid()
        y[i] = square(x[i])

    def loss(xs):
        return jax.vmap(wp.jax_kernel(squares))(xs)[0].sum()

    xs = jnp.array([[1.0], [2.0]])
    assert jax.grad(loss)(xs).tolist() == [[7], [14]]
    with pytest.raises(wp.CompileError, match="reverse mode only"):
        jax.jvp(loss, (xs,), (xs,))


def test_a_gradient_reaches_the_neighbours_in_a_hash_grid():
    @wp.kernel
    def crowding(x: wp.array(dtype=wp.vec3), grid: wp.uint64, out: Floats):
        i = wp.tid()
        for j in wp.hash_grid_query(grid, x[i], 1.5):
            if wp.length_sq(x[j] - x[i]) < 2.25:
                out[i] += wp.length_sq(x[j] - x[i])

    x = np.float32([[0, 0, 0], [1, 0, 0], [5, 0, 0]])
    grid = wp.HashGrid(8, 8, 8)
    grid.build(wp.array(x, dtype=wp.vec3), 1.5)
    gradient = jax.jit(jax.grad(lambda x: wp.jax_kernel(crowding)(x, grid.id)[0].sum()))
    assert gradient(x).tolist() == [[-4, 0, 0], [4, 0, 0], [0, 0, 0]]


def test_a_backward_pass_checks_bounds_even_if_jax_drops_the_call():
    gradient = jax.jit(jax.grad(lambda x: wp.jax_kernel(lookup)(x, jnp.array([0, 9]))[0].sum()))
    with fails_while_running("IndexError"):
        gradient(jnp.ones(2)).block_until_ready()
