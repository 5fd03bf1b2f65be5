"""A staggered shallow-water step on fields, for the tests of operators."""

import numpy as np

from treadle import fields

I, J = fields.Dimension("I"), fields.Dimension("J")  # noqa: E741


def step(h, u, v, dt):
    """Periodic. `u` lies between a cell and the next along `I`, and `v` likewise along `J`."""
    h, u, v = (fields.with_halo(each, 1) for each in (h, u, v))
    flux_u, flux_v = 0.5 * (h + h(I + 1)) * u, 0.5 * (h + h(J + 1)) * v
    energy = 9.81 * h + 0.25 * (u * u + u(I - 1) * u(I - 1) + v * v + v(J - 1) * v(J - 1))
    inner = h[1:-1, 1:-1].domain
    return (
        (h - dt * (flux_u - flux_u(I - 1) + flux_v - flux_v(J - 1)))[inner],
        (u - dt * (energy(I + 1) - energy))[inner],
        (v - dt * (energy(J + 1) - energy))[inner],
    )


def state(*shape, seed=0):
    arrays = np.random.default_rng(seed).uniform(1, 2, (3, *shape)).astype(np.float32)
    return tuple(fields.as_field([I, J], array) for array in arrays)
