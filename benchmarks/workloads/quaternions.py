"""A chain of small builtins, on elements of three and four components."""

import numpy as np

from benchmarks.answers import Tolerance
from benchmarks.language import prange, twin, twin_helper, wp
from benchmarks.workload import Launch, Problem, uniform, zeros


@wp.kernel
def rotate(
    orientation: wp.array(dtype=wp.quat),
    axis: wp.array(dtype=wp.vec3),
    angle: wp.array(dtype=float),
    point: wp.array(dtype=wp.vec3),
    out: wp.array(dtype=wp.vec3),
):
    i = wp.tid()
    turn = wp.quat_from_axis_angle(wp.normalize(axis[i]), angle[i])
    q = wp.normalize(turn * orientation[i] * wp.quat_inverse(turn))
    out[i] = wp.quat_rotate(q, point[i])


# These work on tuples of components: scalars for Numba, whole arrays for NumPy and JAX.


@twin_helper
def product(a, b):
    ax, ay, az, aw = a
    bx, by, bz, bw = b
    return (
        aw * bx + ax * bw + ay * bz - az * by,
        aw * by + ay * bw + az * bx - ax * bz,
        aw * bz + az * bw + ax * by - ay * bx,
        aw * bw - ax * bx - ay * by - az * bz,
    )


@twin_helper
def applied(q, point):
    x, y, z, w = q
    px, py, pz = point
    two = np.float32(2)
    tx, ty, tz = two * (y * pz - z * py), two * (z * px - x * pz), two * (x * py - y * px)
    return (
        px + w * tx + y * tz - z * ty,
        py + w * ty + z * tx - x * tz,
        pz + w * tz + x * ty - y * tx,
    )


@twin_helper
def rotated(orientation, axis, angle, point):
    x, y, z = axis
    half = np.float32(0.5) * angle
    s, c = np.sin(half) / np.sqrt(x * x + y * y + z * z), np.cos(half)
    x, y, z = s * x, s * y, s * z
    x, y, z, w = product(product((x, y, z, c), orientation), (-x, -y, -z, c))
    scale = np.float32(1) / np.sqrt(x * x + y * y + z * z + w * w)
    return applied((scale * x, scale * y, scale * z, scale * w), point)


@twin
def rotate_twin(orientation, axis, angle, point, out):
    for i in prange(len(out)):
        out[i, 0], out[i, 1], out[i, 2] = rotated(
            (orientation[i, 0], orientation[i, 1], orientation[i, 2], orientation[i, 3]),
            (axis[i, 0], axis[i, 1], axis[i, 2]),
            angle[i],
            (point[i, 0], point[i, 1], point[i, 2]),
        )


def reference(orientation, axis, angle, point, out):
    out.T[:] = rotated(orientation.T, axis.T, angle, point.T)


def problem(rng: np.random.Generator, n: int) -> Problem:
    orientation = uniform(rng, -1, 1, n, 4)
    orientation /= np.linalg.norm(orientation, axis=1, keepdims=True)
    axis, point = uniform(rng, -1, 1, 2, n, 3)
    return Problem(n, [orientation, axis, uniform(rng, -3, 3, n), point], [zeros(n, 3)])


WORKLOAD = Launch(
    name="quaternions",
    description="build, compose, normalise and apply 1M rotations",
    size=1 << 20,
    small_size=203,
    kernel=rotate,
    twin=rotate_twin,
    reference=reference,
    problem=problem,
    flops=lambda threads, _: (2 * 20 + 111) * threads,
    tolerance=Tolerance(error=2e-6),
)
