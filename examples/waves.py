"""Solves the 2-D wave equation on four devices, and differentiates the solution.

A pulse passes through a lens. Each device owns a band of rows, and gets its neighbours' edge rows
by `ppermute` before each step. The result must have the same bits as on one device. `jax.grad` then
finds how the wave speed in each cell affects what a microphone hears.
"""

import sys
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from common.flags import Flag, parse
from common.progress import stage
from drawing.maps import draw_waves
from jax.sharding import Mesh, PartitionSpec

import treadle as wp

DEVICES = 4
SOURCE, MICROPHONE = (0.2, 0.4), (0.8, 0.6)  # As fractions of the rows and the columns.
Grid = wp.array2d[float]


@wp.kernel
def leapfrog(before: Grid, now: Grid, speed: Grid, after: Grid):
    """`now` has a halo of one cell on every side. Speeds are in cells a step."""
    i, j = wp.tid()
    centre = now[i + 1, j + 1]
    around = now[i, j + 1] + now[i + 2, j + 1] + now[i + 1, j] + now[i + 1, j + 2]
    after[i, j] = 2.0 * centre - before[i, j] + speed[i, j] * speed[i, j] * (around - 4.0 * centre)


def with_walls(u: jax.Array) -> jax.Array:
    return jnp.pad(u, 1)


def with_halos(u: jax.Array) -> jax.Array:
    """A device that is sent nothing gets zeros, which are the top and bottom walls."""
    above = jax.lax.ppermute(u[-1:], "rows", [(k, k + 1) for k in range(DEVICES - 1)])
    below = jax.lax.ppermute(u[:1], "rows", [(k + 1, k) for k in range(DEVICES - 1)])
    return jnp.pad(jnp.concatenate([above, u, below]), ((0, 0), (1, 1)))


def solve(pulse: jax.Array, speed: jax.Array, *, steps: int, pad: Callable) -> jax.Array:
    def step(state: tuple, _: None) -> tuple:
        before, now = state
        [after] = wp.jax_kernel(leapfrog)(before, pad(now), speed)
        return (now, after), None

    return jax.lax.scan(step, (pulse, pulse), length=steps)[0][1]


def solve_on_all_devices(pulse: jax.Array, speed: jax.Array, *, steps: int) -> jax.Array:
    mesh, rows = Mesh(jax.devices("cpu"), ("rows",)), PartitionSpec("rows")
    band = partial(solve, steps=steps, pad=with_halos)
    return jax.shard_map(band, mesh=mesh, in_specs=rows, out_specs=rows)(pulse, speed)


def bump(size: int, centre: tuple[float, float], width: float) -> np.ndarray:
    rows, columns = (np.mgrid[:size, :size] + 0.5) / size
    squares = (rows - centre[0]) ** 2 + (columns - centre[1]) ** 2
    return np.exp(-squares / width**2).astype(np.float32)


def listen(solver: Callable, pulse: np.ndarray, speed: np.ndarray) -> tuple[np.ndarray, ...]:
    """The last wave, and the gradient by the speeds of its energy around the microphone."""

    def loudness(speed: jax.Array) -> tuple[jax.Array, jax.Array]:
        wave = solver(pulse, speed)
        return jnp.sum(bump(len(speed), MICROPHONE, 0.04) * wave**2), wave

    gradient, wave = jax.jit(jax.grad(loudness, has_aux=True))(speed)
    return np.asarray(wave), np.asarray(gradient)


def main() -> None:
    cells = Flag(
        "cells along a side", default=256, quick=48, least=32, multiple_of=DEVICES, alias="size"
    )
    options = parse(__doc__, resolution=cells)
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", DEVICES)

    size = options.resolution
    steps = round(1.45 * size)  # The pulse reaches the microphone.
    pulse, speed = bump(size, SOURCE, 0.02), 0.5 - 0.15 * bump(size, (0.5, 0.5), 0.15)
    print(f"{size}² cells, {steps} steps")
    with stage("Solving and differentiating on 1 device"):
        one_wave, one_gradient = listen(partial(solve, steps=steps, pad=with_walls), pulse, speed)
    with stage(f"Solving and differentiating on {DEVICES} devices"):
        wave, gradient = listen(partial(solve_on_all_devices, steps=steps), pulse, speed)
    panels = {
        "The lens, where waves are slower": speed - speed.max(),
        "The wave from ☆, after the lens": wave,
        "Gradient of the loudness at ○, by wave speed": gradient,
    }
    draw_waves(panels, DEVICES, SOURCE, MICROPHONE, options.output)

    if wave.tobytes() != one_wave.tobytes():
        sys.exit(f"The waves on 1 and {DEVICES} devices should have the same bits, and do not.")
    print(f"On 1 and {DEVICES} devices, the waves have the same bits.")
    # A halo's share of the gradient is rounded before it is sent back, so these bits can differ.
    gap = np.abs(gradient - one_gradient).max() / np.abs(one_gradient).max()
    print(f"The gradients differ by {gap:.1e} of their largest value.")


if __name__ == "__main__":
    main()
