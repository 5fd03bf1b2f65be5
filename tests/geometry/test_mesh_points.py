"""Nearest and furthest points, signs, and values on faces."""

import numpy as np
import pytest

import treadle as wp
from support import meshes
from support.meshes import Floats, Points, mesh_from, nearest_to, scattered, vectors

ALONG_A_LINE = np.float32(np.linspace([-1.5, -1, -0.3], [1.5, 1.2, 0.6], 150))


@pytest.mark.parametrize("queries", [scattered(101), ALONG_A_LINE], ids=["any", "close"])
@pytest.mark.parametrize("shape", [meshes.torus(30, 20), *map(meshes.soup, (1, 3, 1500))])
def test_the_nearest_point_is_that_of_brute_force(shape, queries):
    found, expected = nearest_to(mesh_from(*shape), queries), meshes.nearest_points(*shape, queries)
    assert found["result"].all() and not found["sign"].any()
    np.testing.assert_allclose(meshes.positions(*shape, found), expected, atol=2e-5)


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_the_scale_does_not_matter(scale):
    (points, faces), queries = meshes.torus(), scattered(50)
    found = nearest_to(mesh_from(points * scale, faces), queries * scale)
    expected = meshes.nearest_points(points, faces, queries)
    np.testing.assert_allclose(meshes.positions(points, faces, found), expected, atol=2e-5)


def test_ties_at_edges_and_vertices_go_to_the_lowest_face():
    (points, faces), queries = meshes.torus(), scattered(600, size=3)
    faces = np.random.default_rng(0).permutation(faces)
    distances = meshes.all_nearest(points, faces, queries)[1]
    tied = distances <= distances.min(1, keepdims=True) + 1e-13
    is_clear = (distances <= distances.min(1, keepdims=True) + 1e-5).sum(1) == tied.sum(1)
    assert (tied.sum(1) == 2).sum() > 100 and (tied.sum(1) > 2).sum() > 100
    assert (nearest_to(mesh_from(points, faces), queries)["face"] == tied.argmax(1))[is_clear].all()


@pytest.mark.parametrize(("limit", "is_found"), [(2, False), (2.001, True), (-9, False)])
def test_a_point_must_be_closer_than_the_limit(limit, is_found):
    found = nearest_to(mesh_from(*meshes.sheet(2)), [[0.5, 0.25, 2]], limit)
    assert found["result"] == is_found


@wp.kernel
def find_furthest(mesh: wp.uint64, points: Points, min_dist: float, out: Floats):
    p, face, u, v = points[wp.tid()], int(0), float(0.0), float(0.0)
    if wp.mesh_query_furthest_point_no_sign(mesh, p, min_dist, face, u, v):
        out[wp.tid()] = wp.length(wp.mesh_eval_position(mesh, face, u, v) - p)


@pytest.mark.parametrize("min_dist", [-1, 4])
def test_the_furthest_point_is_that_of_brute_force(min_dist):
    (points, faces), queries, out = meshes.soup(400), scattered(100), wp.zeros(100)
    mesh = mesh_from(points, faces)
    wp.launch(find_furthest, 100, [mesh.id, vectors(queries), min_dist, out])
    furthest = np.linalg.norm(queries[:, None] - points, axis=-1).max(1)
    np.testing.assert_allclose(out.numpy(), np.where(furthest > min_dist, furthest, 0), rtol=1e-6)


@wp.kernel
def find_signs(mesh: wp.uint64, points: Points, spread: float, out: wp.array[wp.vec4]):
    p, face, u, v, signs = points[wp.tid()], int(0), float(0.0), float(0.0), wp.vec4()
    wp.mesh_query_point(mesh, p, 99.0, signs[0], face, u, v)
    wp.mesh_query_point_sign_normal(mesh, p, 99.0, signs[1], face, u, v)
    wp.mesh_query_point_sign_parity(mesh, p, 99.0, signs[2], face, u, v, 3, spread)
    wp.mesh_query_point_sign_winding_number(mesh, p, 99.0, signs[3], face, u, v)
    out[wp.tid()] = signs


def signs_of(mesh, queries, spread=0.1):
    out = wp.zeros(len(queries), wp.vec4)
    wp.launch(find_signs, len(out), [mesh.id, vectors(queries), spread, out])
    return out.numpy()


