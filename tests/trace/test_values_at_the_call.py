"""An operation sees the values that its inputs had when it was called, however late it runs."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import treadle as wp
from support.grid_kernels import around, gather
from support.jax_kernels import Floats, add, assert_same, fails_while_running

pytestmark = pytest.mark.filterwarnings("error:.*Python callback")

Points = wp.array[wp.vec3]
NEAR = np.float32([[0.5, 0.5, 0.5], [0.6, 0.5, 0.5], [4.5, 0.5, 0.5]])
FAR = np.float32([[0.5, 0.5, 0.5], [4.6, 0.5, 0.5], [4.5, 0.5, 0.5]])
X = np.float32([1, 10, 100])
CHECKS = [jax.export.DisabledSafetyCheck.custom_call("treadle_launch")]


@wp.kernel
def cube(x: Floats, out: Floats):
    out[wp.tid()] = x[wp.tid()] * x[wp.tid()] * x[wp.tid()]


@wp.kernel
def multiply(a: Floats, b: Floats, out: Floats):
    out[wp.tid()] = a[wp.tid()] * b[wp.tid()]


@wp.kernel
def store(value: float, out: Floats):
    out[wp.tid()] = value


def built(points):
    grid = wp.HashGrid(8, 8, 8)
    grid.build(points, 1.0)
    return grid


def variable(*values):
    return wp.array(values, float, requires_grad=True)


@jax.jit
def late(x):
    """`x`, after long enough for the caller to have moved on."""
    work = jax.lax.fori_loop(0, 6, lambda _, a: jnp.tanh(a @ a), jnp.full((400, 400), x.sum()))
    return x + 0.0 * work[0, 0]


@pytest.mark.parametrize("is_global", [False, True])
@pytest.mark.parametrize("by_assign", [False, True])
def test_host_data_is_taken_as_each_use_finds_it(is_global, by_assign):
    shared = np.zeros(1, np.float32)

    def function(x: Floats, out: Floats):
        host, staged = shared if is_global else np.zeros(1, np.float32), wp.zeros(1)
        for value in 10, 20, 10:
            host[0] = value
            staged.assign(host)
            wp.launch(add, 1, [out, staged if by_assign else host, out])

    assert wp.jax_callable(function)(jnp.zeros(1))[0].tolist() == [40]


def test_host_data_that_each_trace_writes_once_stays_with_its_trace():
    host = np.zeros(3, np.float32)

    def function(x: Floats, value: float, out: Floats):
        host[:] = value
        wp.launch(add, 3, [x, host, out])

    f = wp.jax_callable(function)
    assert [f(X, value)[0][0] for value in (1.0, 2.0, 1.0)] == [2, 3, 2]
    assert host.flags.writeable


def test_host_data_that_the_function_only_reads_is_read_at_each_call():
    host = np.ones(3, np.float32)

    def function(x: Floats, out: Floats):
        wp.launch(add, 3, [x, host, out])

    f = jax.jit(lambda x: wp.jax_callable(function)(late(x))[0])
    first = f(X)
    host[:] = 2
    assert (first.tolist(), f(X).tolist()) == ([2, 11, 101], [3, 12, 102])


WRITES = {
    "zero_": lambda x: x.zero_(),
    "launch": lambda x: wp.launch(store, 1, [5.0, x]),
    "an older NumPy view": lambda x: x._memory.fill(7),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_write_after_recording_does_not_change_the_gradient(write):
    x, y = variable(2), variable(0)
    with wp.Tape() as tape:
        wp.launch(cube, 1, [x, y])
    write(x)
    after = x.list()
    tape.backward(y)
    assert (x.grad.list(), x.list()) == ([12], after)


def test_a_write_between_two_blocks_of_a_tape():
    x, factor, y, z, tape = variable(2), wp.full(1, 3.0), variable(0), variable(0), wp.Tape()
    with tape:
        wp.launch(multiply, 1, [x, factor, y])
    factor.fill_(5.0)
    with tape:
        wp.launch(multiply, 1, [y, factor, z])
    factor.fill_(7.0)
    tape.backward(z)
    assert (x.grad.list(), factor.list()) == ([15], [7])


def test_floats_that_are_copied_or_filled_as_integers_keep_their_gradient():
    x, y, z = variable(2, 3), wp.zeros(2), variable(0, 0)
    with wp.Tape() as tape:
        wp.copy(y.view(int), x.view(int))
        y.view(wp.uint32)[1:].fill_(0x40000000)
        wp.launch(cube, 2, [y, z])
    tape.backward(grads={z: wp.ones(2)})
    assert (z.list(), x.grad.list()) == ([8, 8], [12, 0])


@wp.kernel
def move_words(source: wp.array[int], target: wp.array[int]):
    target[wp.tid()] = source[wp.tid()]


@pytest.mark.parametrize(
    "move",
    [
        lambda x, y: wp.launch(move_words, 1, [x.view(int), y.view(int)]),
        lambda x, y: wp.copy(y.view(int), wp.clone(x.view(int))),
    ],
)
def test_any_other_way_through_integers_is_refused(move):
    x, y, z = variable(2), wp.zeros(1), variable(0)
    with wp.Tape() as tape:
        move(x, y)
        wp.launch(cube, 1, [y, z])
    with pytest.raises(NotImplementedError, match="writes floats as integers"):
        tape.backward(z)


@pytest.mark.parametrize("transform", [lambda f: f, jax.jit, jax.checkpoint])
def test_a_pullback_refuses_a_grid_that_was_built_again(transform):
    grid = built(NEAR)
    f = transform(lambda x: wp.jax_kernel(gather)(grid.id, NEAR, x * x)[0] ** 2)
    _, pull_back = jax.vjp(f, X)
    built(FAR)  # Another grid is no matter.
    assert pull_back(np.ones(3, np.float32))[0].tolist() == [808, 8080, 4e6]
    grid.build(FAR, 1.0)
    with fails_while_running("has been built again since JAX was called"):
        jax.block_until_ready(pull_back(np.ones(3, np.float32)))


def test_a_pullback_keeps_a_grid_that_was_passed_as_a_value():
    grid = built(NEAR)
    _, pull_back = jax.vjp(lambda x: wp.jax_kernel(gather)(grid, NEAR, x)[0], X)
    grid.build(FAR, 1.0)
    assert pull_back(X)[0].tolist() == [11, 11, 100]


@pytest.mark.parametrize("in_callable", [False, True])
def test_a_build_right_after_a_call_does_not_reach_it(in_callable):
    grid = built(NEAR)

    def function(x: Floats, out: Floats):
        wp.launch(gather, 3, [grid.id, wp.array(NEAR, wp.vec3), x, out])

    by_kernel = lambda x: wp.jax_kernel(gather)(grid.id, NEAR, x)  # noqa: E731
    f = jax.jit(wp.jax_callable(function) if in_callable else by_kernel)
    jax.block_until_ready(f(late(X)))
    first = f(late(X))
    grid.build(FAR, 1.0)
    assert (first[0].tolist(), f(X)[0].tolist()) == ([11, 11, 100], [1, 1, 110])


@pytest.mark.parametrize(
    "write",
    [
        lambda table: table.fill_(3.0),
        lambda table: table.numpy().fill(3),
        lambda table: wp.launch(store, 3, [3.0, table]),
    ],
)
def test_a_write_to_an_outside_array_does_not_reach_earlier_calls(write):
    table = wp.full(3, 2.0)

    def function(x: Floats, out: Floats):
        wp.launch(multiply, 3, [x, table, out])

    f = jax.jit(lambda x: wp.jax_callable(function)(x)[0])
    _, pull_back = jax.vjp(jax.checkpoint(f), X)
    jax.block_until_ready(f(late(X)))
    first = f(late(X))
    write(table)
    assert_same(first, 2 * X)
    assert_same(pull_back(X)[0], 2 * X)
    assert_same(f(X), 3 * X)


@pytest.mark.parametrize("way", ["array", "constant"])
def test_a_tape_keeps_the_build_behind_any_id(way):
    grid, x, out = built(NEAR), variable(*X), variable(0, 0, 0)
    ids, constant = wp.array([grid.id], wp.uint64), wp.uint64(grid.id)

    @wp.kernel
    def gather_by(ids: wp.array[wp.uint64], points: Points, x: Floats, out: Floats):
        if way == "array":
            out[wp.tid()] = around(ids[0], points[wp.tid()], x)
        else:
            out[wp.tid()] = around(constant, points[wp.tid()], x)

    with wp.Tape() as tape:
        wp.launch(gather_by, 3, [ids, NEAR, x, out])
    grid.build(np.tile(FAR, (1000, 1)), 1.0)
    tape.backward(grads={out: X})
    assert x.grad.list() == [11, 11, 100]


def test_an_export_refuses_an_id_that_it_holds_and_carries_a_grid():
    grid, kernel = built(NEAR), wp.jax_kernel(gather)

    def function(x: Floats, out: Floats):
        wp.launch(gather, 3, [grid.id, wp.array(NEAR, wp.vec3), x, out])

    def exported(function):
        return jax.export.export(jax.jit(function), disabled_checks=CHECKS)(X).serialize()

    for holding_id in lambda x: kernel(grid.id, NEAR, x), wp.jax_callable(function):
        with pytest.raises(NotImplementedError, match="means nothing in another process"):
            exported(holding_id)
    artifact = exported(lambda x: kernel(grid, NEAR, x))
    grid.build(FAR, 1.0)
    assert jax.export.deserialize(artifact).call(X)[0].tolist() == [11, 11, 100]


def test_arithmetic_on_a_traced_scalar_rounds_as_outside():
    def function(x: Floats, dt: float, out: Floats):
        wp.launch(store, 1, [dt / 3.0, out])
        wp.launch(store, 1, [dt * 0.1 * 3.0 + 1.0, out[1:]])

    five = np.float32(5)
    expected = np.float32([five / np.float32(3), five * np.float32(0.1) * np.float32(3) + 1, 0])
    f = wp.jax_callable(function)
    assert_same(jax.jit(f)(X, 5.0)[0], expected)
    assert_same(jax.vmap(f, (None, 0))(X, jnp.full(1, 5.0))[0][0], expected)


@pytest.mark.parametrize("changed", [0, 2**16, 2**18 + 2])
def test_one_late_write_is_found_anywhere_in_a_large_array(changed):
    values = np.arange(2**18 + 3, dtype=np.float32)
    x = wp.array(values, requires_grad=True)
    with wp.Tape() as tape:
        y = x * x
    x.numpy()[changed] = -1.0
    tape.backward(grads={y: wp.ones_like(y)})
    assert_same(x.grad.numpy(), 2 * values)
    values[changed] = -1.0
    assert_same(x.numpy(), values)


def test_host_data_whose_owner_numpy_cannot_ask_stays_writable():
    class Tensor:
        def __init__(self):
            self.values = np.ones(4, np.float32)
            self.__array_interface__ = self.values.__array_interface__

    data = np.asarray(Tensor())

    def function(x: Floats, out: Floats):
        wp.launch(add, 4, [x, data, out])

    call, x = wp.jax_callable(function), np.zeros(4, np.float32)
    assert call(x)[0].tolist() == [1] * 4
    data[:] = 2
    assert call(x)[0].tolist() == [2] * 4
