"""What labels cost: horizontal diffusion and a gather over fields, against the same over arrays.

Both versions' answers are checked.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.language import wp
from benchmarks.workload import Trial, Workload, against, jitted, uniform, widened
from treadle import fields

I, J = fields.Dimension("I"), fields.Dimension("J")  # noqa: E741
K = fields.Dimension("K", fields.DimensionKind.VERTICAL)
Vertex, Edge = fields.Dimension("Vertex"), fields.Dimension("Edge")
Around = fields.Dimension("Around", fields.DimensionKind.LOCAL)

_HALO = 2
_LEVELS = 64
_NEIGHBOURS = 6
Grid = wp.array3d(dtype=float)


def _where_for(array: Any) -> Callable:
    """The versions over arrays run on JAX as the baselines, and on NumPy as the references."""
    return np.where if isinstance(array, np.ndarray) else array.__array_namespace__().where


def diffuse_fields(rate, u):
    laplacian = u(I + 1) + u(I - 1) + u(J + 1) + u(J - 1) - 4.0 * u
    x = laplacian(I + 1) - laplacian
    x = fields.where(x * (u(I + 1) - u) > 0.0, 0.0, x)
    y = laplacian(J + 1) - laplacian
    y = fields.where(y * (u(J + 1) - u) > 0.0, 0.0, y)
    return u - rate * (x - x(I - 1) + y - y(J - 1))


def diffuse_slices(rate, u):
    where = _where_for(u)
    laplacian = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4.0 * u[1:-1, 1:-1]
    x = laplacian[1:, 1:-1] - laplacian[:-1, 1:-1]
    x = where(x * (u[2:-1, 2:-2] - u[1:-2, 2:-2]) > 0.0, 0.0, x)
    y = laplacian[1:-1, 1:] - laplacian[1:-1, :-1]
    y = where(y * (u[2:-2, 2:-1] - u[2:-2, 1:-2]) > 0.0, 0.0, y)
    return u[2:-2, 2:-2] - rate * (x[1:] - x[:-1] + y[:, 1:] - y[:, :-1])


@wp.func
def laplacian_at(u: Grid, i: int, j: int, k: int):
    return u[i + 1, j, k] + u[i - 1, j, k] + u[i, j + 1, k] + u[i, j - 1, k] - 4.0 * u[i, j, k]


@wp.func
def limited(flux: float, rise: float):
    return wp.where(flux * rise > 0.0, 0.0, flux)


@wp.func
def diffused_at(u: Grid, rate: float, i: int, j: int, k: int):
    here = u[i, j, k]
    laplacian = laplacian_at(u, i, j, k)
    outflow = limited(laplacian_at(u, i + 1, j, k) - laplacian, u[i + 1, j, k] - here)
    outflow -= limited(laplacian - laplacian_at(u, i - 1, j, k), here - u[i - 1, j, k])
    outflow += limited(laplacian_at(u, i, j + 1, k) - laplacian, u[i, j + 1, k] - here)
    outflow -= limited(laplacian - laplacian_at(u, i, j - 1, k), here - u[i, j - 1, k])
    return here - rate * outflow


@wp.kernel
def over_fields(rate: Grid, u: Grid, out: Grid):
    i, j, k = wp.tid()
    out[i, j, k] = diffused_at(u, rate[i, j, k], i, j, k)


@wp.kernel
def over_arrays(rate: Grid, u: Grid, out: Grid):
    """An array starts at 0, so the kernel steps over the halo itself."""
    i, j, k = wp.tid()
    out[i, j, k] = diffused_at(u, rate[i, j, k], i + _HALO, j + _HALO, k)


def diffusion_problem(n: int) -> list[fields.Field]:
    rng, padded = np.random.default_rng(0), (-_HALO, n + _HALO)
    inner = fields.domain({I: n, J: n, K: _LEVELS})
    outer = fields.domain({I: padded, J: padded, K: _LEVELS})
    return [
        fields.as_field(inner, uniform(rng, 0.01, 0.03, *inner.shape)),
        fields.as_field(outer, uniform(rng, 0, 1, *outer.shape)),
    ]


def sum_fields(flux, table):
    return fields.neighbor_sum(flux(table), axis=Around)


def sum_arrays(flux, table):
    return _where_for(flux)((table != -1)[..., None], flux[table], 0.0).sum(axis=1)


def mesh_problem(n: int) -> list[fields.Field]:
    """A vertex's edges have nearby numbers, and a tenth of them are missing."""
    rng, shape = np.random.default_rng(0), (n, _NEIGHBOURS)
    table = (3 * np.arange(n)[:, None] + rng.integers(-300, 300, shape)) % (3 * n)
    table = np.where(rng.random(shape) < 0.1, -1, table).astype(np.int32)
    return [
        fields.as_field([Edge, K], uniform(rng, 0, 1, 3 * n, _LEVELS)),
        fields.as_connectivity([Vertex, Around], Edge, table, skip_value=-1),
    ]


@dataclass(frozen=True, kw_only=True)
class OverFields(Workload):
    """A jitted function of fields, timed in turn with one of their arrays."""

    problem: Callable[[int], list[fields.Field]]
    reference: Callable[..., np.ndarray]
    labelled: Callable
    plain: Callable
    baseline: str
    packages: tuple[str, ...] = ("treadle",)

    def prepare(self, size: int) -> Trial:
        arguments = self.problem(size)
        labelled = jitted(self.labelled, arguments)
        plain = jitted(self.plain, [field.ndarray for field in arguments])
        trial = against(labelled, plain, f"the time of {self.baseline}", decimals=2)
        return trial._replace(answers=lambda: [*labelled.answers(), *plain.answers()])

    def expected(self, size: int) -> Sequence[np.ndarray]:
        return [self.reference(*(widened(field.ndarray) for field in self.problem(size)))] * 2


_DIFFUSION = {
    "size": 128,
    "small_size": 7,
    "problem": diffusion_problem,
    "reference": diffuse_slices,
}

WORKLOADS = [
    OverFields(
        name="field-stencil",
        description=f"limited diffusion on 128² × {_LEVELS} cells, as expressions",
        labelled=diffuse_fields,
        plain=diffuse_slices,
        baseline="sliced jax.numpy",
        **_DIFFUSION,
    ),
    OverFields(
        name="field-gather",
        description=f"a sum over up to {_NEIGHBOURS} edges, at 16k vertices × {_LEVELS} levels",
        size=2**14,
        small_size=11,
        problem=mesh_problem,
        reference=sum_arrays,
        labelled=sum_fields,
        plain=sum_arrays,
        baseline="indexed jax.numpy",
    ),
    OverFields(
        name="field-kernel",
        description="the same diffusion as one kernel",
        labelled=lambda rate, u: wp.jax_kernel(over_fields)(rate, u),
        plain=lambda rate, u: wp.jax_kernel(over_arrays)(rate, u),
        baseline="the kernel over arrays",
        **_DIFFUSION,
    ),
]
