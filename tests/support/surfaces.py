"""Fields to extract surfaces from, and what NumPy makes of them."""

import collections

import numpy as np


def noise(*shape, seed=0):
    """Full of ambiguous cells. No value is near zero, so a small nudge keeps every case."""
    values = np.random.default_rng(seed).normal(size=shape)
    return np.float32(values + 0.1 * np.sign(values))


def ball(shape, radius):
    nodes = np.moveaxis(np.indices(shape), 0, -1)
    return np.float32(np.linalg.norm(nodes - (np.array(shape) - 1) / 2, axis=-1) - radius)


def crossings(field, threshold=0.0, lower=0.0, upper=None):
    """Where the field meets the threshold on the grid's edges, by node and then by axis."""
    field, last = np.float64(field), np.array(field.shape) - 1
    ends = np.stack([np.take(field, np.r_[1:n, n - 1], a) for a, n in enumerate(field.shape)], -1)
    *node, axis = np.nonzero((field[..., None] < threshold) != (ends < threshold))
    start, end = field[*node], ends[*node, axis]
    along = (threshold - start) / (end - start)
    position = np.transpose(node) + np.eye(3)[axis] * along[:, None]
    return lower + position * ((last if upper is None else np.asarray(upper)) - lower) / last


def is_closed(indices):
    """Whether each edge has one triangle on each side, with matching directions."""
    triangles = np.reshape(indices, (-1, 3)).tolist()
    edges = collections.Counter((t[k - 1], t[k]) for t in triangles for k in range(3))
    return all(count == 1 and edges[b, a] == 1 and a != b for (a, b), count in edges.items())


def volume(vertices, indices):
    return np.linalg.det(np.float64(vertices)[np.reshape(indices, (-1, 3))]).sum() / 6
