"""Allocating and rebuilding volumes, at once and in graphs."""

import copy

import numpy as np
import pytest

import treadle as wp
from support.volumes import (
    fill_at_random,
    in_order,
    indices,
    ints,
    looked_up,
    one_lane_but,
    scattered,
)
from treadle._library.handles import record_type
from treadle._library.volume_layout import Voxels

_lanes = one_lane_but("in_order")
Volume = wp.Volume
ORIGIN = [[0, 0, 0]]


def rows(coordinates):
    return list(map(tuple, coordinates.numpy().tolist()))


def node_counts(voxels):
    return [len(np.unique(np.array(voxels) >> bits, axis=0)) for bits in (3, 7, 12)]


@pytest.mark.parametrize("count, reach", [(1, 9), (40, 2**31), (500, 9000), (40_000, 60)])
def test_tiles_and_voxels_come_once_each_and_in_order(count, reach):
    rng = np.random.default_rng(count)
    points = rng.integers(-reach, reach, (count, 3)).astype(np.int32).repeat(2, 0)
    mask = np.int32([1, *rng.integers(0, 2, 2 * count - 1)])
    voxels = in_order(points[mask != 0])
    tiles, nodes = in_order(np.array(voxels) & ~7), node_counts(voxels)

    volume = Volume.allocate_by_voxels(ints(points), 1.0, point_mask=ints(mask))
    assert (rows(volume.get_voxels()), rows(volume.get_tiles())) == (voxels, tiles)
    assert volume.get_active_stats() == (len(voxels), *nodes)
    places = {voxel: index for index, voxel in enumerate(voxels)}
    assert indices(volume, points).tolist() == [places.get(x, -1) for x in rows(ints(points))]

    volume = Volume.allocate_by_tiles(ints(points), 1.0, None, point_mask=ints(mask))
    assert rows(volume.get_tiles()) == tiles
    assert volume.get_active_stats() == (512 * len(tiles), *nodes)
    assert (indices(volume, volume.get_voxels().numpy()) == np.arange(512 * len(tiles))).all()


def test_points_in_the_world_go_to_the_nearest_voxel():
    points = wp.array([[1.25, 1.5, -1.0], [0.75, -0.6, 9.0]], wp.vec3)
    volume = Volume.allocate_by_voxels(points, (0.5, 1, 2), translation=(1, 0, 0))
    assert rows(volume.get_voxels()) == [(0, -1, 5), (1, 2, 0)]
    assert volume.get_voxel_size() == (0.5, 1, 2) and volume.is_index and volume.dtype is None
    info = volume.get_grid_info()
    assert (info.type_str, list(info.translation)) == ("OnIndex", [1, 0, 0])
    assert np.array(info.transform_matrix).tolist() == np.diag([0.5, 1, 2]).tolist()


def test_a_box_is_rounded_out_to_tiles():
    volume = Volume.allocate((-1, 0, 0), (7, 8, 0), 1.0)
    assert rows(volume.get_tiles()) == [(-8, 0, 0), (-8, 8, 0), (0, 0, 0), (0, 8, 0)]
    assert volume.get_active_stats() == (2048, 4, 2, 2)
    volume = Volume.allocate((0.8, 0, 0), (4.8, 3.7, 0), 0.5, 0, (1, 0, 0), True)
    assert rows(volume.get_tiles()) == [(0, 0, 0), (8, 0, 0)]


@pytest.mark.parametrize("background", [-1.0, -1, (-1, -1, -1)], ids=str)
def test_a_dense_array_is_padded_with_the_background(background):
    dense = np.random.default_rng(0).integers(0, 99, (9, 3, 8, *np.shape(background)))
    volume = Volume.load_from_numpy(dense, (1, 2, 3), 0.5, background)
    padded = np.full((16, 8, 9, *np.shape(background)), -1)
    padded[:9, :3, :8] = dense
    found = looked_up(volume, np.indices((16, 8, 9)).reshape(3, -1).T)
    assert volume.get_tile_count() == 2 and (found.reshape(padded.shape) == padded).all()


def test_a_volume_with_every_point_left_out_is_empty():
    volume = Volume.allocate_by_tiles(ints(ORIGIN), 1.0, 4.0, point_mask=ints([0]))
    assert volume.get_active_stats() == (0, 0, 0, 0) and volume.get_voxels().shape == (0, 3)
    assert looked_up(Volume(volume.array()), ORIGIN).tolist() == [4]
    assert looked_up(volume, ORIGIN).tolist() == [4]


