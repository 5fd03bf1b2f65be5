"""A nonlinear shallow-water step on a staggered grid, written in four ways.

It is Sadourny's enstrophy-conserving scheme. `h` is at the cells' centres, `u` between a cell and
the next along I, and `v` likewise along J. Each has a fixed border of one cell.
"""

import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from benchmarks.answers import Tolerance
from benchmarks.language import ENGINE, wp
from benchmarks.workload import Trial, Workload, against, jitted, uniform, widened
from treadle import fields

I, J = fields.Dimension("I"), fields.Dimension("J")  # noqa: E741
RATE = 0.01  # The time step over a cell's width.
GRAVITY = 9.81
STEPS = 20
Grid = wp.array2d(dtype=float)


def changes(h, u, v):
    east, north = 0.5 * (h + h(I + 1)) * u, 0.5 * (h + h(J + 1)) * v
    vorticity = (v(I + 1) - v - u(J + 1) + u) / (h + h(I + 1) + h(J + 1) + h(I + 1, J + 1))
    head = GRAVITY * h + 0.25 * (u * u + u(I - 1) * u(I - 1) + v * v + v(J - 1) * v(J - 1))
    across_u = north + north(I + 1) + north(J - 1) + north(I + 1, J - 1)
    across_v = east + east(J + 1) + east(I - 1) + east(I - 1, J + 1)
    dh = east - east(I - 1) + north - north(J - 1)
    du = head(I + 1) - head - 0.5 * (vorticity + vorticity(J - 1)) * across_u
    dv = head(J + 1) - head + 0.5 * (vorticity + vorticity(I - 1)) * across_v
    return -RATE * dh, -RATE * du, -RATE * dv


def over_fields(*state):
    inner, pairs = state[0][1:-1, 1:-1].domain, zip(state, changes(*state), strict=True)
    return tuple(f.at[inner].set(f + change) for f, change in pairs)


def over_slices(h, u, v):
    east, north = (
        0.5 * (h[:-1, 1:] + h[1:, 1:]) * u[:-1, 1:],
        0.5 * (h[1:, :-1] + h[1:, 1:]) * v[1:, :-1],
    )
    curl = v[1:, :-1] - v[:-1, :-1] - u[:-1, 1:] + u[:-1, :-1]
    vorticity = curl / (h[:-1, :-1] + h[1:, :-1] + h[:-1, 1:] + h[1:, 1:])
    squares = u[1:, 1:] ** 2 + u[:-1, 1:] ** 2 + v[1:, 1:] ** 2 + v[1:, :-1] ** 2
    head = GRAVITY * h[1:, 1:] + 0.25 * squares
    across_u = north[:-1, 1:] + north[1:, 1:] + north[:-1, :-1] + north[1:, :-1]
    across_v = east[1:, :-1] + east[1:, 1:] + east[:-1, :-1] + east[:-1, 1:]
    dh = east[1:, :-1] - east[:-1, :-1] + north[:-1, 1:] - north[:-1, :-1]
    du = head[1:, :-1] - head[:-1, :-1] - 0.5 * (vorticity[1:, 1:] + vorticity[1:, :-1]) * across_u
    dv = head[:-1, 1:] - head[:-1, :-1] + 0.5 * (vorticity[1:, 1:] + vorticity[:-1, 1:]) * across_v
    pairs = (h, dh), (u, du), (v, dv)
    return tuple(_with_inside(f, f[1:-1, 1:-1] - RATE * change) for f, change in pairs)


def _with_inside(array, inside):
    """It runs on JAX as a baseline, and on NumPy as the reference."""
    if not isinstance(array, np.ndarray):
        return array.at[1:-1, 1:-1].set(inside)
    array = array.copy()
    array[1:-1, 1:-1] = inside
    return array


@wp.func
def east_at(h: Grid, u: Grid, i: int, j: int):
    return 0.5 * (h[i, j] + h[i + 1, j]) * u[i, j]


@wp.func
def north_at(h: Grid, v: Grid, i: int, j: int):
    return 0.5 * (h[i, j] + h[i, j + 1]) * v[i, j]


@wp.func
def vorticity_at(h: Grid, u: Grid, v: Grid, i: int, j: int):
    curl = v[i + 1, j] - v[i, j] - u[i, j + 1] + u[i, j]
    return curl / (h[i, j] + h[i + 1, j] + h[i, j + 1] + h[i + 1, j + 1])


