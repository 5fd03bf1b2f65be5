"""Rays find what brute force does, slip through nothing, and do not depend on the tree."""

import numpy as np
import pytest

import treadle as wp
from support import meshes
from support.meshes import Ints, Points, hits_of, mesh_from, scattered, vectors


def random_rays(count, seed=0):
    starts = scattered(count, seed, size=2.5)
    return starts, scattered(count, seed + 1, size=1.0) - starts


@pytest.mark.parametrize("rays", [random_rays(301), meshes.camera_rays(24)], ids=["any", "camera"])
@pytest.mark.parametrize("shape", [meshes.torus(40, 30), *map(meshes.soup, (1, 2, 65, 4200))])
def test_the_first_hit_is_that_of_brute_force(shape, rays):
    hits, (t, _, _) = hits_of(mesh_from(*shape), *rays), meshes.all_crossings(*shape, *rays)
    is_hit = np.isfinite(t.min(1))
    assert (hits["result"] == is_hit).all() and (hits["face"] == t.argmin(1)).all()
    found = np.column_stack([hits[name] for name in ("t", "u", "v", "normal")])
    np.testing.assert_allclose(found, meshes.first_hits(*shape, *rays), atol=1e-3)
    np.testing.assert_allclose(hits["t"][is_hit], t.min(1)[is_hit], atol=2e-5)
    assert (hits["sign"] == -np.sign((hits["normal"] * rays[1]).sum(1))).all()


@wp.kernel
def other_forms(
    mesh: wp.uint64, starts: Points, dirs: Points, max_t: float, out: wp.array2d[float]
):
    i = wp.tid()
    t, u, v, sign, normal, face = float(-1.0), float(0.0), float(0.0), float(0.0), wp.vec3(), int(0)
    is_hit = wp.mesh_query_ray(mesh, starts[i], dirs[i], max_t, t, u, v, sign, normal, face)
    out[i, 0], out[i, 1], out[i, 2] = float(is_hit), t, float(face)
    out[i, 3] = float(wp.mesh_query_ray_anyhit(mesh, starts[i], dirs[i], max_t))
    out[i, 4] = float(wp.mesh_query_ray_count_intersections(mesh, starts[i], dirs[i]))


@pytest.mark.parametrize("rays", [random_rays(200), meshes.camera_rays(16)], ids=["any", "camera"])
def test_the_other_forms_agree(rays):
    shape, out, max_t = (
        meshes.soup(900),
        wp.zeros((len(rays[0]), 5)),
        0.5 + 1.2 * (rays[0].std() > 1.5),
    )
    mesh = mesh_from(*shape)
    wp.launch(other_forms, len(out), [mesh.id, *map(vectors, rays), max_t, out])
    hits, (t, _, _) = hits_of(mesh, *rays, max_t), meshes.all_crossings(*shape, *rays)
    is_hit = t.min(1) < max_t
    assert 0 < is_hit.sum() < np.isfinite(t.min(1)).sum()
    expected = is_hit, np.where(is_hit, hits["t"], -1), hits["face"], is_hit, np.isfinite(t).sum(1)
    np.testing.assert_array_equal(out.numpy(), np.column_stack(expected))


def test_a_ray_starts_at_zero_and_stops_short_of_its_limit():
    mesh, down = mesh_from(*meshes.sheet(1)), [[0, 0, -2]] * 4
    starts = [[0.7, 0.2, height] for height in (0, -1e-30, 1.9999, 2)]
    assert hits_of(mesh, starts, down, max_t=1.0)["result"].tolist() == [True, False, True, False]


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-6, 0), (1e6, 0), (1, 3000)])
def test_no_ray_slips_through_an_edge_or_a_vertex(scale, shift):
    points, faces = meshes.torus(24, 16, roughness=0.02)
    points, random = np.float32(points * scale + shift), np.random.default_rng(0)
    shares = random.choice([0, 0.5, 0.3, 1e-7, 1 / 3], (20, len(faces), 1))
    targets = (points[faces[:, 0]] * (1 - shares) + points[faces[:, 1]] * shares).reshape(-1, 3)
    angles = np.arctan2(*(targets - shift)[:, 1::-1].T) + random.normal(0, 0.1, len(targets))
    inside = np.float32(np.stack([np.cos(angles), np.sin(angles), 0 * angles], 1) * scale + shift)
    hits = hits_of(mesh_from(points, faces), inside, targets - inside)
    assert hits["result"].all() and (hits["sign"] == -1).all()
    np.testing.assert_allclose(hits["t"], 1, atol=1e-3)


