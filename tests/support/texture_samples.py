"""Kernels that sample textures, and a slow sampler in NumPy to hold them to."""

import itertools
import math

import numpy as np

import treadle as wp

CLOSEST, LINEAR = wp.TextureFilterMode
WRAP, CLAMP, MIRROR, BORDER = wp.TextureAddressMode
TEXTURES = {1: wp.Texture1D, 2: wp.Texture2D, 3: wp.Texture3D}


# A point is u, v, w and the level of detail.
@wp.kernel
def sample_1d(tex: wp.Texture1D, points: wp.array[wp.vec4], out: wp.array[wp.vec4]):
    p = points[wp.tid()]
    out[wp.tid()] = wp.texture_sample(tex, p.x, wp.vec4, p.w)


@wp.kernel
def sample_2d(tex: wp.Texture2D, points: wp.array[wp.vec4], out: wp.array[wp.vec2]):
    p = points[wp.tid()]
    out[wp.tid()] = wp.texture_sample(tex, p.x, p.y, dtype=wp.vec2, lod=p.w)


@wp.kernel
def sample_3d(tex: wp.Texture3D, points: wp.array[wp.vec4], out: wp.array[float]):
    p = points[wp.tid()]
    out[wp.tid()] = wp.texture_sample(tex, wp.vec3(p.x, p.y, p.z), dtype=float, lod=p.w)


@wp.kernel
def sample_row(tex: wp.Texture1D, u: wp.array[float], out: wp.array[float]):
    out[wp.tid()] = wp.texture_sample(tex, u[wp.tid()], dtype=float)


@wp.kernel
def sample_rows(rows: wp.array[wp.Texture1D], u: wp.array[float], out: wp.array[float]):
    i = wp.tid()
    out[i] = wp.texture_sample(rows[i % len(rows)], u[i], dtype=float)


KERNELS = {1: (sample_1d, wp.vec4), 2: (sample_2d, wp.vec2), 3: (sample_3d, float)}


def sampled(texture, points):
    """`points` may be one of our arrays. The result has a `grad`."""
    kernel, dtype = KERNELS[texture.ndim]
    out = wp.zeros(len(points), dtype, requires_grad=True)
    points = points if isinstance(points, wp.array) else wp.array(points, wp.vec4)
    wp.launch(kernel, len(points), [texture, points, out])
    return out


def along(texture, u, kernel=sample_row):
    out = wp.zeros(len(u), requires_grad=True)
    wp.launch(kernel, len(u), [texture, u if isinstance(u, wp.array) else wp.array(u, float), out])
    return out


def random_case(rng, ndim, dtype, channels, count=24):
    """Texels with their channels last, a texture's options, and points in and around it."""
    shape, dtype = (*rng.integers(1, 8, ndim), channels), np.dtype(dtype)
    if dtype.kind == "f":
        data = rng.normal(size=shape).astype(dtype)
    else:
        data = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape).astype(dtype)
    filters = 1 if dtype.name.endswith("int32") else 3
    options = {
        "filter_mode": min(int(rng.integers(filters)), 1),
        "mip_filter_mode": min(int(rng.integers(filters)), 1),
        "address_mode": tuple(map(int, rng.integers(4, size=ndim))),
        "normalized_coords": bool(rng.integers(2)),
        "num_mip_levels": int(rng.integers(2)),
    }
    points = rng.uniform(-2.5, 3.5, (count, 4))
    points[::2, :3] = rng.random((count // 2, 3))
    if not options["normalized_coords"]:
        points[:, :ndim] *= shape[-2::-1]
    return data, options, points.astype(np.float32)


def mip_levels(data, count):
    levels = [data]
    while len(levels) != count and max(levels[-1].shape[:-1]) > 1:
        mean = levels[-1].astype(np.float64)
        for axis, extent in enumerate(mean.shape[:-1]):
            if extent > 1:
                evens = np.arange(extent // 2) * 2
                mean = (mean.take(evens, axis) + mean.take(evens + 1, axis)) / 2
        levels.append((mean if data.dtype.kind == "f" else np.rint(mean)).astype(data.dtype))
    return levels


def _as_read(level):
    if level.dtype.kind == "f" or level.itemsize == 4:
        return level.astype(np.float64)
    return np.maximum(level / np.iinfo(level.dtype).max, -1.0)


def _taps(x, extent, mode, filter):
    cell = math.floor(x - 0.5 * filter)
    t = x - 0.5 - cell
    for index, weight in [(cell, 1 - t), (cell + 1, t)] if filter == LINEAR else [(cell, 1.0)]:
        if mode == WRAP:
            yield index % extent, weight
        elif mode == MIRROR:
            yield [*range(extent), *range(extent)[::-1]][index % (2 * extent)], weight
        elif mode == CLAMP or 0 <= index < extent:
            yield min(max(index, 0), extent - 1), weight


def expected(data, options, points):
    """In float64, with the four channels that `vec4` would give."""
    levels = list(map(_as_read, mip_levels(data, options["num_mip_levels"])))
    out = np.zeros((len(points), 4))
    for point, total in zip(points.astype(np.float64), out, strict=True):
        lod = min(max(point[3], 0), len(levels) - 1)
        for k, share in _taps(lod + 0.5, len(levels), CLAMP, options["mip_filter_mode"]):
            extents = np.array(levels[k].shape[-2::-1])
            scales = extents / (1 if options["normalized_coords"] else data.shape[-2::-1])
            axes = zip(
                point[: len(extents)] * scales, extents, options["address_mode"], strict=True
            )
            for taps in itertools.product(*[_taps(*x, options["filter_mode"]) for x in axes]):
                indices, weights = zip(*taps, strict=True)
                total[: data.shape[-1]] += share * math.prod(weights) * levels[k][indices[::-1]]
    return out
