"""Elastic forces: each tetrahedron gathers four vectors and scatters four."""

import itertools

import numpy as np

from benchmarks.language import wp
from benchmarks.workload import Problem, uniform, zeros


@wp.kernel
def forces(
    position: wp.array(dtype=wp.vec3),
    corners: wp.array2d(dtype=int),
    inverse_rest: wp.array(dtype=wp.mat33),
    stiffness: float,
    force: wp.array(dtype=wp.vec3),
):
    t = wp.tid()
    a = corners[t, 0]
    b = corners[t, 1]
    c = corners[t, 2]
    d = corners[t, 3]
    x = position[a]
    rest = inverse_rest[t]
    f = wp.matrix_from_cols(position[b] - x, position[c] - x, position[d] - x) * rest
    strain = wp.transpose(f) * f - wp.identity(3, dtype=float)
    h = rest * wp.transpose(f * strain) * stiffness
    wp.atomic_add(force, a, h[0] + h[1] + h[2])
    wp.atomic_sub(force, b, h[0])
    wp.atomic_sub(force, c, h[1])
    wp.atomic_sub(force, d, h[2])


def reference(position, corners, inverse_rest, stiffness, force):
    f = (position[corners[:, 1:]] - position[corners[:, :1]]).swapaxes(1, 2) @ inverse_rest
    strain = f.swapaxes(1, 2) @ f - np.eye(3)
    h = inverse_rest @ (f @ strain).swapaxes(1, 2) * stiffness
    terms = np.concatenate([h.sum(axis=1, keepdims=True), -h], axis=1)
    for axis in range(3):
        force[:, axis] = np.bincount(corners.ravel(), terms[..., axis].ravel(), len(force))


def problem(rng: np.random.Generator, count: int) -> Problem:
    """A crumpled block of cubes, six tetrahedra to each, listed cube by cube."""
    n = int(np.ceil((count / 6) ** (1 / 3))) + 1
    steps = np.eye(3, dtype=np.int32)[list(itertools.permutations(range(3)))]
    edges = np.cumsum(steps, axis=1)
    offsets = np.pad(edges @ [n * n, n, 1], [(0, 0), (1, 0)])
    origins = np.arange(n**3).reshape(n, n, n)[:-1, :-1, :-1]
    corners = (origins.reshape(-1, 1, 1) + offsets).reshape(-1, 4)[:count].astype(np.int32)
    inverse_rest = np.linalg.inv(edges.swapaxes(1, 2)).astype(np.float32)[np.arange(count) % 6]
    rest = np.indices((n, n, n), np.float32).reshape(3, -1).T
    position = np.ascontiguousarray(rest + uniform(rng, -0.1, 0.1, n**3, 3))
    return Problem(count, [position, corners, inverse_rest, np.float32(100)], [zeros(n**3, 3)])
