"""Trees, queries and their gradients have the same bits on both devices."""

import numpy as np
import pytest

import treadle as wp
from support import meshes
from support.meshes import Ints, Points, mesh_from, scattered, vectors

SHAPE, STARTS = meshes.torus(10, 7), scattered(24, size=2.0)
DIRS = scattered(24, seed=1, size=1.0) - STARTS


def on_both(compute):
    results = []
    for device in "cpu", "cuda:0":
        with wp.ScopedDevice(device):
            results.append([x.numpy() for x in compute()])
    assert all(x.any() for x in results[0])
    assert [x.tobytes() for x in results[0]] == [x.tobytes() for x in results[1]]


@wp.kernel
def signs_and_contacts(
    id: wp.uint64, x: Points, signs: wp.array[wp.vec4], count: Ints, pairs: Ints
):
    p = x[wp.tid()]
    signs[wp.tid()] = wp.vec4(
        wp.mesh_query_point(id, p, 9.0).sign,
        wp.mesh_query_point_sign_winding_number(id, p, 9.0).sign,
        wp.mesh_query_furthest_point_no_sign(id, p, 0.0).u,
        float(wp.mesh_query_ray_count_intersections(id, p, -p, wp.mesh_get_group_root(id, 1))),
    )
    for face in wp.mesh_query_sphere(id, p, 0.3):
        pairs[wp.atomic_add(count, 0, 1)] = face


def test_queries_after_a_captured_assignment():
    def compute():
        groups, moved = wp.array(np.arange(140) % 2, int), vectors(SHAPE[0] * 1.2)
        mesh = mesh_from(*SHAPE, support_winding_number=True, groups=groups)
        with wp.ScopedCapture() as capture:
            mesh.points = moved
        wp.capture_launch(capture.graph)
        results = wp.zeros(24, wp.vec4), wp.zeros(1, int), wp.zeros(900, int)
        wp.launch(signs_and_contacts, 24, [mesh.id, vectors(STARTS * 0.6), *results])
        return results

    on_both(compute)


def test_gradients():
    def compute():
        points, starts = (vectors(x, requires_grad=True) for x in (SHAPE[0], STARTS))
        mesh = wp.Mesh(points, wp.array(SHAPE[1].ravel()))
        hits, nearest = (wp.zeros(24, x, requires_grad=True) for x in (wp.spatial_vector, wp.vec3))
        with wp.Tape() as tape:
            wp.launch(meshes.hit_values, 24, [mesh.id, starts, vectors(DIRS), hits])
            wp.launch(meshes.nearest_positions, 24, [mesh.id, starts, nearest])
        tape.backward(grads={x: wp.clone(x) for x in (hits, nearest)})
        return hits, nearest, points.grad, starts.grad

    on_both(compute)


@wp.kernel
def deal_out(id: wp.uint64, x: Points, out: wp.array3d[int]):
    block, thread = wp.tid()
    query, turn = wp.tile_bvh_query_aabb(id, x[block], x[block] + wp.vec3(2.0)), int(0)
    while wp.tile_query_valid(query):
        out[block, turn, thread] = wp.untile(wp.tile_bvh_query_next(query))
        turn += 1


def test_a_block_s_search_of_a_bvh():
    def compute():
        lowers, out = vectors(scattered(200)), wp.zeros((3, 8, 32), int)
        tree = wp.Bvh(lowers, lowers)
        wp.launch_tiled(deal_out, [3], [tree.id, vectors(STARTS - 1), out], block_dim=32)
        return [out]

    on_both(compute)


def test_arrays_on_two_devices_are_refused():
    with pytest.raises(RuntimeError, match="`indices` of a Mesh must be on the same device"):
        wp.Mesh(vectors(SHAPE[0], device="cuda:0"), wp.array(SHAPE[1].ravel()))


def test_a_face_index_out_of_range_is_refused():
    with wp.ScopedDevice("cuda:0"), pytest.raises(IndexError, match="has the index 70"):
        mesh = mesh_from(SHAPE[0], SHAPE[1] + 1)
        wp.synchronize()
        del mesh
