"""A kernel file as a user writes one. It runs, and a strict type checker has nothing to say."""

from dataclasses import dataclass
from typing import Any

import numpy as np

import treadle as wp

GRAVITY = wp.constant(wp.vec3(0.0, -9.8, 0.0))
vec5: Any = wp.types.vector(5, float)


@wp.struct
class Bodies:
    position: wp.array[wp.vec3]
    rotation: wp.array[wp.quat]
    mass: wp.float32


@wp.struct
@dataclass
class Contact:
    normal: wp.vec3
    depth: float


@wp.func
def spring(a: wp.vec3, b: wp.vec3, rest: wp.float32) -> wp.vec3:
    d = b - a
    return (wp.length(d) - rest) * wp.normalize(d)


@wp.func
def energy(strain: wp.mat33, v: wp.vec3) -> float:
    u, sigma, w = wp.svd3(strain)
    stretched = (u @ wp.diag(sigma) * wp.transpose(w)) * v + 2.0 * v * strain
    return wp.dot(stretched, v) / wp.max(wp.determinant(strain), 1e-6) + strain[0, 1] * strain[2].x


@wp.func
def ground(p: wp.vec3) -> Contact:
    return Contact(wp.vec3(0.0, 1.0, 0.0), wp.clamp(-p.y, 0.0, 1.0))


@wp.func
def doubled(x: Any) -> Any:
    return x + x


@wp.kernel
def move(bodies: Bodies, grid: wp.uint64, dt: float, total: wp.array[wp.float64]) -> None:
    i = wp.tid()
    p = bodies.position[i]
    force, nearest = GRAVITY * bodies.mass, i
    for j in wp.hash_grid_query(grid, p, 1.0):
        force += spring(p, bodies.position[j], 0.5)
        nearest = wp.min(nearest, j)
    spin = wp.quat_from_axis_angle(wp.vec3(x=0.0, y=0.0, z=1.0), dt)
    q = wp.normalize(spin * bodies.rotation[i])
    bodies.rotation[i] = q
    frame = wp.transform(p, q)
    force[1] -= ground(wp.transform_point(frame, frame.p)).depth
    state = wp.rand_init(7, nearest)
    scale = wp.float32(2.0) * doubled(dt) + wp.randf(state) + vec5(1.0)[4]
    wp.atomic_add(total, 0, wp.float64(energy(wp.quat_to_matrix(q), force * scale)))


@wp.kernel
def blur(image: wp.array2d[float], counts: wp.array[wp.int32], out: wp.array2d[wp.float32]) -> None:
    i, j = wp.tid()
    row = image[i]
    total = float(0.0)
    for k in range(wp.max(j - 1, 0), wp.min(j + 2, image.shape[1])):
        total += wp.where(row[k] > 0.0, wp.sqrt(row[k]), 0.0)
    cell = wp.vec2i(i, j) / 2
    slot = wp.atomic_add(counts, cell.x % len(counts), 1)
    out[i, j] = total + float(slot) * wp.pi


@wp.kernel(enable_backward=False)
def gram(a: wp.array3d[float], out: wp.array3d[float]) -> None:
    i = wp.tid()
    ones = wp.tile(1.0)
    t = ones[0] * wp.tile_load(a[i], shape=(2, 2))
    wp.tile_store(out[i], wp.tile_matmul(t, wp.tile_transpose(t)) + t)


@wp.kernel
def square(x: wp.array[float], out: wp.array[float]) -> None:
    out[0] += x[wp.tid()] ** 2.0


def simulate() -> float:
    bodies = Bodies()
    bodies.position = wp.array(np.eye(3), dtype=wp.vec3)
    bodies.rotation = wp.full(3, wp.quat_identity())
    bodies.mass = 2.0
    grid, total = wp.HashGrid(4, 4, 4), wp.zeros(1, dtype=wp.float64)
    grid.build(bodies.position[:3], 1.0)
    with wp.profile(print=False) as profile:
        wp.launch(move, dim=3, inputs=[bodies, grid.id, 0.1], outputs=[total])
    wp.launch(blur, (2, 3), [wp.ones((2, 3)), wp.zeros(2, dtype=int), wp.empty((2, 3))])
    wp.launch_tiled(gram, 1, [wp.ones((1, 2, 2)), wp.zeros((1, 2, 2))], block_dim=32)
    x, loss = wp.ones(4, requires_grad=True), wp.zeros(1, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(square, 4, [x, loss])
    tape.backward(loss)
    with wp.ScopedCapture() as capture:
        loss.zero_()
    wp.capture_launch(capture.graph)
    return float(x.grad.numpy().sum()) + profile.kernels[0].calls


def in_jax(x: Any) -> Any:
    (out,) = wp.jax_kernel(square, output_dims=1)(x)
    return out