def test_a_rebuild_replaces_the_tiles_and_resets_the_values():
    status = wp.full(1, 99, wp.uint32)
    volume = Volume.allocate_by_tiles(wp.zeros(0, wp.vec3i), 1.0, 4.0, max_tiles=60)
    assert volume.get_rebuild_info() == ("tiles", 60 * 512, 60, 60, 60)
    assert looked_up(volume, ORIGIN).tolist() == [4]
    for seed in range(4):
        points = scattered(seed, 50, is_far=seed % 2)
        assert volume.rebuild(ints(points), status) is status and status.list() == [0]
        tiles = in_order(points & ~7)
        assert rows(volume.get_tiles())[: volume.get_active_stats()[1]] == tiles
        assert (looked_up(volume, points) == 4).all()
        fill_at_random(volume)
    volume.rebuild(wp.zeros(0, wp.vec3i), status)
    assert status.list() == [Volume.REBUILD_INVALID_INPUT]
    assert volume.get_active_stats()[1] == len(tiles)


@pytest.mark.parametrize(
    "name, flag",
    [
        ("max_active_voxels", Volume.REBUILD_VOXEL_CAPACITY_EXCEEDED),
        ("max_leaf_nodes", Volume.REBUILD_LEAF_CAPACITY_EXCEEDED),
        ("max_lower_nodes", Volume.REBUILD_LOWER_CAPACITY_EXCEEDED),
        ("max_upper_nodes", Volume.REBUILD_UPPER_CAPACITY_EXCEEDED),
    ],
)
def test_a_volume_that_does_not_fit_is_left_empty(name, flag):
    points, status = [[0, 0, x] for x in (0, 1, 8, 128, 4096)], wp.zeros(1, wp.uint32)
    room = {"max_active_voxels": 5, "max_leaf_nodes": 4, "max_lower_nodes": 3, "max_upper_nodes": 2}
    volume = Volume.allocate_by_voxels(ints(points), 1.0, status=status, **room)
    assert status.list() == [0] and volume.get_active_stats() == (5, 4, 3, 2)
    room[name] -= 1
    volume = Volume.allocate_by_voxels(ints(points), 1.0, status=status, **room)
    assert status.list() == [flag] and volume.get_active_stats() == (0, 0, 0, 0)
    assert (indices(volume, points) == -1).all()


@pytest.mark.parametrize("wild", [np.nan, -np.inf, 3e9])
def test_a_wild_point_is_reported_unless_it_is_left_out(wild):
    points, status = wp.array([[0, wild, 0], [1, 2, 3]], wp.vec3), wp.zeros(1, wp.uint32)
    with pytest.raises(ValueError, match="a point is not finite"):
        Volume.allocate_by_tiles(points, 1.0)
    volume = Volume.allocate_by_voxels(points, 1.0, rebuildable=True, status=status)
    assert status.list() == [Volume.REBUILD_INVALID_INPUT]
    volume.rebuild(points, status, ints([0, 1]))
    assert status.list() == [0] and indices(volume, [[1, 2, 3]]).tolist() == [0]


def test_a_graph_allocates_from_the_points_of_each_replay():
    points, out = ints(scattered(0, 20, True)), wp.zeros(23, wp.vec3i)
    with wp.ScopedCapture() as capture:
        volume = Volume.allocate_by_voxels(points, 1.0, rebuildable=True)
        volume.get_voxels(out)
        with pytest.raises(NotImplementedError, match="pass rebuildable=True"):
            Volume.allocate_by_voxels(points, 1.0)
        with pytest.raises(RuntimeError, match="cannot be captured"):
            volume.get_active_stats()
    assert volume.get_active_stats() == (0, 0, 0, 0)
    with pytest.raises(RuntimeError, match="launch that graph first"):
        indices(volume, ORIGIN)
    for seed in 1, 2:
        points.assign(scattered(seed, 20, True))
        wp.capture_launch(capture.graph)
        assert rows(out) == in_order(points.numpy())


