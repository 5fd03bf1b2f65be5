"""Horizontal diffusion with a flux limiter, as field expressions and as kernels.

Weather models damp grid-scale noise with fourth-order diffusion, which overshoots at a front. The
limiter drops every flux that would run uphill. Both versions index in absolute coordinates, where
the halo starts at -2, and must agree. `jax.grad` then finds where more diffusion would bring the
result closer to the field without its noise.
"""

import argparse
import sys
from pathlib import Path

import jax
import numpy as np
from matplotlib.figure import Figure

import treadle as wp
from treadle import fields

I, J = fields.Dimension("I"), fields.Dimension("J")  # noqa: E741
HALO = 2
Grid = wp.array2d(dtype=wp.float64)


def step_with_expressions(u, rate):
    """A shift moves a domain and arithmetic intersects them, so the halo is used up by itself."""
    laplacian = u(I + 1) + u(I - 1) + u(J + 1) + u(J - 1) - 4.0 * u

    def outflow(dim):
        flux = laplacian(dim + 1) - laplacian
        flux = fields.where(flux * (u(dim + 1) - u) > 0.0, 0.0, flux)
        return flux - flux(dim - 1)

    return u - rate * (outflow(I) + outflow(J))


@wp.kernel
def find_laplacian(u: Grid, laplacian: Grid):
    i, j = wp.tid()
    laplacian[i, j] = u[i + 1, j] + u[i - 1, j] + u[i, j + 1] + u[i, j - 1] - 4.0 * u[i, j]


@wp.func
def limited_flux(u: Grid, laplacian: Grid, i: int, j: int, next_i: int, next_j: int):
    flux = laplacian[next_i, next_j] - laplacian[i, j]
    if flux * (u[next_i, next_j] - u[i, j]) > 0.0:
        return wp.float64(0.0)
    return flux


@wp.kernel
def apply_fluxes(rate: Grid, u: Grid, laplacian: Grid, after: Grid):
    i, j = wp.tid()
    along_i = limited_flux(u, laplacian, i, j, i + 1, j)
    along_i -= limited_flux(u, laplacian, i - 1, j, i, j)
    along_j = limited_flux(u, laplacian, i, j, i, j + 1)
    along_j -= limited_flux(u, laplacian, i, j - 1, i, j)
    after[i, j] = u[i, j] - rate[i, j] * (along_i + along_j)


def step_with_kernels(u, rate):
    """A launch covers a domain: by default that of the first field."""
    [laplacian] = wp.jax_kernel(find_laplacian)(u, launch_dims=square(rate.domain.shape[0], 1))
    [after] = wp.jax_kernel(apply_fluxes)(rate, u, laplacian)
    return after


def square(size, halo=0):
    return fields.domain({I: (-halo, size + halo), J: (-halo, size + halo)})


def diffuse(step, u, rate, steps):
    """The halo keeps its values throughout."""

    def advance(u, _):
        return u.at[rate.domain].set(step(u, rate)), None

    return jax.lax.scan(advance, u, length=steps)[0][rate.domain]


def problem(size):
    """A warm disc and a cold band, the same with noise, and the rate of diffusion in each cell."""
    y, x = (np.mgrid[-HALO : size + HALO, -HALO : size + HALO] + 0.5) / size
    clean = 1.0 * (np.hypot(x - 0.38, y - 0.62) < 0.22) - (abs(y - 0.35 * x**2 - 0.12) < 0.07)
    noisy = clean + np.random.default_rng(0).normal(0, 0.15, clean.shape)
    clean, noisy = (fields.as_field(square(size, HALO), each) for each in (clean, noisy))
    return clean, noisy, fields.full(square(size), 0.01, dtype=np.float64)


def denoise(step, clean, noisy, rate, steps):
    """The squared error, the diffused field, and the error's gradient by the rates: a field too."""

    def error(rate):
        result = diffuse(step, noisy, rate, steps)
        return ((result - clean) ** 2).ndarray.sum(), result

    (value, result), gradient = jax.jit(jax.value_and_grad(error, has_aux=True))(rate)
    return value, result, gradient


def draw(panels, path):
    figure = Figure(figsize=(13, 3.8), layout="constrained")
    for axes, (title, field) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        rows, columns = field.domain.ranges
        extent = np.array([columns.start, columns.stop, rows.start, rows.stop]) - 0.5
        limit = np.quantile(np.abs(field.asnumpy()), 0.995)
        colours = {"cmap": "RdBu_r", "vmin": -limit, "vmax": limit}
        figure.colorbar(axes.imshow(field.asnumpy(), origin="lower", extent=extent, **colours))
        axes.set(title=title, xlabel=J.value, ylabel=I.value)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=120)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--size", type=int, default=96, help="cells along a side")
    add("--steps", type=int, default=8, help="steps of diffusion")
    add("--output", type=Path, default=Path("build/diffusion.png"), help="the picture")
    options = parser.parse_args()
    if options.size < 8 or options.steps < 1:
        parser.error("--size must be at least 8, and --steps at least 1")
    jax.config.update("jax_platforms", "cpu")
    # The limiter is a jump, so in float32 a difference in rounding would now and then grow large.
    jax.config.update("jax_enable_x64", True)

    clean, noisy, rate = problem(options.size)
    print(f"{options.steps} steps on {rate.domain}, with a halo out to {noisy.domain}")
    runs = []
    for name, step in {"expressions": step_with_expressions, "kernels": step_with_kernels}.items():
        error, result, gradient = denoise(step, clean, noisy, rate, options.steps)
        before = ((noisy - clean)[rate.domain] ** 2).asnumpy().sum()
        print(f"As {name}, the squared error goes from {before:.2f} to {error:.2f}")
        runs.append((result, gradient))
    draw(
        {"With noise": noisy, "Diffused": result, "Gradient of the error, by rate": gradient},
        options.output,
    )
    print(f"Drew {options.output}")

    for name, one, other in zip(("results", "gradients"), *runs, strict=True):
        gap = abs(one - other).asnumpy().max() / abs(one).asnumpy().max()
        print(f"The {name} differ by {gap:.1e} of their largest value.")
        if one.domain != other.domain or not gap < 1e-9:
            sys.exit(f"The {name} of the expressions and the kernels should agree, and do not.")


if __name__ == "__main__":
    main()
