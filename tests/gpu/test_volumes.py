"""A volume has the same bits on both devices."""

import numpy as np
import pytest

import treadle as wp
from support.volumes import indices, inside_cells, ints, sample, scattered, store


def on_each_device(compute):
    results = []
    for device in "cpu", "cuda:0":
        with wp.ScopedDevice(device):
            arrays = compute()
        assert all(x.any() for x in arrays)
        results.append([x.tobytes() for x in arrays])
    assert results[0] == results[1]


@pytest.mark.parametrize("is_far", [False, True], ids=["box", "hashed"])
def test_samples_and_their_derivatives(is_far):
    def compute():
        ijk = ints(scattered(0, 60, is_far) // 8)
        volume = wp.Volume.allocate_by_tiles(ijk, 1.0, 0.5)
        ijk = ints(np.unique(ijk.numpy(), axis=0))
        x = wp.array(np.random.default_rng(0).normal(size=len(ijk)), float, requires_grad=True)
        points = wp.array(inside_cells(1, 50, -3, 9), wp.vec3, requires_grad=True)
        out = wp.zeros(50, requires_grad=True)
        with wp.Tape() as tape:
            wp.launch(store, len(ijk), [volume.id, ijk, x])
            wp.launch(sample, 50, [volume.id, points, out])
        tape.backward(grads={out: wp.ones(50)})
        again = wp.zeros(50)
        loaded = wp.Volume(volume.array())
        wp.launch(sample, 50, [loaded.id, points, again])
        assert again.list() == out.list()
        return [each.numpy() for each in (out, x.grad, points.grad, volume.get_tiles())]

    on_each_device(compute)


def test_a_graph_rebuilds_an_index_grid():
    def compute():
        points, status = wp.zeros(30, wp.vec3), wp.full(1, 99, wp.uint32)
        volume = wp.Volume.allocate_by_voxels(points, 0.5, max_leaf_nodes=8)
        with wp.ScopedCapture() as capture:
            volume.rebuild(points, status)
        points.assign(inside_cells(0, 30, -3, 3))
        wp.capture_launch(capture.graph)
        assert status.list() == [0] and volume.get_active_stats()[0] > 20
        voxels = volume.get_voxels().numpy()
        return voxels, indices(volume, voxels)

    on_each_device(compute)
