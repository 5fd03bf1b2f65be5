"""Solves the 2-D wave equation on four devices, and differentiates the solution.

A pulse passes through a lens. Each device owns a band of rows, and gets its neighbours' edge rows
by `ppermute` before each step. The result must have the same bits as on one device. `jax.grad` then
finds how the wave speed in each cell affects what a microphone hears.
"""

import argparse
import sys
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, PartitionSpec
from matplotlib.figure import Figure

import treadle as wp

DEVICES = 4
SOURCE, MICROPHONE = (0.2, 0.4), (0.8, 0.6)  # As fractions of the rows and the columns.
Grid = wp.array2d(dtype=float)


@wp.kernel
def leapfrog(before: Grid, now: Grid, speed: Grid, after: Grid):
    """`now` has a halo of one cell on every side. Speeds are in cells a step."""
    i, j = wp.tid()
    centre = now[i + 1, j + 1]
    around = now[i, j + 1] + now[i + 2, j + 1] + now[i + 1, j] + now[i + 1, j + 2]
    after[i, j] = 2.0 * centre - before[i, j] + speed[i, j] * speed[i, j] * (around - 4.0 * centre)


def with_walls(u):
    return jnp.pad(u, 1)


def with_halos(u):
    """A device that is sent nothing gets zeros, which are the top and bottom walls."""
    above = jax.lax.ppermute(u[-1:], "rows", [(k, k + 1) for k in range(DEVICES - 1)])
    below = jax.lax.ppermute(u[:1], "rows", [(k + 1, k) for k in range(DEVICES - 1)])
    return jnp.pad(jnp.concatenate([above, u, below]), ((0, 0), (1, 1)))


def solve(pulse, speed, *, steps, pad):
    def step(state, _):
        before, now = state
        [after] = wp.jax_kernel(leapfrog)(before, pad(now), speed)
        return (now, after), None

    return jax.lax.scan(step, (pulse, pulse), length=steps)[0][1]


def solve_on_all_devices(pulse, speed, *, steps):
    mesh, rows = Mesh(jax.devices("cpu"), ("rows",)), PartitionSpec("rows")
    band = partial(solve, steps=steps, pad=with_halos)
    return jax.shard_map(band, mesh=mesh, in_specs=rows, out_specs=rows)(pulse, speed)


def bump(size, centre, width):
    rows, columns = (np.mgrid[:size, :size] + 0.5) / size
    squares = (rows - centre[0]) ** 2 + (columns - centre[1]) ** 2
    return np.exp(-squares / width**2).astype(np.float32)


def listen(solver, pulse, speed):
    """The last wave, and the gradient by the speeds of its energy around the microphone."""

    def loudness(speed):
        wave = solver(pulse, speed)
        return jnp.sum(bump(len(speed), MICROPHONE, 0.04) * wave**2), wave

    gradient, wave = jax.jit(jax.grad(loudness, has_aux=True))(speed)
    return np.asarray(wave), np.asarray(gradient)


def draw(panels, path):
    figure = Figure(figsize=(11, 5.9), layout="constrained")
    for axes, (title, field) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        limit = np.quantile(np.abs(field), 0.995)
        axes.imshow(field, cmap="RdBu_r", vmin=-limit, vmax=limit, extent=(0, 1, 1, 0))
        axes.hlines(np.arange(1, DEVICES) / DEVICES, 0, 1, "grey", "dashed", linewidth=0.7)
        axes.plot(*SOURCE[::-1], "k*", *MICROPHONE[::-1], "ko", fillstyle="none", markersize=11)
        axes.set(title=title, xticks=[], yticks=[])
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=120)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=256, help="cells along a side")
    parser.add_argument("--output", type=Path, default=Path("build/waves.png"), help="the picture")
    options = parser.parse_args()
    if options.size < 32 or options.size % DEVICES:
        parser.error(f"--size must be a multiple of {DEVICES}, and at least 32")
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", DEVICES)

    size, steps = options.size, round(1.45 * options.size)  # The pulse reaches the microphone.
    pulse, speed = bump(size, SOURCE, 0.02), 0.5 - 0.15 * bump(size, (0.5, 0.5), 0.15)
    print(f"{size}² cells, {steps} steps")
    one_wave, one_gradient = listen(partial(solve, steps=steps, pad=with_walls), pulse, speed)
    wave, gradient = listen(partial(solve_on_all_devices, steps=steps), pulse, speed)
    draw({"The wave": wave, "Loudness at ○, by wave speed": gradient}, options.output)
    print(f"Drew {options.output}")

    if wave.tobytes() != one_wave.tobytes():
        sys.exit(f"The waves on 1 and {DEVICES} devices should have the same bits, and do not.")
    print(f"On 1 and {DEVICES} devices, the waves have the same bits.")
    # A halo's share of the gradient is rounded before it is sent back, so these bits can differ.
    gap = np.abs(gradient - one_gradient).max() / np.abs(one_gradient).max()
    print(f"The gradients differ by {gap:.1e} of their largest value.")


if __name__ == "__main__":
    main()
