"""Searches give each item that touches their shape once, and no other."""

import numpy as np
import pytest

import treadle as wp
from support import meshes
from support.meshes import Ints, Points, mesh_from, scattered, vectors

BOX, RAY, CAPSULE, SPHERE = range(4)
RADIUS, MAX_DIST = 0.25, 0.75


def boxes(count, seed=0):
    lowers = scattered(count, seed)
    return lowers, lowers + np.abs(scattered(count, seed + 1, size=0.6))


@wp.func
def mark(query: wp.BvhQuery, row: Ints):
    item = int(0)
    while wp.bvh_query_next(query, item, MAX_DIST):
        row[item] += 1


@wp.kernel
def search(id: wp.uint64, kind: int, a: Points, b: Points, groups: Ints, out: wp.array2d[int]):
    i = wp.tid()
    root = wp.bvh_get_group_root(id, groups[i]) if groups else -1
    query = wp.bvh_query_aabb(id, a[i], b[i], root)
    if kind == RAY:
        query = wp.bvh_query_ray(id, a[i], b[i], root)
    elif kind == CAPSULE:
        query = wp.bvh_query_capsule(id, a[i], b[i], RADIUS, root)
    elif kind == SPHERE:
        query = wp.bvh_query_sphere(id, a[i], RADIUS, root)
    mark(query, out[i])


def found(tree, count, kind, a, b, groups=None):
    out = wp.zeros((len(a), count), int)
    wp.launch(search, len(a), [tree.id, kind, vectors(a), vectors(b), groups, out])
    return out.numpy()


def touching(lowers, uppers, kind, a, b):
    a, b = np.float64(a)[:, None], np.float64(b)[:, None]
    if kind == BOX:
        return ((lowers <= b) & (a <= uppers)).all(-1)
    if kind == SPHERE:
        return np.linalg.norm(np.clip(a, lowers, uppers) - a, axis=-1) <= RADIUS
    margin = RADIUS if kind == CAPSULE else 0
    near, far = np.sort([(lowers - margin - a) / b, (uppers + margin - a) / b], axis=0)
    return np.maximum(near.max(-1), 0) <= np.minimum(far.min(-1), MAX_DIST)


@pytest.mark.parametrize("kind", [BOX, RAY, CAPSULE, SPHERE])
@pytest.mark.parametrize("count", [0, 1, 2, 63, 64, 65, 4097])
def test_a_search_finds_what_brute_force_does(count, kind):
    items, shapes = boxes(count), boxes(50, seed=7)
    tree = wp.Bvh(*map(vectors, items))
    np.testing.assert_array_equal(
        found(tree, count, kind, *shapes), touching(*items, kind, *shapes)
    )


@pytest.mark.parametrize("method", ["refit", "rebuild"])
def test_boxes_are_taken_again_only_when_asked_even_by_a_graph(method):
    old, new, shapes = boxes(300), boxes(300, seed=3), boxes(30, seed=7)
    tree = wp.Bvh(*map(vectors, old), constructor="median", leaf_size=4)
    with wp.ScopedCapture() as capture:
        getattr(tree, method)()
    tree.lowers.assign(new[0])
    tree.uppers.assign(new[1])
    assert (found(tree, 300, BOX, *shapes) == touching(*old, BOX, *shapes)).all()
    wp.capture_launch(capture.graph)
    assert (found(tree, 300, BOX, *shapes) == touching(*new, BOX, *shapes)).all()


def test_a_root_keeps_a_search_to_its_group():
    items, shapes, random = boxes(500), boxes(60, seed=7), np.random.default_rng(0)
    names = np.int32([-(2**31), -3, 0, 1, 2, 900, 2**31 - 1, 77])
    labels = np.concatenate([random.choice(names[:6], 499), names[6:7]])
    tree, asked = wp.Bvh(*map(vectors, items), groups=wp.array(labels)), np.resize(names, 60)
    is_allowed = (labels == asked[:, None]) | (asked[:, None] == 77)  # It has no root, so gives -1.
    for kind, a, b in (RAY, *shapes), (BOX, shapes[0] - np.inf, shapes[1] + np.inf):
        expected = touching(*items, kind, a, b) & is_allowed
        np.testing.assert_array_equal(found(tree, 500, kind, a, b, wp.array(asked)), expected)


