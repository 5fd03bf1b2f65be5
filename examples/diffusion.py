"""Horizontal diffusion with a flux limiter, as field expressions and as kernels.

Weather models damp grid-scale noise with fourth-order diffusion, which overshoots at a front. The
limiter drops every flux that would run uphill. Both versions index in absolute coordinates, where
the halo starts at -2, and must agree. `jax.grad` then finds where more diffusion would bring the
result closer to the field without its noise.
"""

import sys
from collections.abc import Callable

import jax
import numpy as np
from common.flags import Flag, parse
from common.progress import stage
from drawing.maps import draw_fields

import treadle as wp
from treadle import fields
from treadle.fields import Field

I, J = fields.Dimension("I"), fields.Dimension("J")  # noqa: E741
HALO = 2
Grid = wp.array2d[wp.float64]
Step = Callable[[Field, Field], Field]


def step_with_expressions(u: Field, rate: Field) -> Field:
    """A shift moves a domain and arithmetic intersects them, so the halo is used up by itself."""
    laplacian = u(I + 1) + u(I - 1) + u(J + 1) + u(J - 1) - 4.0 * u

    def outflow(dim: fields.Dimension) -> Field:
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


def step_with_kernels(u: Field, rate: Field) -> Field:
    """A launch covers a domain: by default that of the first field."""
    [laplacian] = wp.jax_kernel(find_laplacian)(u, launch_dims=square(rate.domain.shape[0], 1))
    [after] = wp.jax_kernel(apply_fluxes)(rate, u, laplacian)
    return after


def square(size: int, halo: int = 0) -> fields.Domain:
    return fields.domain({I: (-halo, size + halo), J: (-halo, size + halo)})


def diffuse(step: Step, u: Field, rate: Field, steps: int) -> Field:
    """The halo keeps its values throughout."""

    def advance(u: Field, _: None) -> tuple[Field, None]:
        return u.at[rate.domain].set(step(u, rate)), None

    return jax.lax.scan(advance, u, length=steps)[0][rate.domain]


def problem(size: int) -> tuple[Field, Field, Field]:
    """A warm disc and a cold band, the same with noise, and the rate of diffusion in each cell."""
    y, x = (np.mgrid[-HALO : size + HALO, -HALO : size + HALO] + 0.5) / size
    disc = np.hypot(x - 0.38, y - 0.62) < 0.22
    band = abs(y - 0.35 * x**2 - 0.12) < 0.07
    clean = disc.astype(float) - band.astype(float)
    noisy = clean + np.random.default_rng(0).normal(0, 0.15, clean.shape)
    clean, noisy = (fields.as_field(square(size, HALO), each) for each in (clean, noisy))
    return clean, noisy, fields.full(square(size), 0.01, dtype=np.float64)


def denoise(
    step: Step, clean: Field, noisy: Field, rate: Field, steps: int
) -> tuple[float, Field, Field]:
    """The squared error, the diffused field, and the error's gradient by the rates: a field too."""

    def error(rate: Field) -> tuple[jax.Array, Field]:
        result = diffuse(step, noisy, rate, steps)
        return ((result - clean) ** 2).ndarray.sum(), result

    (value, result), gradient = jax.jit(jax.value_and_grad(error, has_aux=True))(rate)
    return float(value), result, gradient


def main() -> None:
    options = parse(
        __doc__,
        resolution=Flag("cells along a side", default=96, quick=32, least=8, alias="size"),
        steps=Flag("steps of diffusion", default=8, quick=5, least=1),
    )
    jax.config.update("jax_platforms", "cpu")
    # The limiter is a jump, so in float32 a difference in rounding would now and then grow large.
    jax.config.update("jax_enable_x64", True)

    clean, noisy, rate = problem(options.resolution)
    print(f"{options.steps} steps on {rate.domain}, with a halo out to {noisy.domain}")
    before = ((noisy - clean)[rate.domain] ** 2).asnumpy().sum()
    runs = []
    for name, step in {"expressions": step_with_expressions, "kernels": step_with_kernels}.items():
        with stage(f"Diffusing and differentiating as {name}"):
            error, result, gradient = denoise(step, clean, noisy, rate, options.steps)
        print(f"The squared error goes from {before:.2f} to {error:.2f}")
        runs.append((result, gradient))
    states = {"With noise": noisy, "Diffused": result}
    draw_fields([states, {"Gradient of the error, by rate": gradient}], options.output)

    for name, one, other in zip(("results", "gradients"), *runs, strict=True):
        gap = abs(one - other).asnumpy().max() / abs(one).asnumpy().max()
        print(f"The {name} differ by {gap:.1e} of their largest value.")
        if one.domain != other.domain or not gap < 1e-9:
            sys.exit(f"The {name} of the expressions and the kernels should agree, and do not.")


if __name__ == "__main__":
    main()
