"""Meshes on a tape and under JAX: as ids, as values, and built inside a callable."""

import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import treadle as wp
from support import meshes
from support.jax_kernels import assert_same, fails_while_running
from support.meshes import Floats, Ints, Points, depths, mesh_from, scattered, vectors

pytestmark = pytest.mark.filterwarnings("error:.*Python callback")

POINTS, FACES = meshes.torus()
STARTS = scattered(40, size=2.5)
DIRS = POINTS[FACES[::4][:40]].mean(1) - STARTS
INDICES = wp.array(FACES.ravel())
# Each kernel, its arguments after the mesh, and what it computes.
QUERIES = {
    "rays": (meshes.hit_values, (STARTS, DIRS), meshes.first_hits, wp.spatial_vector),
    "points": (meshes.nearest_positions, (scattered(40),), meshes.nearest_points, wp.vec3),
}


def like(arrays, seed):
    return [
        np.float32(np.random.default_rng([seed, k]).normal(size=x.shape))
        for k, x in enumerate(arrays)
    ]


def by_differences(reference, inputs, tangents, step=1e-7):
    def at(step):
        points, *rest = (
            np.float64(x) + step * np.float64(t) for x, t in zip(inputs, tangents, strict=True)
        )
        return reference(points, FACES, *rest)

    return (at(step) - at(-step)) / (2 * step)


def assert_gradients(reference, inputs, weights, gradients):
    for seed in range(3):
        tangents = like(inputs, seed)
        found = sum(np.vdot(g, t) for g, t in zip(gradients, tangents, strict=True))
        expected = by_differences(reference, inputs, tangents) * weights
        np.testing.assert_allclose(found, expected.sum(), atol=1e-5 * np.abs(expected).sum())


@pytest.mark.parametrize("name", QUERIES)
def test_a_tape_reaches_the_points_as_they_were(name):
    kernel, given, reference, result = QUERIES[name]
    points, *rest = arrays = [vectors(x, requires_grad=True) for x in (POINTS, *given)]
    mesh, out = wp.Mesh(points, INDICES), wp.zeros(40, result, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(kernel, 40, [mesh.id, *rest, out])
        mesh.points = vectors(POINTS[::-1])
    points.fill_(3.0)
    mesh.rebuild()
    (weights,) = like([out.numpy()], 9)
    tape.backward(grads={out: wp.array(weights, result)})
    assert_gradients(reference, (POINTS, *given), weights, [x.grad.numpy() for x in arrays])


def cast_at(points: Points, starts: Points, dirs: Points, out: wp.array[wp.spatial_vector]):
    mesh = wp.Mesh(points, INDICES)
    wp.launch(meshes.hit_values, len(out), [mesh.id, starts, dirs, out])


def project_on(points: Points, queries: Points, out: Points):
    mesh = wp.Mesh(wp.zeros_like(points), INDICES, support_winding_number=True)
    mesh.points = points
    wp.launch(meshes.nearest_positions, len(out), [mesh.id, queries, out])


@pytest.mark.parametrize(("name", "function"), [("rays", cast_at), ("points", project_on)])
def test_a_mesh_that_a_callable_builds_has_both_derivatives_and_batches(name, function):
    _, given, reference, _ = QUERIES[name]
    call, inputs = wp.jax_callable(function, output_dims=40), (POINTS, *given)
    f, tangents = (lambda *x: call(*x)[0]), like(inputs, 0)
    out, slope = jax.jvp(f, inputs, tuple(tangents))
    np.testing.assert_allclose(out, reference(POINTS, FACES, *given), atol=1e-4)
    np.testing.assert_allclose(slope, by_differences(reference, inputs, tangents), 2e-3, 2e-3)
    (weights,) = like([out], 9)
    gradient = jax.grad(lambda *x: jnp.vdot(f(*x), weights), range(len(inputs)))
    assert_gradients(reference, inputs, weights, gradient(*inputs))
    batch = np.stack([POINTS, meshes.torus(seed=1)[0] * 1.1])
    batched = jax.vmap(lambda points: gradient(points, *given)[0])(batch)
    assert_same(batched, np.stack([gradient(points, *given)[0] for points in batch]))


def test_a_mesh_is_a_value_whose_gradient_is_a_mesh():
    call = wp.jax_kernel(meshes.hit_values, launch_dims=40)
    (weights,) = like([np.zeros((40, 6))], 9)
    gradient = jax.grad(lambda mesh: jnp.vdot(call(mesh, STARTS, DIRS)[0], weights), allow_int=True)
    by_points = jax.jit(lambda mesh: gradient(mesh).points)
    both = mesh_from(POINTS, FACES), mesh_from(POINTS * 1.1, FACES[::-1])
    found = [by_points(mesh) for mesh in both]
    reference = lambda points, faces: meshes.first_hits(points, faces, STARTS, DIRS)  # noqa: E731
    assert_gradients(reference, [POINTS], weights, found[:1])
    stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *both)
    assert_same(jax.vmap(by_points)(stacked), np.stack(found))