def test_touching_counts_and_a_nan_touches_nothing():
    lowers = [[0, 0, 0], [np.nan, 0, 0], [-np.inf, -np.inf, -5]]
    tree = wp.Bvh(vectors(lowers), vectors([[1, 1, 1], [1, 1, 1], [np.inf, np.inf, -5]]))
    everything = [[-np.inf] * 3], [[np.inf] * 3]
    assert found(tree, 3, BOX, *everything).tolist() == [[1, 0, 1]]
    assert found(tree, 3, BOX, [[1, 1, 1]], [[2, 2, 2]]).tolist() == [[1, 0, 0]]
    assert found(tree, 3, SPHERE, [[1.25, 1, 0]], [[0, 0, 0]]).tolist() == [[1, 0, 0]]
    starts, dirs = [[1, 0, 3], [1.5, 0, 3], [np.nan, 0, 2]], [[0, -0.0, -3]] + [[0, 0, -20]] * 2
    for kind, height, count in (RAY, 3.25, 0), (CAPSULE, 3.5, 1):
        assert found(tree, 3, kind, [[0.5, 0.5, height]], [[0, 0, -3]]).sum() == count
    assert found(tree, 3, RAY, starts, dirs).tolist() == [[1, 0, 0], [0, 0, 1], [0, 0, 0]]


@wp.kernel
def search_mesh(id: wp.uint64, a: Points, b: Points, out: wp.array3d[int]):
    i, face = wp.tid(), int(0)
    for each in wp.mesh_query_aabb(id, a[i], b[i]):
        out[0, i, each] += 1
    for each in wp.bvh_query_aabb(wp.mesh_get_bvh(id), a[i], b[i]):
        out[1, i, each] += 1
    query = wp.mesh_query_sphere(id, a[i], RADIUS)
    if wp.mesh_query_aabb_next(query, face):
        out[2, i, face] += 1
    while wp.mesh_query_next(query, face):
        out[2, i, face] += 1


def test_searches_of_a_mesh():
    (points, faces), (a, b) = meshes.soup(300), boxes(70, seed=7)
    mesh, out = mesh_from(points, faces), wp.zeros((3, 70, 300), int)
    wp.launch(search_mesh, 70, [mesh.id, vectors(a), vectors(b), out])
    by_box = touching(points[faces].min(1), points[faces].max(1), BOX, a, b)
    by_sphere = meshes.all_nearest(points, faces, a)[1] <= RADIUS
    np.testing.assert_array_equal(out.numpy(), [by_box, by_box, by_sphere])


def test_a_sphere_finds_faces_with_no_area():
    mesh = mesh_from([[0, 0, 0], [1, 1, 0], [2, 2, 0]], [[0, 1, 2], [1, 1, 1]])
    a, out = vectors([[1.7, 1.7, 0.2], [1, 1, 0.2], [1.7, 0.3, 0]]), wp.zeros((3, 3, 2), int)
    wp.launch(search_mesh, 3, [mesh.id, a, a, out])
    assert out.numpy()[2].tolist() == [[1, 0], [1, 1], [0, 0]]


@wp.func
def note(items: wp.tile[int], row: Ints):
    item = wp.untile(items)
    if item >= 0:
        row[item] += 1


@wp.kernel
def search_in_blocks(id: wp.uint64, a: Points, b: Points, out: wp.array3d[int]):
    i, _ = wp.tid()
    query = wp.tile_bvh_query_aabb(id, a[i], b[i])
    while wp.tile_query_valid(query):
        note(wp.tile_bvh_query_next(query), out[0, i])
    query = wp.tile_mesh_query_aabb(id, a[i], b[i])
    while wp.tile_query_valid(query):
        note(wp.tile_mesh_query_aabb_next(query), out[1, i])
    query = wp.tile_bvh_query_ray(id, a[i], b[i] * 1e6)
    while wp.tile_query_valid(query):
        note(wp.tile_bvh_query_next(query), out[2, i])


@pytest.mark.parametrize("block_dim", [1, 8])
def test_a_block_shares_out_a_search(block_dim):
    (points, faces), (a, b) = meshes.soup(600), boxes(11, seed=7)
    mesh, out = mesh_from(points, faces), wp.zeros((3, 11, 600), int)
    wp.launch_tiled(
        search_in_blocks, [11], [mesh.id, vectors(a), vectors(b), out], block_dim=block_dim
    )
    items = points[faces].min(1), points[faces].max(1)
    by_box, by_ray = touching(*items, BOX, a, b), touching(*items, RAY, a, b * 1e6)
    assert by_box.sum(1).max() > 16
    np.testing.assert_array_equal(out.numpy(), [by_box, by_box, by_ray])


def test_the_older_names_of_a_block_s_searches():
    assert wp.bvh_query_aabb_tiled is wp.tile_bvh_query_aabb
    assert wp.bvh_query_ray_tiled is wp.tile_bvh_query_ray
    assert wp.bvh_query_next_tiled is wp.tile_bvh_query_next
    assert wp.mesh_query_aabb_tiled is wp.tile_mesh_query_aabb
    assert wp.mesh_query_aabb_next_tiled is wp.tile_mesh_query_aabb_next