@wp.func
def head_at(h: Grid, u: Grid, v: Grid, i: int, j: int):
    along_i = u[i, j] * u[i, j] + u[i - 1, j] * u[i - 1, j]
    return GRAVITY * h[i, j] + 0.25 * (along_i + v[i, j] * v[i, j] + v[i, j - 1] * v[i, j - 1])


@wp.kernel
def by_hand(h: Grid, u: Grid, v: Grid, new_h: Grid, new_u: Grid, new_v: Grid):
    i, j = wp.tid()
    here_h, here_u, here_v = h[i, j], u[i, j], v[i, j]
    if i > 0 and j > 0 and i < h.shape[0] - 1 and j < h.shape[1] - 1:
        east, west = east_at(h, u, i, j), east_at(h, u, i - 1, j)
        north, south = north_at(h, v, i, j), north_at(h, v, i, j - 1)
        vorticity, head = vorticity_at(h, u, v, i, j), head_at(h, u, v, i, j)
        across_u = north + north_at(h, v, i + 1, j) + south + north_at(h, v, i + 1, j - 1)
        across_v = east + east_at(h, u, i, j + 1) + west + east_at(h, u, i - 1, j + 1)
        spin_u = 0.5 * (vorticity + vorticity_at(h, u, v, i, j - 1)) * across_u
        spin_v = 0.5 * (vorticity + vorticity_at(h, u, v, i - 1, j)) * across_v
        here_h -= RATE * (east - west + north - south)
        here_u -= RATE * (head_at(h, u, v, i + 1, j) - head - spin_u)
        here_v -= RATE * (head_at(h, u, v, i, j + 1) - head + spin_v)
    new_h[i, j], new_u[i, j], new_v[i, j] = here_h, here_u, here_v


def as_kernel(h, u, v):
    return tuple(wp.jax_kernel(by_hand, num_outputs=3)(h, u, v))


def as_expressions(*arrays):
    return tuple(f.ndarray for f in over_fields(*[fields.as_field([I, J], x) for x in arrays]))


def as_operator(*arrays):
    step = fields.field_operator(over_fields)
    return tuple(f.ndarray for f in step(*[fields.as_field([I, J], x) for x in arrays]))


def start(size: int) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    return [uniform(rng, low, high, size, size) for low, high in ((1, 1.1), (0.1, 0.2), (0.1, 0.2))]


def _in_a_scan(step: Callable, size: int) -> Trial:
    import jax

    def run(*state):
        # Two steps a trip, so that XLA need not copy the state back to where it came from.
        return jax.lax.scan(lambda x, _: (step(*x), None), state, length=STEPS, unroll=2)[0]

    return jitted(run, start(size))


@dataclass(frozen=True, kw_only=True)
class ShallowWater(Workload):
    size: int = 1024
    small_size: int = 37
    tolerance: Tolerance = Tolerance(1e-5)  # The roundings of all the steps add up.
    packages: tuple[str, ...] = ("treadle",)
    step: Callable
    baseline: Callable
    baseline_name: str

    def prepare(self, size: int) -> Trial:
        if ENGINE.package == "gt4py":
            return importlib.import_module("benchmarks.peers.with_gt4py").shallow_water(start(size))
        if ENGINE.package == "jax":
            return _in_a_scan(over_slices, size)
        ours, baseline = _in_a_scan(self.step, size), _in_a_scan(self.baseline, size)
        return against(ours, baseline, f"the time of {self.baseline_name}", decimals=2)

    def expected(self, size: int) -> Sequence[np.ndarray]:
        state = map(widened, start(size))
        for _ in range(STEPS):
            state = over_slices(*state)
        return state


WORKLOADS = [
    ShallowWater(
        name="water-operator",
        description=f"{STEPS} shallow-water steps on 1024² cells, as a field operator",
        step=as_operator,
        baseline=as_kernel,
        baseline_name="the kernel",
        packages=("treadle", "jax", "gt4py"),
    ),
    ShallowWater(
        name="water-kernel",
        description="the same as a hand-written kernel",
        step=as_kernel,
        baseline=over_slices,
        baseline_name="sliced jax.numpy",
    ),
    ShallowWater(
        name="water-expressions",
        description="the same as field expressions, without the operator",
        step=as_expressions,
        baseline=over_slices,
        baseline_name="sliced jax.numpy",
    ),
]
