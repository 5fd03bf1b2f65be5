"""A periodic box is a value of a JAX program: traced, batched and differentiated."""

import pathlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import treadle as wp
from support.central_differences import central_differences
from support.jax_kernels import Floats, assert_same, fails_while_running
from support.periodic_boxes import SKEWED, reference_energy, soft_energy

Points = wp.array[wp.vec3]
RADIUS = 1.5
X = np.float32(np.random.default_rng(0).uniform(-6, 9, (14, 3)))
BOXES = np.float32([SKEWED, 0.75 * SKEWED.T, [[1, 0, 0], [3, 1, 0], [0, 0, 1]] @ SKEWED])
ENERGY = wp.overload(soft_energy, [wp.uint64, Points, float, Floats])


def in_box(x: Points, box: wp.mat33, radius: float, out: Floats):
    grid = wp.HashGrid(4, 4, 4)
    grid.build(x, radius, box=box)
    wp.launch(ENERGY, len(x), [grid.id, x, radius, out])


IN_BOX = wp.jax_callable(in_box, output_dims=1)


def energy(x, box):
    return IN_BOX(x, box, jnp.float32(RADIUS))[0][0]


def slopes(x, box):
    by_points = central_differences(lambda x: reference_energy(x, box, RADIUS), x)
    return by_points, central_differences(lambda box: reference_energy(x, box, RADIUS), box)


def assert_close(got, expected):
    np.testing.assert_allclose(got, expected, atol=2e-5 * np.abs(expected).max())


def built(box):
    grid = wp.HashGrid(4, 4, 4)
    grid.build(X, RADIUS, box=box)
    return grid


def test_each_member_of_a_batch_has_its_own_box_forces_and_stress():
    both = jax.value_and_grad(energy, (0, 1))
    assert "callback" not in str(jax.make_jaxpr(both)(X, BOXES[0]))
    values, (forces, stresses) = jax.jit(jax.vmap(both, (None, 0)))(X, BOXES)
    assert_close(values, [reference_energy(X, box, RADIUS) for box in BOXES])
    for box, *got in zip(BOXES, forces, stresses, strict=True):
        jax.tree.map(assert_close, tuple(got), slopes(X, box))


def test_forward_mode_reaches_the_box():
    _, tangent = jax.jvp(lambda box: energy(X, box), (BOXES[2],), (BOXES[1],))
    assert_close(tangent, (slopes(X, BOXES[2])[1] * BOXES[1]).sum())


def test_the_side_of_a_cube_in_float64():
    def in_cube(x: wp.array[wp.vec3d], side: wp.float64, out: wp.array[wp.float64]):
        grid = wp.HashGrid(4, 4, 4, dtype=wp.float64)
        grid.build(x, RADIUS, box=2.0 * side, periodic=(True, True, False))
        wp.launch(soft_energy, len(x), [grid.id, x, wp.float64(RADIUS), out])

    x, cube = np.float64(X) * [1, 1, 0.1], wp.jax_callable(in_cube, output_dims=1)
    with jax.enable_x64():
        slope = jax.grad(lambda side: cube(x, side)[0][0])(jnp.float64(1.6))
    expected = central_differences(
        lambda side: reference_energy(x, 2 * side * np.eye(3), RADIUS, (True, True, False)), 1.6
    )
    np.testing.assert_allclose(slope, expected, 1e-7)


def test_a_periodic_grid_is_a_pytree_and_its_id_serves_too():
    kernel = wp.jax_kernel(ENERGY, launch_dims=len(X), output_dims=1)
    grids = [built(box) for box in BOXES]
    both = jax.value_and_grad(lambda grid, x: kernel(grid, x, RADIUS)[0][0], 1)
    stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *grids)
    values, forces = jax.vmap(both, (0, None))(stacked, X)
    assert_close(values, [reference_energy(X, box, RADIUS) for box in BOXES])
    assert_close(forces, [slopes(X, box)[0] for box in BOXES])
    jax.tree.map(assert_same, both(grids[1].id, X), (values[1], forces[1]))


@pytest.mark.parametrize("mode", [wp.JaxCallableGraphMode.JAX, wp.JaxCallableGraphMode.NONE])
def test_a_callable_takes_a_periodic_grid(mode):
    def function(grid: wp.uint64, x: Points, out: Floats):
        wp.launch(ENERGY, len(x), [grid, x, RADIUS, out])

    out = wp.jax_callable(function, graph_mode=mode, output_dims=1)(built(SKEWED), X)[0]
    assert_close(out[0], reference_energy(X, SKEWED, RADIUS))


def test_a_traced_box_must_have_a_volume():
    with fails_while_running("one line or plane"):
        jax.block_until_ready(energy(X, jnp.ones((3, 3))))


def test_a_plain_grid_has_no_leaf_for_a_box():
    assert [x.dtype for x in jax.tree.leaves(built(None))] == [np.int32] * 3


def test_an_exported_kernel_that_knows_no_boxes_refuses_a_periodic_grid():
    path = pathlib.Path(__file__).parents[1] / "jax_ops/artifacts/0.1.0/grid_id.bin"
    count, points = jax.export.deserialize(bytearray(path.read_bytes())).call, np.resize(X, (40, 3))
    grid = built(SKEWED)
    with fails_while_running("cannot take a query"):
        jax.block_until_ready(count(np.int32(grid.id), points))
    grid.build(points, 1.0)
    near = np.linalg.norm(points[:, None] - points, axis=-1) <= 1
    assert count(np.int32(grid.id), points)[0].tolist() == near.sum(1).tolist()
