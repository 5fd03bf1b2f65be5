"""The models that are trained, as `jax.numpy`, each in the form whose gradient is fastest.

Loops recompute their steps in the backward pass, which is faster than saving what is in them.
Unrolling them is slower.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from benchmarks.peers.with_jax import UNCHECKED
from benchmarks.workloads.training import (
    DIFFUSION,
    DT,
    REACTION,
    SOFTENING,
    STEPS,
    STIFFNESS,
    TRIPS,
)

_recomputed = functools.partial(jax.checkpoint, prevent_cse=False)


def periodic(u):
    """Rolls, which is faster than padding and slicing."""

    def step(u, _):
        around = sum(jnp.roll(u, shift, axis) for axis in (0, 1) for shift in (1, -1))
        return u + DIFFUSION * (around - 4 * u) + REACTION * u * (1 - u * u), None

    return lax.scan(_recomputed(step), u, length=STEPS)[0]


def clamped(u, rate):
    """By fluxes, which is faster than shifted copies, and far faster than padding with edges."""
    change = 0
    for axis in range(3):
        flux, here = jnp.diff(u, axis=axis), np.eye(3, dtype=int)[axis]
        change += jnp.pad(flux, np.outer(here, (0, 1))) - jnp.pad(flux, np.outer(here, (1, 0)))
    return u + rate * change


def convolution(image, weights):
    """Scans over the weights. A sum of slices, an FFT, a matmul and `lax.conv` are all slower."""
    shape = (image.shape[0] - 4, image.shape[1] - 4)

    def add_tap(total, tap):
        *corner, weight = tap
        return total + weight * lax.dynamic_slice(image, corner, shape), None

    taps = (*np.indices(weights.shape).reshape(2, -1), weights.ravel())
    return lax.scan(_recomputed(add_tap), jnp.zeros(shape, image.dtype), taps)[0]


def dense(x, weights, bias):
    return jnp.tanh(x @ weights + bias)


def pairs(position, mass):
    """In blocks and by components. A scan over bodies, a matmul and one broadcast are slower."""

    def pull_on(p):
        d = [others - own for others, own in zip(position.T, p, strict=True)]
        r2 = sum(each * each for each in d) + SOFTENING
        scale = mass / (r2 * jnp.sqrt(r2))
        return jnp.stack([(each * scale).sum() for each in d])

    return lax.map(jax.checkpoint(pull_on), position, batch_size=128)


def cloth(position, rest_length, ends):
    """By components, which is faster than gathering and scattering rows."""
    a, b = ends.T
    d = [x.at[b].get(**UNCHECKED) - x.at[a].get(**UNCHECKED) for x in position.T]
    length = jnp.sqrt(sum(each * each for each in d))
    scale = STIFFNESS * (length - rest_length) / length
    zero = jnp.zeros(len(position), position.dtype)
    forces = [each * scale for each in d]
    totals = [zero.at[a].add(f, **UNCHECKED).at[b].subtract(f, **UNCHECKED) for f in forces]
    return jnp.stack(totals, axis=1)


def bilinear(points, image):
    """Gathers a cell's corners as one row. Four gathers and `map_coordinates` are slower."""
    y, x = points.T
    i, j = jnp.floor(y).astype(int), jnp.floor(x).astype(int)
    cells = jnp.stack([image[:-1, :-1], image[:-1, 1:], image[1:, :-1], image[1:, 1:]], axis=-1)
    a, b, c, d = cells.reshape(-1, 4).at[i * cells.shape[1] + j].get(**UNCHECKED).T
    upper, lower = a + (b - a) * (x - j), c + (d - c) * (x - j)
    return upper + (lower - upper) * (y - i)


def pendulums(start, stiffness, damping):
    def step(state, _):
        angle, speed = state
        speed -= DT * (stiffness * jnp.sin(angle) + damping * speed)
        return (angle + DT * speed, speed), None

    (angle, _), _ = lax.scan(_recomputed(step), (start, jnp.zeros_like(start)), length=TRIPS)
    return angle
