"""A mesh follows its user's arrays, and bad or extreme input is refused or survived."""

import gc
import threading
import time
import weakref

import numpy as np
import pytest

import treadle as wp
from support import meshes
from support.meshes import Floats, Ints, Points, hits_of, mesh_from, nearest_to, scattered, vectors
from treadle._library.meshes import layout

DOWN = [[0.3, 0.6, 5]], [[0, 0, -1]]


def depth(mesh):
    return hits_of(mesh, *DOWN)["t"].item()


def raised(height):
    return vectors(meshes.sheet(3)[0] + [0, 0, height])


def test_a_refit_follows_points_that_changed_in_place():
    points = raised(0)
    mesh = wp.Mesh(points, wp.array(meshes.sheet(3)[1].ravel()))
    points.assign(raised(2))
    mesh.refit()
    assert mesh.points is points and depth(mesh) == 3


@pytest.mark.parametrize("method", ["refit", "rebuild"])
def test_a_graph_follows_the_points_that_the_mesh_has_at_the_replay(method):
    mesh = mesh_from(*meshes.sheet(3))
    with wp.ScopedCapture() as capture:
        getattr(mesh, method)()
    mesh.points = raised(-40)
    mesh.points.assign(vectors(meshes.sheet(3)[0] - [2, 2, -1]))
    wp.capture_launch(capture.graph)
    assert depth(mesh) == 4


def test_a_graph_that_assigns_the_present_points_keeps_them_alive():
    mesh = mesh_from(*meshes.sheet(3))
    memory = weakref.ref(mesh.points._memory)
    with wp.ScopedCapture() as capture:
        mesh.points = mesh.points
    mesh.points = raised(2)
    wp.capture_launch(capture.graph)
    assert memory() is not None and depth(mesh) == 5


def test_a_captured_assignment_takes_effect_at_each_replay():
    mesh = mesh_from(*meshes.sheet(3))
    new = raised(1)
    with wp.ScopedCapture() as capture:
        mesh.points = new
    assert mesh.points is new and depth(mesh) == 5
    del new
    for _ in range(2):
        mesh.points = raised(2)
        wp.capture_launch(capture.graph)
        assert depth(mesh) == 4
    del capture
    gc.collect()
    assert depth(mesh) == 4


def test_replaced_points_are_let_go():
    mesh = mesh_from(*meshes.sheet(3))
    old = weakref.ref(mesh.points._memory)
    mesh.points = raised(1)
    assert old() is None
    last = weakref.ref(mesh.points._memory)
    del mesh
    assert last() is None


@wp.kernel
def add_then_read(id: wp.uint64, points: Points, out: Floats):
    points[0] += wp.vec3(1.0)
    out[wp.tid()] = wp.mesh_get(id).points[0].x


def test_a_thread_sees_its_own_sum_through_the_mesh():
    mesh, out = mesh_from(*meshes.sheet(1)), wp.zeros(20)
    wp.launch(add_then_read, 20, [mesh.id, mesh.points, out])
    assert out.list() == list(range(1, 21))


@wp.kernel
def sum_points(id: wp.uint64, total: Floats):
    total[0] += wp.mesh_get(id).points[wp.tid()].x


def test_a_sum_in_a_kernel_that_reads_a_mesh_is_exact():
    mesh, total = mesh_from([[1e20, 0, 0], [1, 0, 0], [-1e20, 0, 0]], [0, 1, 2]), wp.zeros(1)
    wp.launch(sum_points, 3, [mesh.id, total])
    assert total.list() == [1]


@wp.kernel
def move_point(id: wp.uint64, index: int):
    wp.mesh_get(id).points[index] = wp.vec3(7.0)


def test_a_kernel_writes_only_the_points_that_it_may():
    memory = np.zeros((4, 3), np.float32)
    mesh = wp.Mesh(wp.array(memory[:3], wp.vec3, copy=False), wp.array([0, 1, 2], int))
    wp.launch(move_point, 1, [mesh.id, 2])
    with pytest.raises(IndexError):
        wp.launch(move_point, 1, [mesh.id, 3])
    assert memory[:, 0].tolist() == [0, 0, 7, 0]
    frozen = np.zeros((3, 3), np.float32)
    frozen.flags.writeable = False
    mesh.points = wp.array(frozen, wp.vec3, copy=False)
    with pytest.raises(ValueError, match="read-only"):
        wp.launch(move_point, 1, [mesh.id, 2])


@pytest.mark.parametrize("index", [-1, 4, 2**31 - 1])
def test_a_face_index_out_of_range_is_refused(index):
    points, faces = meshes.sheet(1)
    mesh, message = (
        mesh_from(points, faces),
        f"face 1 of a Mesh has the index {index}, but there are 4",
    )
    faces[1, 2] = index
    with pytest.raises(IndexError, match=message):
        mesh_from(points, faces)
    mesh.indices.assign(faces.ravel())
    with pytest.raises(IndexError):
        nearest_to(mesh, [[0.5, 0.5, 0]])
    for mend in mesh.refit, mesh.rebuild:
        with pytest.raises(IndexError, match=message):
            mend()
    mesh.indices.assign(meshes.sheet(1)[1].ravel())
    mesh.refit()
    assert depth(mesh) == 5


