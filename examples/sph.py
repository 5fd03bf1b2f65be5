"""Breaks a dam: smoothed-particle hydrodynamics, with a `HashGrid` to find the neighbours.

A column of water collapses, runs along a tank and breaks on a pillar. Each step sorts the particles
into the grid and launches three kernels, from plain Python: this example needs no JAX.

Units are metres and seconds, and densities are relative to water at rest.
"""

import math
import sys
from collections.abc import Iterator

import numpy as np
from common.flags import Flag, parse
from common.progress import Progress
from drawing.water import draw_water

import treadle as wp

TANK = wp.vec3(1.6, 0.5, 1.2)
COLUMN = 0.5, 0.5, 0.6
PILLAR = wp.vec2(1.05, 0.25)
PILLAR_RADIUS = 0.07
GRAVITY = wp.vec3(0.0, 0.0, -9.81)
SOUND_SPEED = 12.0  # Far below water's, for long steps, but enough to keep its volume.
VISCOSITY = 0.05  # Damps particles that approach each other.
FRAMES, FRAMES_A_PANEL = 60, 10

Vectors = wp.array[wp.vec3]
Numbers = wp.array[float]


@wp.kernel
def find_densities(grid: wp.uint64, h: float, x: Vectors, density: Numbers):
    """Particles interact within `h`, and at rest are `h / 2` apart."""
    i = wp.hash_grid_point_id(grid, wp.tid())
    here = x[i]
    total = float(0.0)
    for j in wp.hash_grid_query(grid, here, h):
        total += wp.max(1.0 - wp.length_sq(here - x[j]) * (1.0 / (h * h)), 0.0) ** 3
    density[i] = total / 5.15625  # The sum on a cubic lattice at rest.


@wp.func
def pressure_term(density: float):
    return SOUND_SPEED**2 * wp.max(density - 1.0, 0.0) / (density * density)


@wp.kernel
def find_accelerations(
    grid: wp.uint64, h: float, x: Vectors, v: Vectors, density: Numbers, a: Vectors
):
    i = wp.hash_grid_point_id(grid, wp.tid())
    here, velocity, own_term = x[i], v[i], pressure_term(density[i])
    total = wp.vec3(0.0)
    for j in wp.hash_grid_query(grid, here, h):
        offset = (here - x[j]) * (1.0 / h)
        squared = wp.length_sq(offset)
        if 0.0 < squared < 1.0:
            distance = wp.sqrt(squared)
            approach = wp.min(wp.dot(velocity - v[j], offset), 0.0) / (squared + 0.01)
            push = own_term + pressure_term(density[j]) - VISCOSITY * SOUND_SPEED * approach
            total += offset * (push * (1.0 - distance) ** 2 / distance)
    a[i] = GRAVITY + total * (45.0 / (8.0 * math.pi * h))


@wp.func
def nearest_free_point(p: wp.vec3):
    outwards = wp.vec2(p.x, p.y) - PILLAR
    if wp.length(outwards) < PILLAR_RADIUS:
        p = wp.vec3(PILLAR + PILLAR_RADIUS * wp.normalize(outwards), p.z)
    return wp.min(wp.max(p, wp.vec3(0.0)), TANK)


@wp.kernel
def move(dt: float, h: float, a: Vectors, x: Vectors, v: Vectors):
    """The walls and the pillar push back like springs."""
    i = wp.tid()
    contact = (nearest_free_point(x[i]) - x[i]) * (SOUND_SPEED / h) ** 2
    v[i] = v[i] + dt * (a[i] + contact)
    x[i] = x[i] + dt * v[i]


def column_of_water(spacing: float) -> np.ndarray:
    counts = [round(side / spacing) for side in COLUMN]
    lattice = np.indices(counts).reshape(3, -1).T
    return spacing * (lattice + np.random.default_rng(0).uniform(0.45, 0.55, lattice.shape))


def simulate(spacing: float, seconds: float, frames: int) -> Iterator[tuple]:
    """Yields the time, positions, velocities and densities, at even intervals."""
    h = 2 * spacing
    steps = math.ceil(seconds / frames / (0.4 * h / SOUND_SPEED))
    dt = seconds / frames / steps
    x = wp.array(column_of_water(spacing), dtype=wp.vec3)
    v, a, density = wp.zeros_like(x), wp.zeros_like(x), wp.zeros(len(x), dtype=float)
    grid = wp.HashGrid(*(math.ceil(side / h) + 2 for side in TANK))
    for frame in range(1, frames + 1):
        for _ in range(steps):
            grid.build(x, h)
            wp.launch(find_densities, len(x), [grid.id, h, x, density])
            wp.launch(find_accelerations, len(x), [grid.id, h, x, v, density, a])
            wp.launch(move, len(x), [dt, h, a, x, v])
        yield frame * steps * dt, *(each.numpy().copy() for each in (x, v, density))


def main() -> None:
    options = parse(
        __doc__,
        resolution=Flag("particles across the tank", default=22, quick=8, least=4),
        seconds=Flag("the time to simulate", default=1.2, quick=0.9, least=0.01),
    )
    spacing = TANK.y / options.resolution
    column = column_of_water(spacing)
    print(f"{len(column):,} particles, for {options.seconds:g} s")
    at_first = -GRAVITY.z * column[:, 2].mean()
    moments = []
    with Progress("Frame", FRAMES) as progress:
        for now, x, v, density in simulate(spacing, options.seconds, FRAMES):
            energy = np.mean(-GRAVITY.z * x[:, 2] + (v**2).sum(axis=1) / 2) / at_first
            progress.advance(
                f"front {x[:, 0].max():.2f} m, density {density.mean():.2f}, energy {energy:.0%}"
            )
            if not energy < 1.05:
                sys.exit("The water should lose energy, and has gained it.")
            if progress.done % FRAMES_A_PANEL == 0:
                moments.append((f"{now:.2f} s", x, np.linalg.norm(v, axis=1)))
    draw_water(moments, spacing, list(TANK), (*PILLAR, PILLAR_RADIUS), options.output)


if __name__ == "__main__":
    main()