def test_over_an_edge_of_a_flat_sheet_the_nearest_point_moves_freely():
    sheet, call = (
        mesh_from(*meshes.sheet(2)),
        wp.jax_kernel(meshes.nearest_positions, launch_dims=4),
    )
    queries = np.float32([[1, 1, 1], [1, 0.5, 1], [0.3, 0.3, 0], [1, 1, 0]])
    slope = jax.jvp(
        lambda x: call(sheet, x)[0], [queries], [np.tile(np.float32([1, 2, 3]), (4, 1))]
    )[1]
    np.testing.assert_allclose(slope, [[1, 2, 0]] * 4, atol=1e-6)


def test_a_hit_on_a_vertex_has_the_slope_of_its_face():
    points, faces = meshes.sheet(2)
    points[:, 2] = 0.5 * points[:, 0]
    mesh, call, down = mesh_from(points, faces), wp.jax_kernel(depths), np.float32([[0, 0, -1]])
    gradient = jax.grad(lambda x: call(mesh.id, x, down)[0][0])(np.float32([[1, 1, 4]]))
    assert gradient.tolist() == [[-0.5, 0, 1]]


@pytest.mark.parametrize("change", ["refit", "assign"])
def test_a_pullback_refuses_a_bare_id_whose_mesh_has_changed(change):
    mesh, other, call = mesh_from(POINTS, FACES), mesh_from(POINTS, FACES), wp.jax_kernel(depths)
    out, pullback = jax.vjp(lambda starts: call(mesh.id, starts, DIRS)[0], STARTS)
    other.points.fill_(0.0)
    assert np.any(pullback(out)[0])
    mesh.refit() if change == "refit" else mesh.points.assign(2 * POINTS)
    with fails_while_running("has been built again since JAX was called with it, or its arrays"):
        jax.block_until_ready(pullback(out))


@pytest.mark.parametrize("through_numpy", [False, True])
def test_a_write_to_the_points_comes_after_a_program_that_has_the_id(through_numpy):
    mesh, call, large = mesh_from(POINTS, FACES), wp.jax_kernel(depths), np.eye(700, dtype="f4")
    slow = jax.jit(lambda x: call(mesh.id, STARTS * (x @ x @ x @ x)[0, 0], DIRS)[0])
    if through_numpy:  # That cannot wait, so the program must be able to run within its call.
        large = jax.block_until_ready(jax.device_put(large))
    view, expected = mesh.points.numpy(), np.array(slow(large))
    later = slow(large)
    view.fill(0) if through_numpy else mesh.points.fill_(0.0)
    assert_same(later, expected)


@pytest.mark.parametrize("mode", [wp.JaxCallableGraphMode.JAX, wp.JaxCallableGraphMode.NONE])
def test_a_callable_takes_a_mesh(mode):
    def function(starts: Points, mesh: wp.uint64, out: Floats):
        wp.launch(depths, 40, [mesh, starts, vectors(DIRS), out])

    mesh = mesh_from(POINTS, FACES)
    (out,) = wp.jax_callable(function, graph_mode=mode)(STARTS, mesh)
    assert_same(out, meshes.hits_of(mesh, STARTS, DIRS)["t"])


def test_a_callable_may_move_a_mesh_from_outside_and_leaves_its_points_alone():
    mesh = mesh_from(POINTS, FACES)
    expected = [meshes.hits_of(x, STARTS, DIRS)["t"] for x in (mesh_from(2 * POINTS, FACES), mesh)]

    def function(points: Points, out: Floats):
        mesh.points = points
        wp.launch(depths, 40, [mesh.id, vectors(STARTS), vectors(DIRS), out])

    assert_same(wp.jax_callable(function, output_dims=40)(2 * POINTS)[0], expected[0])
    with pytest.raises(RuntimeError, match="last built inside a `jax_callable`"):
        meshes.hits_of(mesh, STARTS, DIRS)
    mesh.refit()
    assert_same(meshes.hits_of(mesh, STARTS, DIRS)["t"], expected[1])


def test_a_mesh_that_escapes_from_a_callable_refuses_to_be_used():
    made = []

    def function(points: Points, out: Floats):
        made.append(wp.Mesh(points, INDICES))
        wp.launch(depths, 40, [made[-1].id, vectors(STARTS), vectors(DIRS), out])

    wp.jax_callable(function, output_dims=40)(POINTS)
    for use in made[-1].refit, made[-1].rebuild, lambda: meshes.hits_of(made[-1], STARTS, DIRS):
        with pytest.raises(RuntimeError, match="inside a `jax_callable`"):
            use()