@pytest.mark.parametrize("is_welded", [True, False])
def test_every_sign_is_right_on_a_spiky_closed_mesh(is_welded):
    points, faces = meshes.torus(20, 14, roughness=0.8)
    queries = np.concatenate(
        [scattered(1500), *[points + scattered(280, k, 0.02) for k in range(5)]]
    )
    inside = meshes.winding_numbers(points, faces, queries) > 0.5
    if not is_welded:
        points, faces = points[faces], np.arange(faces.size)
    signs = signs_of(mesh_from(points, faces, support_winding_number=is_welded), queries)
    assert (signs == np.where(inside, -1, 1)[:, None]).all()


def test_signs_are_right_where_their_rays_meet_edges_and_vertices():
    corners = np.float32([[x, y, z] for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)])
    quads = np.array(
        [[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]]
    )
    mesh = mesh_from(corners, quads[:, [0, 1, 2, 0, 2, 3]], support_winding_number=True)
    queries = np.stack(np.meshgrid(*[np.arange(-3, 2.1, 0.5)] * 3), -1).reshape(-1, 3)
    queries = queries[np.abs(queries).max(1) != 1]
    expected = np.where(np.abs(queries).max(1) < 1, -1, 1)
    assert (signs_of(mesh, queries, spread=0.0) == expected[:, None]).all()


@wp.kernel
def bracket_winding(mesh: wp.uint64, points: Points, near: Floats, by: wp.vec2, out: Floats):
    i = wp.tid()
    for side in range(2):
        bound = near[i] + by[1] * float(2 * side - 1)
        found = wp.mesh_query_point_sign_winding_number(mesh, points[i], 99.0, by[0], bound)
        out[i] += wp.abs(found.sign - float(2 * side - 1))


@pytest.mark.parametrize(("accuracy", "error"), [(2, 0.01), (6, 0.001), (np.inf, 1e-5)])
def test_winding_numbers_follow_a_mesh_with_holes_through_a_refit(accuracy, error):
    (points, faces), queries, out = meshes.torus(60, 50), scattered(200) + 50, wp.zeros(200)
    faces = faces[points[faces[:, 0], 1] < 0.7]
    mesh = mesh_from(points * [1, 2, 1], faces, support_winding_number=True)
    mesh.points = vectors(points := points + 50)
    exact = wp.array(meshes.winding_numbers(points, faces, queries), float)
    wp.launch(
        bracket_winding, 200, [mesh.id, vectors(queries), exact, wp.vec2(accuracy, error), out]
    )
    assert not out.numpy().any()


@wp.func
def first_point(mesh: wp.Mesh):
    return mesh.points[mesh.indices[0]]


@wp.kernel
def read_face(id: wp.uint64, face: int, out: Points):
    out[0] = wp.mesh_eval_position(id, face, 0.5, 0.125)
    out[1] = wp.mesh_eval_velocity(id, face, 0.5, 0.125)
    out[2] = wp.mesh_eval_face_normal(id, face)
    out[3], out[4] = wp.mesh_get_point(id, 3 * face + 1), wp.mesh_get_velocity(id, 3 * face + 1)
    mesh = wp.mesh_get(id)
    out[5] = first_point(mesh)
    out[6] = wp.vec3(wp.vec3i(wp.mesh_get_index(id, 3 * face), len(mesh.points), len(mesh.indices)))


@pytest.mark.parametrize("speed", [0, 3])
def test_values_on_a_face(speed):
    (points, faces), out = meshes.torus(), wp.zeros(7, wp.vec3)
    mesh = mesh_from(points, faces, velocities=vectors(speed * points) if speed else None)
    wp.launch(read_face, 1, [mesh.id, 17, out])
    position, second = [0.5, 0.125, 0.375] @ points[faces[17]], points[faces[17, 1]]
    expected = [
        position,
        speed * position,
        meshes.normals(points, faces)[17],
        second,
        speed * second,
    ]
    expected += points[faces[0, 0]], [faces[17, 0], len(points), faces.size]
    np.testing.assert_allclose(out.numpy(), expected, atol=1e-6)
    for face in -1, len(faces):
        with pytest.raises(IndexError, match=f"face {face} is out of bounds for a Mesh of 192"):
            wp.launch(read_face, 1, [mesh.id, face, out])
