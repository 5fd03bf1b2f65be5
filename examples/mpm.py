"""Learns to throw a rubber ball at a target, by way of the floor and a wall.

The ball is simulated by the moving-least-squares material point method (MLS-MPM). Particles carry
the material. In each step they scatter their mass and momentum to a grid, the grid meets gravity
and the walls, and the particles gather their new velocities from it. `jax.grad` runs back through
thousands of such steps to the initial velocity, and optax improves that.

The scatter is a plain `+=`: it is atomic, and its sums are exact, so every run gives the same bits.
The box is a metre square, and the rubber's density is 1.
"""

import math
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
import optax
from common.flags import Flag, parse
from common.progress import Progress
from drawing.throws import draw_throws

import treadle as wp

GRAVITY = wp.vec2(0.0, -9.81)
MU, LAMBDA = 60.0, 60.0  # Lamé's parameters: the resistance to shear, and to a change of area.
VISCOSITY = 0.02  # Stills the ringing after a bounce, which would make the loss rough.
FRICTION = 0.1
MARGIN = 3  # Cells beyond each wall, for the particles that press into it.
START, TARGET = (0.14, 0.6), (0.5, 0.7)
RADIUS = 0.09
FIRST_GUESS = 2.0, -1.0
SECONDS = 0.6
FRAMES = 60


@wp.struct
class Particles:
    """A struct is a pytree too, so `scan` can carry it. Every particle has unit mass."""

    x: wp.array[wp.vec2]
    v: wp.array[wp.vec2]
    C: wp.array[wp.mat22]  # The gradient of the velocity around the particle.
    F: wp.array[wp.mat22]  # The gradient of the deformation.


@wp.func
def spline(t: float):
    """The weights of three nodes in a row, for a particle `t` cells past the first."""
    return wp.vec3(0.5 * (1.5 - t) ** 2, 0.75 - (t - 1.0) ** 2, 0.5 * (t - 0.5) ** 2)


@wp.func
def stencil(x: wp.vec2, dx: float):
    """The first of a particle's 3 x 3 nodes, its place from there in cells, and their weights."""
    place = x / dx + wp.vec2(MARGIN)
    corner = wp.floor(place - wp.vec2(0.5))
    within = place - corner
    return wp.vec2i(corner), within, wp.outer(spline(within.x), spline(within.y))


@wp.func
def stress(F: wp.mat22, C: wp.mat22):
    """Kirchhoff's stress in a viscous, fixed corotated solid."""
    U, _, V = wp.svd2(F)
    rotation, area = U @ wp.transpose(V), wp.determinant(F)
    shear = 2.0 * MU * (F - rotation) @ wp.transpose(F)
    bulk = wp.diag(wp.vec2(LAMBDA * area * (area - 1.0)))
    return shear + bulk + VISCOSITY * (C + wp.transpose(C))


@wp.kernel
def particles_to_grid(
    particles: Particles,
    dt: float,
    dx: float,
    momentum: wp.array2d[wp.vec2],
    mass: wp.array2d[float],
):
    p = wp.tid()
    v, C, F = particles.v[p], particles.C[p], particles.F[p]
    corner, within, weights = stencil(particles.x[p], dx)
    affine = C * dx - stress(F, C) * (4.0 * dt / dx)
    for i in range(3):
        for j in range(3):
            velocity = v + affine @ (wp.vec2(i, j) - within)
            momentum[corner.x + i, corner.y + j] += weights[i, j] * velocity
            mass[corner.x + i, corner.y + j] += weights[i, j]


@wp.func
def against_wall(v: wp.vec2, normal: wp.vec2):
    """Stops motion into the wall, and slows motion along it by Coulomb's law."""
    impact = -wp.dot(v, normal)
    if impact <= 0.0:
        return v
    sliding = v + impact * normal
    return wp.normalize(sliding) * wp.max(wp.length(sliding) - FRICTION * impact, 0.0)


@wp.kernel
def update_grid(
    momentum: wp.array2d[wp.vec2], mass: wp.array2d[float], dt: float, velocity: wp.array2d[wp.vec2]
):
    i, j = wp.tid()
    if mass[i, j] > 1e-9:  # Elsewhere the velocity stays zero, as every output starts.
        v = momentum[i, j] / mass[i, j] + dt * GRAVITY
        far = mass.shape[0] - 1 - MARGIN
        if i <= MARGIN or i >= far:
            v = against_wall(v, wp.vec2(wp.where(i < far, 1.0, -1.0), 0.0))
        if j <= MARGIN or j >= far:
            v = against_wall(v, wp.vec2(0.0, wp.where(j < far, 1.0, -1.0)))
        velocity[i, j] = v