@wp.kernel
def attract(tree: wp.uint64, x: Points, out: Floats):
    i = wp.tid()
    for j in wp.bvh_query_sphere(tree, x[i], 1.0):
        out[i] += wp.length_sq(x[j] - x[i])


def test_a_loop_over_a_tree_that_a_callable_builds_has_a_gradient():
    def function(x: Points, out: Floats):
        tree = wp.Bvh(x, x)
        wp.launch(attract, len(x), [tree.id, x, out])

    def plain(x):
        squares = ((x[:, None] - x) ** 2).sum(-1)
        return jnp.where(squares <= 1, squares, 0).sum()

    x, call = scattered(100), wp.jax_callable(function)
    gradient = jax.grad(lambda x: call(x)[0].sum())(x)
    np.testing.assert_allclose(gradient, jax.grad(plain)(x), atol=1e-4)


@wp.kernel
def read_velocities(ids: wp.array[wp.uint64], faces: Ints, out: Points):
    out[wp.tid()] = wp.mesh_eval_velocity(ids[wp.tid()], faces[wp.tid()], 0.5, 0.25)


def test_a_tape_reaches_velocities_through_an_array_of_ids():
    moving = [vectors(POINTS, requires_grad=k == 1) for k in range(3)]
    built = [mesh_from(POINTS, FACES, velocities=x) for x in moving]
    ids, out = wp.array([x.id for x in built], wp.uint64), wp.zeros(3, wp.vec3, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(read_velocities, 3, [ids, wp.array([4, 5, 6], int), out])
    tape.backward(grads={out: wp.ones(3, wp.vec3)})
    expected = np.zeros_like(POINTS)
    expected[FACES[5]] = [[0.5], [0.25], [0.25]]
    assert_same(moving[1].grad.numpy(), expected)


def test_a_level_set_is_differentiated_through_its_mesh():
    axis = np.linspace(-1, 1, 12, dtype=np.float32)
    radii = np.linalg.norm(np.meshgrid(axis, axis, axis, indexing="ij"), axis=0)

    def function(field: wp.array3d[float], out: Floats):
        cubes = wp.MarchingCubes(12, 12, 12, -1.0, 1.0, vertex_capacity=500, triangle_capacity=900)
        cubes.surface(field, 0.0)
        mesh = wp.Mesh(cubes.verts, cubes.indices)
        wp.launch(depths, 40, [mesh.id, vectors(0 * STARTS), vectors(STARTS), out])

    call, lengths = wp.jax_callable(function, output_dims=40), np.linalg.norm(STARTS, axis=1)
    reach = lambda radius: call(radii - radius)[0] * lengths  # noqa: E731
    found, slope = jax.jvp(reach, [0.7], [1.0])
    np.testing.assert_allclose(found, 0.7, atol=0.03)
    np.testing.assert_allclose(slope, (reach(0.7002) - reach(0.6998)) / 0.0004, atol=0.005)


def test_a_captured_tape_follows_the_points_but_refuses_another_array():
    mesh, starts = mesh_from(*meshes.sheet(2)), vectors([[0.3, 0.4, 5]], requires_grad=True)
    down, out = vectors([[0, 0, -1]]), wp.zeros(1, requires_grad=True)
    with wp.ScopedCapture() as capture:
        with wp.Tape() as tape:
            mesh.refit()
            wp.launch(depths, 1, [mesh.id, starts, down, out])
        tape.backward(out)
    mesh.points.numpy()[:, 2] = 2 * mesh.points.numpy()[:, 0]
    wp.capture_launch(capture.graph)
    np.testing.assert_allclose(starts.grad.numpy(), [[-2, 0, 1]], atol=1e-6)
    mesh.points = wp.clone(mesh.points)
    with pytest.raises(RuntimeError, match="has been given other `points` since this graph"):
        wp.capture_launch(capture.graph)


def test_a_process_that_gave_jax_an_id_exits():
    script = """if True:
        import jax, numpy as np, treadle as wp
        from support import meshes
        mesh, x = meshes.mesh_from(*meshes.torus()), meshes.scattered(4)
        call = jax.jit(lambda x: wp.jax_kernel(meshes.depths)(mesh.id, x, -x))
        call(x)
    """
    folder = Path(meshes.__file__).parents[1]
    run = subprocess.run(
        [sys.executable, "-c", script], cwd=folder, capture_output=True, timeout=120
    )
    assert (run.returncode, run.stderr) == (0, b"")
