"""Gathers two vectors and scatters two, through a mesh's indices."""

import numpy as np

from benchmarks.answers import Tolerance
from benchmarks.language import prange, twin, wp
from benchmarks.workload import Launch, Problem, uniform, zeros
from benchmarks.workloads._private_copies import merge, private_copies, share


@wp.kernel
def spring_forces(
    position: wp.array(dtype=wp.vec3),
    ends: wp.array2d(dtype=int),
    rest_length: wp.array(dtype=float),
    stiffness: float,
    force: wp.array(dtype=wp.vec3),
):
    s = wp.tid()
    a = ends[s, 0]
    b = ends[s, 1]
    d = position[b] - position[a]
    length = wp.length(d)
    f = d * (stiffness * (length - rest_length[s]) / length)
    wp.atomic_add(force, a, f)
    wp.atomic_sub(force, b, f)


@twin
def spring_forces_twin(position, ends, rest_length, stiffness, force, copies):
    threads = len(copies)
    for thread in prange(threads):
        own = copies[thread]
        own[:] = 0
        for s in share(len(ends), thread, threads):
            a, b = ends[s, 0], ends[s, 1]
            dx = position[b, 0] - position[a, 0]
            dy = position[b, 1] - position[a, 1]
            dz = position[b, 2] - position[a, 2]
            length = np.sqrt(dx * dx + dy * dy + dz * dz)
            scale = stiffness * (length - rest_length[s]) / length
            own[3 * a] += dx * scale
            own[3 * a + 1] += dy * scale
            own[3 * a + 2] += dz * scale
            own[3 * b] -= dx * scale
            own[3 * b + 1] -= dy * scale
            own[3 * b + 2] -= dz * scale
    merge(copies, force)


def reference(position, ends, rest_length, stiffness, force):
    a, b = ends.T
    d = position[b] - position[a]
    f = d.T * stiffness * (1 - rest_length / np.linalg.norm(d, axis=1))
    for axis in range(3):
        force[:, axis] = np.bincount(a, f[axis], len(force)) - np.bincount(b, f[axis], len(force))


def problem(rng: np.random.Generator, n: int) -> Problem:
    """A crumpled n × n cloth with springs along edges and diagonals, listed by their first end."""
    flat = np.indices((n, n, 1), np.float32).reshape(3, -1).T.copy()
    index = np.arange(n * n, dtype=np.int32).reshape(n, n)
    pairs = [
        (index[:, :-1], index[:, 1:]),
        (index[:-1, 1:], index[1:, :-1]),
        (index[:-1], index[1:]),
        (index[:-1, :-1], index[1:, 1:]),
    ]
    ends = np.concatenate([np.stack(pair, axis=-1).reshape(-1, 2) for pair in pairs])
    ends = ends[np.argsort(ends[:, 0], kind="stable")]
    rest_length = np.linalg.norm(flat[ends[:, 1]] - flat[ends[:, 0]], axis=1)
    position = flat + uniform(rng, -0.3, 0.3, n * n, 3)
    return Problem(len(ends), [position, ends, rest_length, np.float32(100)], [zeros(n * n, 3)])


WORKLOAD = Launch(
    name="springs",
    description="1M springs of a cloth, into 512² vec3",
    size=512,
    small_size=9,
    kernel=spring_forces,
    twin=spring_forces_twin,
    twin_scratch=private_copies,
    reference=reference,
    problem=problem,
    flops=lambda threads, _: 21 * threads,
    tolerance=Tolerance(error=2e-6),
)
