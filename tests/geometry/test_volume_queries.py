"""The builtins of a volume, against a dictionary of its voxels."""

from typing import Any

import numpy as np
import pytest

import treadle as wp
from support.volumes import (
    BACKGROUNDS,
    CLOSEST,
    LINEAR,
    Floats,
    Points,
    fill_at_random,
    in_order,
    indices,
    inside_cells,
    interpolated,
    ints,
    looked_up,
    one_lane_but,
    sample,
    scattered,
    slopes,
    store,
    values_at,
)

_lanes = one_lane_but("bucket", "gradients[1.5", "index_grid", "own_stores", "wild")
near_and_far = pytest.mark.parametrize("is_far", [False, True], ids=["box", "hashed"])


def by_tiles(background, is_far=False):
    return wp.Volume.allocate_by_tiles(ints(scattered(0, 150, is_far)), 1.0, background)


@pytest.mark.parametrize("background", BACKGROUNDS, ids=str)
def test_each_type_keeps_what_is_stored_in_its_tiles(background):
    volume = by_tiles(background, is_far=True)
    ijk = np.concatenate([scattered(0, 150, True), scattered(1, 999, True)])
    plain = np.array(background, volume.dtype._numpy_)
    assert (looked_up(volume, ijk) == plain).all()
    wp.launch(store, len(ijk), [volume.id, ints(ijk), wp.zeros(len(ijk), volume.dtype)])
    known = fill_at_random(volume)
    np.testing.assert_array_equal(looked_up(volume, ijk), values_at(known, plain, ijk), strict=True)


@pytest.mark.parametrize("reach", [2**31, 2**13, 2**9])
def test_tiles_that_share_a_bucket_are_all_found(reach):
    drawn = np.unique(np.random.default_rng(0).integers(-reach, reach, (41_000, 3)), axis=0)
    present, absent = np.random.default_rng(1).permutation(drawn)[:40_000].reshape(2, -1, 3)
    volume = wp.Volume.allocate_by_voxels(ints(present), 1.0)
    assert indices(volume, in_order(present)).tolist() == list(range(20_000))
    assert (indices(volume, absent) == -1).all()


@wp.kernel
def sample_all(
    volume: wp.uint64, points: Points, mode: int, out: wp.array2d[Any], grads: wp.array[Any]
):
    t, grad = wp.tid(), grads.dtype()
    out[t, 0] = wp.volume_sample(volume, points[t], mode, dtype=out.dtype)
    out[t, 1] = wp.volume_sample_grad(volume, points[t], mode, grad, dtype=out.dtype)
    grads[t] = grad


@wp.kernel
def sample_all_by_index(
    volume: wp.uint64,
    points: Points,
    mode: int,
    out: wp.array2d[Any],
    grads: wp.array[Any],
    data: wp.array[Any],
):
    t, grad = wp.tid(), grads.dtype()
    out[t, 0] = wp.volume_sample_index(volume, points[t], mode, data, data[-1])
    out[t, 1] = wp.volume_sample_grad_index(volume, points[t], mode, data, data[-1], grad)
    grads[t] = grad


def check_samples(kernel, volume, known, background, dtype, *more):
    scalar = dtype.dtype if dtype._shape_ else dtype
    grad = wp.types.matrix((*dtype._shape_, 3), scalar) if dtype._shape_ else wp.vec3
    points, atol = inside_cells(2, 301), 1e-11 if scalar is wp.float64 else 1e-4
    out, grads = wp.zeros((301, 2), dtype), wp.zeros(301, grad)
    wp.launch(kernel, 301, [volume.id, points, LINEAR, out, grads, *more])
    assert (out.numpy()[:, 0] == out.numpy()[:, 1]).all()
    expected = interpolated(known, background, points)
    np.testing.assert_allclose(out.numpy()[:, 0], expected, rtol=0, atol=atol)
    expected = slopes(lambda p: interpolated(known, background, p), points)
    np.testing.assert_allclose(grads.numpy(), expected, rtol=0, atol=atol)

    wp.launch(kernel, 301, [volume.id, points, CLOSEST, out, grads, *more])
    assert (points % 1 == 0.5).any() and not grads.numpy().any()
    expected = values_at(known, background, np.trunc(points + np.copysign(0.5, points)))
    assert (out.numpy() == expected[:, None]).all()


@near_and_far
@pytest.mark.parametrize("background", [1.5, wp.vec4d(0.1, 2, 3, 4)], ids=str)
def test_samples_and_their_gradients(background, is_far):
    volume = by_tiles(background, is_far)
    check_samples(sample_all, volume, fill_at_random(volume), np.array(background), volume.dtype)


@near_and_far
def test_samples_of_an_array_beside_an_index_grid(is_far):
    points = ints(scattered(0, 30_000, is_far))
    for volume in wp.Volume.allocate_by_voxels(points, 1.0), by_tiles(None, is_far):
        voxels = volume.get_voxels().numpy().tolist()
        data = np.random.default_rng(0).uniform(0, 100, len(voxels) + 1).astype(np.float32)
        known = dict(zip(map(tuple, voxels), data, strict=False))
        check_samples(sample_all_by_index, volume, known, data[-1], wp.float32, data)


