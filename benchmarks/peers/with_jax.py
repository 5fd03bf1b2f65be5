"""The kernels as `jax.numpy`. Each takes its kernel's arguments, and returns the new outputs."""

import functools
import time

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from benchmarks.workload import Launch, Problem, Trial
from benchmarks.workloads.particle_to_grid import spline_weights_twin
from benchmarks.workloads.quaternions import applied, product

UNCHECKED = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


def prepare(launch: Launch, problem: Problem) -> Trial:
    """Scalars are constants. Outputs are donated, even if unread, so that no run allocates them."""
    arrays = jax.device_put({k: value for k, value in enumerate(problem.inputs) if value.ndim})
    outputs = jax.device_put(problem.outputs, may_alias=False)
    donating = functools.partial(jax.jit, donate_argnums=0, keep_unused=True)

    @donating
    def twin(outputs, arrays):
        inputs = [arrays.get(k, value) for k, value in enumerate(problem.inputs)]
        return globals()[launch.kernel.func.__name__](*inputs, *outputs)

    @donating
    def zeroed(outputs):
        return [jnp.zeros_like(output) for output in outputs]

    def measure() -> float:
        nonlocal outputs
        outputs = jax.block_until_ready(zeroed(outputs))
        start = time.perf_counter()
        outputs = jax.block_until_ready(twin(outputs, arrays))
        return time.perf_counter() - start

    # Copies, because a buffer that NumPy is looking at cannot be donated.
    return Trial(measure, lambda: [np.array(output) for output in outputs])


def saxpy(a, x, y, out):
    return [a * x + y]


def mix(x, out):
    return [jnp.sin(x) * jnp.exp(-0.1 * x * x) + jnp.log(1 + x * x)]


def gravity(position, mass, softening, acceleration):
    """Scans over the bodies that pull. Broadcasting to all pairs, whole or in blocks, is slower."""

    def add_pull(totals, body):
        p, m = body
        dx, dy, dz = p[0] - x, p[1] - y, p[2] - z
        r2 = dx * dx + dy * dy + dz * dz + softening
        scale = m / (r2 * jnp.sqrt(r2))
        return [total + d * scale for total, d in zip(totals, (dx, dy, dz), strict=True)], None

    x, y, z = position.T
    totals, _ = lax.scan(add_pull, list(acceleration.T), (position, mass), unroll=8)
    return [jnp.stack(totals, axis=1)]


def escape_time(left, top, pixel, limit, counts):
    """Unrolled, so that it all stays in registers. That beats a `while_loop` that stops early."""
    cx = left + jnp.arange(counts.shape[1]) * pixel
    cy = top - jnp.arange(counts.shape[0])[:, None] * pixel
    x = y = jnp.zeros(counts.shape)
    for _ in range(limit):
        counts += x * x + y * y <= 4  # A point that has left never comes back.
        x, y = x * x - y * y + cx, 2 * x * y + cy
    return [counts]


def diffuse(u, rate, out):
    """Pads the change, which is faster than `roll` and far faster than `at[...].set`."""
    around = u[:-2, 1:-1, 1:-1] + u[2:, 1:-1, 1:-1] + u[1:-1, :-2, 1:-1] + u[1:-1, 2:, 1:-1]
    around += u[1:-1, 1:-1, :-2] + u[1:-1, 1:-1, 2:]
    return [u + jnp.pad(rate * (around - 6 * u[1:-1, 1:-1, 1:-1]), 1)]


def rotate(orientation, axis, angle, point, out):
    """By components, which is faster than `jnp.cross` here."""
    s, c = jnp.sin(0.5 * angle) / _length(axis.T), jnp.cos(0.5 * angle)
    x, y, z = (s * each for each in axis.T)
    q = product(product((x, y, z, c), orientation.T), (-x, -y, -z, c))
    scale = 1 / _length(q)
    return [jnp.stack(applied([scale * each for each in q], point.T), axis=1)]


def invert(matrices, inverses, determinants):
    """By cross products of the rows, which is faster than nine separate components."""
    a, b, c = matrices.transpose(1, 0, 2)
    adjugate = jnp.stack([jnp.cross(b, c), jnp.cross(c, a), jnp.cross(a, b)], axis=2)
    determinant = (a * adjugate[:, :, 0]).sum(axis=1)
    scale = jnp.where(determinant != 0, 1 / determinant, 0)
    return [adjugate * scale[:, None, None], determinant]


def dot(x, y, total):
    return [total + (x * y).sum()]  # `jnp.dot` keeps to one core.


def histogram(bins, weights, totals):
    return [totals.at[bins].add(weights, **UNCHECKED)]


def spring_forces(position, ends, rest_length, stiffness, force):
    a, b = ends.T
    d = position.at[b].get(**UNCHECKED) - position.at[a].get(**UNCHECKED)
    length = _length(d.T)
    f = d * (stiffness * (length - rest_length) / length)[:, None]
    return [force.at[a].add(f, **UNCHECKED).at[b].subtract(f, **UNCHECKED)]


def transfer(position, velocity, mass, grid_mass, grid_momentum):
    """Scans over the 27 offsets, with mass beside momentum. One large scatter is slower."""
    _, ny, nz = grid_mass.shape
    i, j, k = corner = (position.T - 0.5).astype(int)
    weights = jnp.stack(spline_weights_twin(position.T - corner))
    load = mass[:, None] * jnp.column_stack([jnp.ones_like(mass), velocity])

    def add_offset(grid, offset):
        a, b, c = offset
        weight = weights[a, 0] * weights[b, 1] * weights[c, 2]
        node = ((i + a) * ny + j + b) * nz + k + c
        return grid.at[node].add(weight[:, None] * load, **UNCHECKED), None

    offsets = np.indices((3, 3, 3)).reshape(3, -1).T
    grid, _ = lax.scan(add_offset, jnp.zeros((grid_mass.size, 4)), offsets)
    grid = grid.reshape(*grid_mass.shape, 4)
    return [grid_mass + grid[..., 0], grid_momentum + grid[..., 1:]]


def compact(x, threshold, count, kept):
    """A running count gives the slots. `jnp.extract` is far slower."""
    keep = x > threshold
    taken = jnp.cumsum(keep)
    slots = jnp.where(keep, taken - 1, len(kept))
    return [count + taken[-1], kept.at[slots].set(x, mode="drop", wrap_negative_indices=False)]


def _length(components):
    return jnp.sqrt(sum(component * component for component in components))