@wp.kernel
def grid_to_particles(particles: Particles, velocity: wp.array2d[wp.vec2], dt: float, dx: float):
    p = wp.tid()
    x, F = particles.x[p], particles.F[p]
    corner, within, weights = stencil(x, dx)
    v, C = wp.vec2(), wp.mat22()
    for i in range(3):
        for j in range(3):
            share = weights[i, j] * velocity[corner.x + i, corner.y + j]
            v += share
            C += wp.outer(share, wp.vec2(i, j) - within) * (4.0 / dx)
    particles.x[p], particles.v[p] = x + dt * v, v
    particles.F[p], particles.C[p] = F + dt * C @ F, C


def step(particles: Particles, dt: float, resolution: int) -> Particles:
    dx, nodes = 1 / resolution, resolution + 1 + 2 * MARGIN
    scatter = wp.jax_kernel(particles_to_grid, num_outputs=2, output_dims=(nodes, nodes))
    gather = wp.jax_kernel(grid_to_particles, in_out_argnames=["particles"])
    momentum, mass = scatter(particles, dt, dx)
    [velocity] = wp.jax_kernel(update_grid)(momentum, mass, dt)
    [particles] = gather(particles, velocity, dt, dx)
    return particles


def ball(resolution: int) -> np.ndarray:
    """The positions of the particles, four to a cell."""
    reach = math.ceil(2 * resolution * RADIUS)
    lattice = (np.mgrid[-reach:reach, -reach:reach].reshape(2, -1).T + 0.5) / (2 * resolution)
    return START + lattice[np.linalg.norm(lattice, axis=1) < RADIUS]


def throw(velocity: jax.Array, resolution: int) -> jax.Array:
    """The positions of the particles in each frame, from the start to the end."""
    # For stability, sound and viscosity may each reach only part of a cell in a step.
    speed = 2 * math.sqrt(LAMBDA + 2 * MU) + 4 * VISCOSITY * resolution
    steps = math.ceil(SECONDS / FRAMES * speed * resolution)
    dt = SECONDS / FRAMES / steps

    @jax.checkpoint  # The backward pass keeps one state a frame, and recomputes those between.
    def frame(particles: Particles, _: None) -> tuple[Particles, jax.Array]:
        particles = jax.lax.fori_loop(0, steps, lambda _, now: step(now, dt, resolution), particles)
        return particles, particles.x

    x = jnp.asarray(ball(resolution))
    zeros = jnp.zeros((len(x), 2, 2))
    at_first = Particles(x, jnp.broadcast_to(velocity, x.shape), zeros, zeros + jnp.eye(2))
    return jnp.concatenate([x[None], jax.lax.scan(frame, at_first, length=FRAMES)[1]])


def loss(velocity: jax.Array, resolution: int) -> tuple[jax.Array, jax.Array]:
    """The square of how far the ball's centre ends from the target, and the frames."""
    frames = throw(velocity, resolution)
    return jnp.sum((frames[-1].mean(axis=0) - jnp.array(TARGET)) ** 2), frames


def learn(resolution: int, iterations: int) -> Iterator[tuple[np.ndarray, float, np.ndarray]]:
    """Yields each throw's velocity, miss and frames."""
    optimiser = optax.adam(optax.cosine_decay_schedule(0.5, iterations), b1=0.5, b2=0.9)

    @jax.jit
    def improve(velocity: jax.Array, state: optax.OptState) -> tuple:
        (square, frames), gradient = jax.value_and_grad(loss, has_aux=True)(velocity, resolution)
        update, state = optimiser.update(gradient, state)
        return optax.apply_updates(velocity, update), state, jnp.sqrt(square), frames

    velocity = jnp.array(FIRST_GUESS)
    state = optimiser.init(velocity)
    for _ in range(iterations):
        tried = np.asarray(velocity)
        velocity, state, distance, frames = improve(velocity, state)
        yield tried, float(distance), np.asarray(frames)


def main() -> None:
    options = parse(
        __doc__,
        resolution=Flag("cells along a side", default=64, quick=32, least=16),
        iterations=Flag("steps of the optimiser", default=30, quick=20, least=2),
    )
    print(f"{len(ball(options.resolution)):,} particles on {options.resolution}² cells")
    throws = []
    with Progress("Learning", options.iterations) as progress:
        for velocity, distance, frames in learn(options.resolution, options.iterations):
            throws.append((velocity, distance, frames))
            progress.advance(f"misses by {1000 * distance:.2f} mm")

    velocities, misses, flights = map(np.array, zip(*throws, strict=True))
    print("The velocity learnt is ({:.3f}, {:.3f}) m/s.".format(*velocities[-1]))
    draw_throws(velocities, misses, flights, TARGET, options.output)


if __name__ == "__main__":
    main()
