"""Solves the 2-D wave equation on four devices, and differentiates the solution.

A pulse passes through a lens. The solver knows nothing of devices: only its arrays are sharded, in
bands of rows. `jax.grad` then finds how the wave speed in each cell affects what a microphone
hears. Both results must have the same bits as on one device.
"""

import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from common.flags import Flag, parse
from common.progress import stage
from drawing.maps import draw_waves
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import treadle as wp

DEVICES = 4
SOURCE, MICROPHONE = (0.2, 0.4), (0.8, 0.6)  # As fractions of the rows and the columns.
Grid = wp.array2d[float]


@wp.func
def at(u: Grid, i: int, j: int):
    """Beyond the walls, all is still."""
    if 0 <= i < u.shape[0] and 0 <= j < u.shape[1]:
        return u[i, j]
    return 0.0


@wp.kernel
def leapfrog(before: Grid, now: Grid, speed: Grid, after: Grid):
    """Speeds are in cells a step."""
    i, j = wp.tid()
    centre = now[i, j]
    around = at(now, i - 1, j) + at(now, i + 1, j) + at(now, i, j - 1) + at(now, i, j + 1)
    after[i, j] = 2.0 * centre - before[i, j] + speed[i, j] * speed[i, j] * (around - 4.0 * centre)


def solve(pulse: jax.Array, speed: jax.Array, steps: int) -> jax.Array:
    def step(state: tuple, _: None) -> tuple:
        before, now = state
        [after] = wp.jax_kernel(leapfrog)(before, now, speed)
        return (now, after), None

    return jax.lax.scan(step, (pulse, pulse), length=steps)[0][1]


def bump(size: int, centre: tuple[float, float], width: float) -> np.ndarray:
    rows, columns = (np.mgrid[:size, :size] + 0.5) / size
    squares = (rows - centre[0]) ** 2 + (columns - centre[1]) ** 2
    return np.exp(-squares / width**2).astype(np.float32)


@partial(jax.jit, static_argnames="steps")
def listen(pulse: jax.Array, speed: jax.Array, steps: int) -> tuple[jax.Array, jax.Array]:
    """The last wave, and the gradient by the speeds of its energy around the microphone."""

    def loudness(speed: jax.Array) -> tuple[jax.Array, jax.Array]:
        wave = solve(pulse, speed, steps)
        return jnp.sum(bump(len(speed), MICROPHONE, 0.04) * wave**2), wave

    gradient, wave = jax.grad(loudness, has_aux=True)(speed)
    return wave, gradient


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
        one_wave, one_gradient = jax.device_get(listen(pulse, speed, steps))
    with stage(f"Solving and differentiating on {DEVICES} devices"):
        in_bands = NamedSharding(Mesh(jax.devices(), ("rows",)), PartitionSpec("rows"))
        wave, gradient = jax.device_get(listen(*jax.device_put((pulse, speed), in_bands), steps))
    panels = {
        "The lens, where waves are slower": speed - speed.max(),
        "The wave from ☆, after the lens": wave,
        "Gradient of the loudness at ○, by wave speed": gradient,
    }
    draw_waves(panels, DEVICES, SOURCE, MICROPHONE, options.output)

    if (wave.tobytes(), gradient.tobytes()) != (one_wave.tobytes(), one_gradient.tobytes()):
        sys.exit(f"The results on 1 and {DEVICES} devices should have the same bits, and do not.")
    print(f"On 1 and {DEVICES} devices, the waves and the gradients have the same bits.")


if __name__ == "__main__":
    main()