def test_no_ray_slips_between_the_boxes_of_vast_faces():
    """The edge lies in a side of both boxes, and its ends are far from the ray's start."""
    points = np.float32([[0, -1e5, 7e4], [0, 1.3e5, -9.1e4], [-1e5, 0, 0], [1e5, 0, 0]])
    starts = scattered(20000, size=0.5) + np.float32([0, 0, 1.5])
    targets = np.outer(scattered(20000, 1)[:, 0], [0, 1, -0.7]) + scattered(20000, 2, size=3e-3)
    mesh = mesh_from(points, [[0, 1, 2], [1, 0, 3]])
    assert hits_of(mesh, starts, targets - starts)["result"].all()


@pytest.mark.parametrize("dir", [[0, 0, -1], [0.5, -0.25, -1]])
def test_ties_go_to_the_lowest_face(dir):
    points, faces = meshes.sheet(6)
    x, y = np.meshgrid(*[np.arange(0, 6.1, 0.25)] * 2)
    targets = np.stack([x.ravel(), y.ravel(), 0 * x.ravel()], 1)
    # Sheared, so that the corners of a face are at different distances.
    points[:, 2], targets[:, 2] = points[:, 0] * 0.375, targets[:, 0] * 0.375
    starts, dirs = targets - 5 * np.float32(dir), np.tile(dir, (len(targets), 1))
    touching = meshes.all_nearest(points, faces, targets)[1] < 1e-9
    hits = hits_of(mesh_from(points, faces), starts, dirs)
    assert hits["result"].all() and (hits["face"] == touching.argmax(1)).all()


def test_results_have_the_same_bits_for_any_tree():
    (points, faces), rays, queries = meshes.torus(30, 20), random_rays(3000), scattered(1000)
    rays = rays[0], np.concatenate([rays[1][600:], points - rays[0][-600:]])
    tangled = mesh_from(np.random.default_rng(0).permutation(points), faces)
    tangled.points = vectors(points)
    grouped = mesh_from(points, faces, groups=wp.array(np.arange(len(faces)) % 7, int))
    results = [
        (hits_of(mesh, *rays).tolist(), meshes.nearest_to(mesh, queries).tolist())
        for mesh in (mesh_from(points, faces), tangled, grouped)
    ]
    for other in results[1:]:
        np.testing.assert_equal(other, results[0])


@wp.kernel
def cast_in_groups(ids: wp.array[wp.uint64], groups: Ints, starts: Points, dirs: Points, out: Ints):
    i = wp.tid()
    hit = wp.mesh_query_ray(
        ids[i], starts[i], dirs[i], 99.0, wp.mesh_get_group_root(ids[i], groups[i])
    )
    out[i] = wp.where(hit.result, hit.face, -1)


@pytest.mark.parametrize("run", [1, 3, 64])
def test_each_thread_may_have_its_own_mesh_and_group(run):
    shapes, (starts, dirs) = [meshes.soup(n) for n in (700, 701, 30)], meshes.camera_rays(24)
    labels = [np.random.default_rng(0).choice([-(2**31), 0, 5], len(x[1])) for x in shapes]
    built = [mesh_from(*x, groups=wp.array(y, int)) for x, y in zip(shapes, labels, strict=True)]
    which = np.arange(len(starts)) // run % 3
    groups = np.int32([-(2**31), 0, 5])[np.arange(len(starts)) // (2 * run) % 3]
    ids, out = wp.array([built[k].id for k in which], wp.uint64), wp.zeros(len(starts), int)
    wp.launch(
        cast_in_groups, len(out), [ids, wp.array(groups), vectors(starts), vectors(dirs), out]
    )
    for k, shape in enumerate(shapes):
        t = meshes.all_crossings(*shape, starts, dirs)[0]
        t = np.where(labels[k] == groups[:, None], t, np.inf)
        expected = np.where(np.isfinite(t.min(1)), t.argmin(1), -1)
        assert (out.numpy() == expected)[which == k].all() and (expected >= 0).any()
