"""Each point adds to the four pixels around it, as the gradient of bilinear sampling does."""

import itertools

import numpy as np

from benchmarks.language import wp


@wp.kernel
def splat(
    position: wp.array(dtype=wp.vec2), value: wp.array(dtype=float), image: wp.array2d(dtype=float)
):
    p = wp.tid()
    x = position[p]
    i = int(x[0])
    j = int(x[1])
    s = x[0] - float(i)
    t = x[1] - float(j)
    wp.atomic_add(image, i, j, value[p] * (1.0 - s) * (1.0 - t))
    wp.atomic_add(image, i, j + 1, value[p] * (1.0 - s) * t)
    wp.atomic_add(image, i + 1, j, value[p] * s * (1.0 - t))
    wp.atomic_add(image, i + 1, j + 1, value[p] * s * t)


def reference(position, value, image):
    corner = position.astype(int)
    for offset in itertools.product(range(2), repeat=2):
        weight = (1 - np.abs(corner + offset - position)).prod(axis=1)
        pixel = np.ravel_multi_index((corner + offset).T, image.shape)
        image += np.bincount(pixel, value * weight, image.size).reshape(image.shape)
