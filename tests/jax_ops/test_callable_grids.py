"""A hash grid that a `jax_callable` builds is a value of the JAX program."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import treadle as wp
from support.jax_kernels import Floats, Ints, assert_same, fails_while_running

Points = wp.array[wp.vec3]


@wp.func
def overlap(grid: wp.uint64, x: Points, i: int, radius: float):
    total = 0.0
    for j in wp.hash_grid_query(grid, x[i], radius):
        total += wp.max(radius * radius - wp.length_sq(x[j] - x[i]), 0.0)
    return total


@wp.kernel
def crowding(grid: wp.uint64, x: Points, radius: float, out: Floats):
    i = wp.hash_grid_point_id(grid, wp.tid())
    out[i] += overlap(grid, x, i, radius)


@wp.kernel
def shrink(x: Points):
    x[wp.tid()] *= 0.5


@wp.kernel
def count_down(counter: Ints):
    counter[0] -= 1


def plain(x, radius, among=True):
    squares = ((x[:, None] - x) ** 2).sum(-1)
    return (jnp.maximum(radius * radius - squares, 0) * among).sum(1)


def cloud(*shape):
    """Quarters, so that sums are exact in any order."""
    return np.float32(np.random.default_rng(0).integers(-8, 8, (*shape, 3)) / 4)


def with_own_grid(x: Points, radius: float, out: Floats):
    grid = wp.HashGrid(4, 4, 4)
    grid.build(x, radius)
    wp.launch(crowding, len(x), [grid.id, x, radius, out])


def traced(function, *arguments):
    wrapped = wp.jax_callable(function)
    assert "callback" not in str(jax.make_jaxpr(lambda: wrapped(*arguments))())
    return lambda *arguments: wrapped(*arguments)[0]


def test_each_member_of_a_batch_has_its_own_grid_and_gradient():
    xs, radii = cloud(3, 41), jnp.float32([1.125, 0.625, 1.375])
    ours = traced(with_own_grid, xs[0], radii[0])
    assert_same(jax.jit(jax.vmap(ours))(xs, radii), jax.vmap(plain)(xs, radii))
    gradients = [
        jax.jit(jax.vmap(jax.grad(lambda x, r, f=f: f(x, r).sum(), (0, 1))))(xs, radii)
        for f in (ours, plain)
    ]
    jax.tree.map(assert_same, *gradients)


def test_the_backward_pass_of_each_step_sees_that_step_s_build():
    grid = wp.HashGrid(4, 4, 4)

    def function(x: Points, out: Floats):
        x = wp.clone(x)
        for _ in range(2):
            grid.build(x, 1.1875)
            wp.launch(crowding, len(x), [grid.id, x, 1.1875, out])
            wp.launch(shrink, len(x), [x])

    x = cloud(30)
    ours = traced(function, x)
    expected = jax.grad(lambda x: (plain(x, 1.1875) + plain(x / 2, 1.1875)).sum())(x)
    assert_same(jax.grad(lambda x: ours(x).sum())(x), expected)


def test_a_run_time_loop_rebuilds_its_grid():
    def function(x: Points, out: Floats):
        x, grid, left = wp.clone(x), wp.HashGrid(4, 4, 4), wp.full(1, 2, dtype=int)
        grid.build(x, 1.0)

        def body():
            wp.launch(crowding, len(x), [grid.id, x, 1.0, out])
            wp.launch(shrink, len(x), [x])
            grid.build(x, 1.0)
            wp.launch(count_down, 1, [left])

        wp.capture_while(left, body)

    x = cloud(30)
    assert_same(traced(function, x)(x), plain(x, 1.0) + plain(x / 2, 1.0))


def test_groups_and_a_grid_from_outside_beside_a_traced_one():
    @wp.kernel
    def count(own: wp.uint64, other: wp.uint64, x: Points, groups: Ints, out: Ints):
        i = wp.tid()
        for _ in wp.hash_grid_query(own, x[i], 100.0, groups[i]):
            out[i] += 1
        for _ in wp.hash_grid_query(other, x[i], 100.0):
            out[i] += 100

    other = wp.HashGrid(2, 2, 2)
    other.build(wp.array(cloud(7), dtype=wp.vec3), 1.0)

    def function(x: Points, groups: Ints, out: Ints):
        grid = wp.HashGrid(3, 3, 3)
        grid.build(x, 1.0, groups)
        wp.launch(count, len(x), [grid.id, other.id, x, groups, out])

    arguments = cloud(5), np.int32([9, -4, 9, 9, 2**20])
    assert traced(function, *arguments)(*arguments).tolist() == [703, 701, 703, 703, 701]


def test_a_build_does_not_leave_its_function():
    grid, x = wp.HashGrid(4, 4, 4), cloud(9)

    def function(x: Points, out: Floats):
        grid.build(x, 1.0)
        wp.launch(crowding, len(x), [grid.id, x, 1.0, out])

    out, points = wp.zeros(9), wp.array(x, dtype=wp.vec3)
    for _ in range(2):
        assert_same(traced(function, x)(x), plain(x, 1.0))
        with pytest.raises(RuntimeError, match="last built inside a `jax_callable`"):
            wp.launch(crowding, 9, [grid.id, points, 1.0, out])
        function(points, out)
    assert_same(out.numpy(), 2 * plain(x, 1.0))


def test_a_query_of_the_last_call_s_build_takes_the_callback():
    grid, x = wp.HashGrid(4, 4, 4), cloud(9)
    grid.build(wp.array(x, dtype=wp.vec3), 1.0)

    def function(x: Points, out: Floats):
        wp.launch(crowding, len(x), [grid.id, x, 1.0, out])
        grid.build(x, 1.0)

    wrapped = wp.jax_callable(function)
    assert "callback" in str(jax.make_jaxpr(wrapped)(x))
    for _ in range(2):
        assert_same(wrapped(x)[0], plain(x, 1.0))


def test_a_traced_radius_must_be_positive():
    with fails_while_running("must be positive, not -1"):
        jax.block_until_ready(wp.jax_callable(with_own_grid)(cloud(4), jnp.float32(-1)))


def test_an_exported_function_carries_its_grid():
    checks = [jax.export.DisabledSafetyCheck.custom_call("treadle_launch")]
    batch = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch, 20, 3"), np.float32)
    function = jax.jit(jax.vmap(lambda x: wp.jax_callable(with_own_grid)(x, 1.0)[0]))
    artifact = jax.export.export(function, disabled_checks=checks)(batch).serialize()
    xs = cloud(3, 20)
    assert_same(jax.export.deserialize(artifact).call(xs), jax.vmap(plain, (0, None))(xs, 1.0))