def test_the_typed_names():
    @wp.kernel
    def use(f: wp.uint64, i: wp.uint64, v: wp.uint64, out: Floats):
        wp.volume_store_f(f, 1, 2, 3, 8.0)
        wp.volume_store_i(i, 1, 2, 3, 7)
        wp.volume_store_v(v, 1, 2, 3, wp.vec3(0.0, 12.0, 0.0))
        point, grad = wp.vec3(1.25, 2.0, 3.0), wp.vec3()
        out[0] = wp.volume_lookup_f(f, 1, 2, 3)
        out[1] = float(wp.volume_lookup_i(i, 1, 2, 3))
        out[2] = wp.volume_lookup_v(v, 1, 2, 3).y
        out[3] = wp.volume_sample_f(f, point, LINEAR)
        out[4] = float(wp.volume_sample_i(i, point))
        out[5] = wp.volume_sample_v(v, point, LINEAR).y
        out[6] = wp.volume_sample_grad_f(f, point, LINEAR, grad)
        out[7] = grad.x
        out[8] = float(wp.volume_voxel_count(f))

    volumes = [wp.Volume.allocate((0, 0, 0), (8, 0, 0), 1.0, x) for x in (0.0, 0, (0, 0, 0))]
    wp.launch(use, 1, [*[x.id for x in volumes], out := wp.zeros(9)])
    assert out.list() == [8, 7, 12, 6, 7, 9, 6, -8, 1024]


def test_a_thread_sees_its_own_stores_through_either_of_two_equal_ids():
    @wp.kernel
    def double(a: wp.uint64, b: wp.uint64, times: int, out: Floats):
        t = wp.tid()
        for _ in range(times):
            wp.volume_store(a, t, 0, 0, 2.0 * wp.volume_lookup_f(b, t, 0, 0))
        before = wp.volume_lookup_f(b, t, 0, 0)
        wp.volume_store(a, t, 0, 0, float(t))
        out[t] = before + wp.volume_lookup_f(b, t, 0, 0)

    volume, out = wp.Volume.allocate((0, 0, 0), (99, 0, 0), 1.0, 1.0), wp.zeros(100)
    wp.launch(double, 100, [volume.id, volume.id, 5, out])
    assert out.list() == list(range(32, 132))


def test_a_sum_of_samples_is_exact():
    @wp.kernel
    def total(volume: wp.uint64, count: int, out: Floats):
        for k in range(count):
            out[0] += wp.volume_lookup_f(volume, 0, 0, k)

    volume = wp.Volume.load_from_numpy(np.float32([[[1e30, 1, -1e30]]]))
    wp.launch(total, 5, [volume.id, 3, out := wp.zeros(1)])
    assert out.list() == [5]


@pytest.mark.parametrize("dtype", [wp.vec3, wp.vec3d])
def test_points_and_directions_between_spaces(dtype):
    @wp.kernel
    def convert(volume: wp.uint64, points: wp.array[dtype], out: wp.array2d[dtype]):
        t = wp.tid()
        out[0, t] = wp.volume_index_to_world(volume, points[t])
        out[1, t] = wp.volume_world_to_index(volume, points[t])
        out[2, t] = wp.volume_index_to_world_dir(volume, points[t])
        out[3, t] = wp.volume_world_to_index_dir(volume, points[t])

    matrix, shift = np.array([[1, 0.5, 0], [0, 0, -3], [0.25, 7, 1]]), np.array([1, -2, 0.5])
    volume = wp.Volume.allocate_by_voxels(ints([[0, 0, 0]]), transform=matrix, translation=shift)
    p, out, inverse = inside_cells(0, 9), wp.zeros((4, 9), dtype), np.linalg.inv(matrix)
    wp.launch(convert, 9, [volume.id, wp.array(p, dtype), out])
    expected = p @ matrix.T + shift, (p - shift) @ inverse.T, p @ matrix.T, p @ inverse.T
    np.testing.assert_allclose(out.numpy(), expected, atol=1e-5 if dtype is wp.vec3 else 1e-13)


@near_and_far
def test_wild_points_are_harmless(is_far):
    points = np.float32([[np.nan, 0, 0], [0, np.inf, 0], [0, 0, 3e38], [-3e38, 2**31, -(2**31)]])
    volume, out = by_tiles(1.5, is_far), wp.zeros(4)
    wp.launch(sample, 4, [volume.id, points, out])
    np.testing.assert_array_equal(out.numpy(), [np.nan, np.nan, 1.5, 1.5])


def test_mistakes_in_kernels_are_explained():
    point, floats, integers, index = np.zeros((1, 3), np.float32), *map(by_tiles, (1.5, 1, None))
    out, grads = wp.zeros((1, 2)), wp.zeros(1, wp.vec3)
    for wrong in integers, index:
        with pytest.raises(TypeError, match="does not hold float32"):
            wp.launch(sample, 1, [wrong.id, point, wp.zeros(1)])
    with pytest.raises(ValueError, match="not the id of a live Volume"):
        wp.launch(sample, 1, [0, point, wp.zeros(1)])
    with pytest.raises(ValueError, match="CLOSEST or Volume.LINEAR, not 2"):
        wp.launch(sample_all, 1, [floats.id, point, 2, out, grads])
    with pytest.raises(ValueError, match="integers cannot be interpolated"):
        arrays = wp.zeros((1, 2), int), wp.zeros(1, wp.vec3i)
        wp.launch(sample_all, 1, [integers.id, point, LINEAR, *arrays])
    with pytest.raises(IndexError):
        near = np.float32(scattered(0, 150, False)[:1])
        wp.launch(sample_all_by_index, 1, [index.id, near, LINEAR, out, grads, wp.zeros(1)])
    with pytest.raises(wp.CompileError, match="`grad` must be vec3"):
        wp.launch(sample_all, 1, [floats.id, point, LINEAR, out, wp.zeros(1, wp.vec3d)])
    with pytest.raises(wp.CompileError, match="a Volume holds one of int32, .* not .*float16"):
        wp.launch(store, 1, [floats.id, ints([[0, 0, 0]]), wp.zeros(1, wp.float16)])