@pytest.mark.parametrize(
    "changes, error, text",
    [
        ({"voxel_size": None}, ValueError, "Either 'voxel_size' or 'transform'"),
        ({"transform": np.eye(3)}, ValueError, "Only one of"),
        ({"voxel_size": 0}, ValueError, "finite and positive"),
        ({"voxel_size": (1, 2)}, ValueError, "3-element sequence"),
        ({"voxel_size": "abc"}, TypeError, "numeric"),
        ({"voxel_size": 1e-44}, ValueError, "invertible in float32"),
        ({"voxel_size": None, "transform": np.ones((3, 3))}, ValueError, "invertible"),
        ({"voxel_size": None, "transform": np.eye(4)}, ValueError, "3 x 3"),
        ({"translation": (0, 0, np.nan)}, ValueError, "three finite numbers"),
        ({"bg_value": wp.vec2()}, TypeError, "Unsupported bg_value"),
        ({"bg_value": 2**31}, ValueError, "cannot hold"),
        ({"tile_points": np.int32(ORIGIN)}, RuntimeError, "tile_points must be contiguous"),
        ({"tile_points": wp.zeros(0, wp.vec3)}, RuntimeError, "no points"),
        ({"max_tiles": 0}, ValueError, "must be positive"),
        ({"max_upper_nodes": 2**32}, ValueError, "fit in uint32"),
        ({"max_tiles": 1.5}, TypeError, "must be an integer"),
        ({"max_tiles": 2**22}, ValueError, "at most 4,194,303 tiles"),
        ({"max_tiles": 1, "status": wp.zeros(1, int)}, RuntimeError, "dtype uint32"),
        ({"point_mask": wp.zeros(0, int)}, RuntimeError, "at least 1 entries"),
        ({"point_mask": wp.zeros(1)}, RuntimeError, "1D int32 array"),
    ],
)
def test_bad_arguments_are_explained(changes, error, text):
    with pytest.raises(error, match=text):
        Volume.allocate_by_tiles(**{"tile_points": ints(ORIGIN), "voxel_size": 1.0, **changes})


def test_other_mistakes_are_explained():
    volume = Volume.allocate((0, 0, 0), (8, 0, 0), 1.0)
    for call, error, text in [
        (lambda: volume.rebuild(ints(ORIGIN)), RuntimeError, "not rebuildable"),
        (lambda: volume.get_tiles(ints(ORIGIN)), RuntimeError, "at least 2 rows"),
        (lambda: volume.get_voxels(wp.zeros(1024, wp.vec3)), RuntimeError, "type vec3i"),
        (lambda: copy.copy(volume), TypeError, "cannot be copied"),
        (lambda: Volume.allocate((9, 0, 0), (0, 0, 0), 1.0), RuntimeError, "is empty"),
        (lambda: Volume.allocate((0, 0, 0), (2**30,) * 3, 1.0), ValueError, "at most 4,194,303"),
        (lambda: Volume.allocate((0, 0, 0), (2**31, 0, 0), 1.0), ValueError, "fit in int32"),
        (lambda: Volume.load_from_numpy(np.ones((2, 2, 2, 3))), ValueError, r"be \(i, j, k\)"),
        (lambda: Volume.load_from_numpy(wp.ones((2, 2, 2), int)), TypeError, "of float32, unlike"),
    ]:
        with pytest.raises(error, match=text):
            call()


def test_a_graph_stores_into_a_volume_that_was_loaded_as_it_was_captured():
    @wp.kernel
    def count_up(volume: wp.uint64, seen: wp.array[float]):
        seen[0] = wp.volume_lookup_f(volume, 0, 0, 0)
        wp.volume_store_f(volume, 0, 0, 0, seen[0] + 1.0)

    data, seen = Volume.allocate((0, 0, 0), (0, 0, 0), 1.0).array().numpy(), wp.zeros(1)
    with wp.ScopedCapture() as capture:
        volume = Volume.load_from_nvdb(data)
        for _ in range(2):
            wp.launch(count_up, 1, [volume.id, seen])
    for _ in range(2):
        wp.capture_launch(capture.graph)
    assert (seen.list(), looked_up(volume, ORIGIN).tolist()) == ([3], [4])


def test_the_record_is_where_exported_kernels_read_it():
    offsets = [field.offset for field in record_type(Voxels)._fields_.values()]
    assert (Voxels.KIND, offsets) == (4, [0, 8, 12, 28, 40, 52, 56, 60, *range(64, 176, 8)])
