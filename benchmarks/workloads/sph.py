"""One step of a particle fluid: a hash grid's build, then two passes over each one's neighbours."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from benchmarks.answers import Tolerance
from benchmarks.language import wp
from benchmarks.workload import Trial, Workload, uniform

# Lengths are in smoothing radii, and densities in units of the density at rest.
SPACING = 0.5
MASS = SPACING**3
POLY6 = 315 / (64 * np.pi)
SPIKY = 45 / np.pi
STIFFNESS = 20.0
VISCOSITY = 0.5
GRAVITY = -0.1
DT = 0.05


@wp.kernel
def densities(grid: wp.uint64, x: wp.array(dtype=wp.vec3), density: wp.array(dtype=float)):
    i = wp.hash_grid_point_id(grid, wp.tid())
    p = x[i]
    total = float(0.0)
    for j in wp.hash_grid_query(grid, p, 1.0):
        gap = wp.max(1.0 - wp.length_sq(p - x[j]), 0.0)
        total += gap * gap * gap
    density[i] = MASS * POLY6 * total


@wp.kernel
def accelerations(
    grid: wp.uint64,
    x: wp.array(dtype=wp.vec3),
    v: wp.array(dtype=wp.vec3),
    density: wp.array(dtype=float),
    a: wp.array(dtype=wp.vec3),
):
    i = wp.hash_grid_point_id(grid, wp.tid())
    p = x[i]
    u = v[i]
    rho = density[i]
    force = wp.vec3(0.0, 0.0, 0.0)
    for j in wp.hash_grid_query(grid, p, 1.0):
        d = p - x[j]
        r2 = wp.length_sq(d)
        if r2 < 1.0 and j != i:
            r = wp.sqrt(r2)
            pressure = STIFFNESS * (0.5 * (rho + density[j]) - 1.0)
            pair = d * (pressure * (1.0 - r) / r) + VISCOSITY * (v[j] - u)
            force += pair * ((1.0 - r) / density[j])
    a[i] = force * (MASS * SPIKY / rho) + wp.vec3(0.0, 0.0, GRAVITY)


@wp.kernel
def integrate(a: wp.array(dtype=wp.vec3), x: wp.array(dtype=wp.vec3), v: wp.array(dtype=wp.vec3)):
    i = wp.tid()
    u = v[i] + a[i] * DT
    v[i] = u
    x[i] = x[i] + u * DT


def block_of_fluid(side: int) -> tuple[np.ndarray, np.ndarray]:
    """Positions on a shaken lattice, which is not aligned with the cells, and velocities."""
    rng = np.random.default_rng(0)
    lattice = np.indices((side,) * 3, np.float32).reshape(3, -1).T
    x = SPACING * (0.97 * lattice + uniform(rng, -0.3, 0.3, side**3, 3))
    return np.ascontiguousarray(x), uniform(rng, -0.1, 0.1, side**3, 3)


@dataclass(frozen=True, kw_only=True)
class FluidStep(Workload):
    def prepare(self, size: int) -> Trial:
        first_x, first_v = (wp.array(each, dtype=wp.vec3) for each in block_of_fluid(size))
        x, v, a = (wp.zeros_like(first_x) for _ in range(3))
        count = len(x)
        density = wp.zeros(count, dtype=float)
        grid = wp.HashGrid(64, 64, 64)

        def measure() -> float:
            wp.copy(x, first_x)
            wp.copy(v, first_v)
            start = time.perf_counter()
            grid.build(x, 1.0)
            wp.launch(densities, dim=count, inputs=[grid.id, x], outputs=[density])
            wp.launch(accelerations, dim=count, inputs=[grid.id, x, v, density], outputs=[a])
            wp.launch(integrate, dim=count, inputs=[a], outputs=[x, v])
            return time.perf_counter() - start

        return Trial(measure, lambda: [each.numpy() for each in (density, x, v)])

    def expected(self, size: int) -> Sequence[np.ndarray]:
        from scipy.spatial import KDTree

        x, v = (each.astype(np.float64) for each in block_of_fluid(size))
        pairs = KDTree(x).query_pairs(1.0, output_type="ndarray")
        i, j = np.concatenate([pairs, pairs[:, ::-1]]).T
        d = (x[i] - x[j]).T
        r = np.linalg.norm(d, axis=0)
        density = MASS * POLY6 * (1 + np.bincount(i, (1 - r**2) ** 3, len(x)))
        pressure = STIFFNESS * ((density[i] + density[j]) / 2 - 1)
        pair = (d * pressure * (1 - r) / r + VISCOSITY * (v[j] - v[i]).T) * (1 - r) / density[j]
        force = np.stack([np.bincount(i, axis, len(x)) for axis in pair], axis=1)
        v += DT * (force * MASS * SPIKY / density[:, None] + (0, 0, GRAVITY))
        return density, x + DT * v, v


WORKLOAD = FluidStep(
    name="sph",
    description="a fluid's step on a HashGrid, 110,592 particles",
    size=48,
    small_size=7,
    tolerance=Tolerance(error=1e-5),
    packages=("treadle", "warp"),
)
