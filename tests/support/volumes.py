"""Kernels for the tests of volumes, and a dictionary that says what they should give."""

import itertools
from typing import Any

import numpy as np
import pytest

import treadle as wp

CLOSEST, LINEAR = wp.Volume.CLOSEST, wp.Volume.LINEAR
Points, Coordinates, Floats = wp.array[wp.vec3], wp.array2d[int], wp.array[float]
BACKGROUNDS = [
    -3,
    wp.uint32(2**31),
    wp.int64(2**40),
    1.5,
    wp.float64(0.1),
    (1, 2, 3),
    wp.vec3d(0.1, 0.2, 0.3),
    wp.vec4(4.0),
    wp.vec4d(0.1, 2, 3, 4),
]


@wp.kernel
def store(volume: wp.uint64, ijk: Coordinates, values: wp.array[Any]):
    t = wp.tid()
    wp.volume_store(volume, ijk[t, 0], ijk[t, 1], ijk[t, 2], values[t])


@wp.kernel
def lookup(volume: wp.uint64, ijk: Coordinates, out: wp.array[Any]):
    t = wp.tid()
    out[t] = wp.volume_lookup(volume, ijk[t, 0], ijk[t, 1], ijk[t, 2], dtype=out.dtype)


@wp.kernel
def lookup_index(volume: wp.uint64, ijk: Coordinates, out: wp.array[int]):
    t = wp.tid()
    out[t] = wp.volume_lookup_index(volume, ijk[t, 0], ijk[t, 1], ijk[t, 2])


@wp.kernel
def sample(volume: wp.uint64, points: Points, out: Floats):
    out[wp.tid()] = wp.volume_sample_f(volume, points[wp.tid()], LINEAR)


def one_lane_but(*names):
    """A fixture. Scalar code compiles much faster, and most tests are about other things."""

    @pytest.fixture(autouse=True)
    def fixture(request, monkeypatch):
        if not any(name in request.node.name for name in names):
            monkeypatch.setattr(wp.config, "lanes", 1)

    return fixture


def ints(values):
    return wp.array(np.asarray(values), int)


def looked_up(volume, ijk):
    out = wp.zeros(len(ijk), volume.dtype)
    wp.launch(lookup, len(ijk), [volume.id, ints(ijk), out])
    return out.numpy()


def indices(volume, ijk):
    out = wp.zeros(len(ijk), int)
    wp.launch(lookup_index, len(ijk), [volume.id, ints(ijk), out])
    return out.numpy()


def scattered(seed, count, is_far):
    """Voxels round the origin. With `is_far` some lie so far off that the table is hashed."""
    rng = np.random.default_rng(seed)
    near, far = rng.integers(-20, 20, (count, 3)), rng.integers(-(2**31), 2**31, (3, 3))
    return np.concatenate([near, far] if is_far else [near]).astype(np.int32)


def in_order(voxels):
    """Without repeats, by upper node, lower node, tile and voxel."""
    rows = {tuple(row) for row in np.asarray(voxels).tolist()}
    return sorted(rows, key=lambda row: [x >> bits for bits in (12, 7, 3, 0) for x in row])


def fill_at_random(volume, seed=0):
    """Gives each voxel's value, by its coordinates."""
    ijk, dtype = volume.get_voxels(), volume.dtype
    numbers = np.random.default_rng(seed).uniform(0, 100, (len(ijk), *dtype._shape_))
    values = wp.array(numbers.astype(dtype._numpy_), dtype)
    wp.launch(store, len(ijk), [volume.id, ijk, values])
    return dict(zip(map(tuple, ijk.numpy().tolist()), values.numpy(), strict=True))


def values_at(known, background, ijk):
    return np.array([known.get(tuple(row), background) for row in np.asarray(ijk).tolist()])


def corners(points):
    """For each corner of the points' cells, its voxels and its weights."""
    low = np.floor(points).astype(int)
    fraction = np.float64(points) - low
    for step in itertools.product((0, 1), repeat=3):
        yield low + step, np.where(step, fraction, 1 - fraction).prod(1)


def interpolated(known, background, points):
    return sum((np.float64(values_at(known, background, v)).T * w).T for v, w in corners(points))


def slopes(function, points):
    """Central differences, with the axis last. They are exact for points from `inside_cells`."""
    steps = np.eye(3) / 16
    return np.stack([8 * (function(points + h) - function(points - h)) for h in steps], -1)


def inside_cells(seed, count, low=-20, high=20):
    rng = np.random.default_rng(seed)
    return np.float32(rng.integers(low, high, (count, 3)) + rng.integers(8, 56, (count, 3)) / 64)