def test_mistakes_are_explained():
    points, indices = raised(0), wp.array([0, 1, 2], int)
    mesh, tree = wp.Mesh(points, indices), wp.Bvh(points, points)
    for error, message, mistake in [
        (TypeError, "`points` of a Mesh must be a `wp.array`", lambda: wp.Mesh([], indices)),
        (RuntimeError, "contiguous array of vec3f", lambda: wp.Mesh(points[::2], indices)),
        (RuntimeError, "contiguous array of int32", lambda: wp.Mesh(points, wp.zeros(3))),
        (RuntimeError, "three `indices` for each face", lambda: wp.Mesh(points, indices[:2])),
        (RuntimeError, r"`velocities`.*\(16,\)", lambda: wp.Mesh(points, indices, points[:3])),
        (RuntimeError, r"`groups`.*\(1,\)", lambda: wp.Mesh(points, indices, groups=indices)),
        (RuntimeError, r"`points`.*\(16,\)", lambda: setattr(mesh, "points", points[:3])),
        (RuntimeError, r"`uppers`.*\(16,\)", lambda: wp.Bvh(points, points[:3])),
        (ValueError, "Unknown BVH constructor 'best'", lambda: tree.rebuild("best")),
        (ValueError, "leaf_size must be", lambda: wp.Bvh(points, points, leaf_size=0)),
        (RuntimeError, '"cubql"', lambda: wp.Mesh(points, indices, None, True, "cubql")),
        (ValueError, "is the id of a Bvh, but this needs a Mesh", lambda: depth(tree)),
        (ValueError, "not the id of a live Mesh", lambda: depth(wp.HashGrid(1, 1, 1))),
    ]:
        with pytest.raises(error, match=message):
            mistake()


@wp.kernel
def cast_from(id: wp.uint64, root: int, out: Ints):
    out[0] = int(wp.mesh_query_ray_anyhit(id, wp.vec3(0.5), wp.vec3(0.0, 0.0, -1.0), 9.0, root))


@pytest.mark.parametrize("root", [-2, 0, 4])
def test_a_root_that_is_no_node_is_refused(root):
    mesh = mesh_from(*meshes.sheet(1))
    with pytest.raises(IndexError, match=f"{root} is no node"):
        wp.launch(cast_from, 1, [mesh.id, root, wp.zeros(1, int)])


@pytest.mark.parametrize(
    ("points", "faces"),
    [
        (np.zeros((0, 3)), []),
        (np.eye(3), []),
        (np.full((3, 3), np.nan), [0, 1, 2] * 70),
        ([[0.3, 0.6, 0], [0.3, 0.6, 1], [0.3, 0.6, 2]], [0, 1, 2, 1, 1, 1]),
    ],
    ids=["empty", "no faces", "all NaN", "no area"],
)
def test_a_mesh_with_nothing_to_find(points, faces):
    mesh = mesh_from(points, np.int32(faces), support_winding_number=True)
    mesh.refit()
    assert not hits_of(mesh, *DOWN)["result"] and not nearest_to(mesh, DOWN[0])["result"]


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_faces_and_queries_that_are_not_finite_spoil_no_others(bad):
    (points, faces), starts = meshes.soup(200), scattered(64)
    spoilt, dirs = points.copy(), -starts
    spoilt[: 3 * 50 : 3, 1] = starts[::5, 0] = dirs[1::7, 2] = bad
    whole, rest = mesh_from(spoilt, faces), mesh_from(points, faces[50:])
    for query, arguments in (hits_of, (starts, dirs)), (nearest_to, (starts,)):
        found, expected = query(whole, *arguments), query(rest, *arguments)
        expected["face"] += 50 * expected["result"]
        np.testing.assert_equal(found.tolist(), expected.tolist())
        assert found["result"].any() and not found["result"][::5].any()


def test_a_million_identical_faces():
    mesh = mesh_from(np.eye(3), np.tile(np.int32([0, 1, 2]), 10**6))
    hit, nearest = hits_of(mesh, [[0, 0, 0]], [[1, 1, 1]]), nearest_to(mesh, [[0, 0, 0]])
    assert (hit["result"], hit["face"], nearest["result"], nearest["face"]) == (1, 0, 1, 0)


def test_the_deepest_tree_fits_the_stack():
    """Each bit of the keys splits off one face, and then positions split the rest."""
    centres = [np.eye(3)[axis] * 2.0**-bit for bit in range(1, 22) for axis in range(3)]
    centres = np.concatenate([centres, [[1, 1, 1]], np.zeros((4096, 3))])
    corners = centres[:, None] + [[-2, -2, -2], [2, 2, -2], [0, 0, 2]]
    mesh = mesh_from(corners, np.arange(3 * len(centres)))
    slots, level, height = mesh._members.arrays["slots"].numpy(), np.array([layout.ROOT]), 0
    while (links := slots[level, layout.LINK]).max() > 0:
        level, height = np.concatenate([links[links > 0], links[links > 0] + 1]), height + 1
    assert 70 < height < layout.DEEPEST
    assert hits_of(mesh, [[1, 0, 0]], [[-1, 1, 0]])["result"]
    assert nearest_to(mesh, scattered(16, size=0.5))["result"].all()


@wp.kernel
def read_slowly(id: wp.uint64, flags: Ints, out: Floats):
    points = wp.mesh_get(id).points
    flags[0] = 1
    for _ in range(40):
        for point in points:
            out[0] = wp.sin(out[0]) + point.z
    flags[0] = 2


def test_points_outlive_their_mesh_while_another_thread_reads_them():
    mesh, flags = mesh_from(np.ones((50_000, 3)), [0, 1, 2]), wp.zeros(1, int)
    memory, progress = weakref.ref(mesh.points._memory), flags.numpy()
    reader = threading.Thread(
        target=wp.launch, args=(read_slowly, 1, [mesh.id, flags, wp.zeros(1)])
    )
    reader.start()
    while reader.is_alive() and not progress[0]:
        time.sleep(0.001)
    del mesh
    assert memory() is not None or progress[0] == 2
    reader.join()
    assert memory() is None and progress[0] == 2
