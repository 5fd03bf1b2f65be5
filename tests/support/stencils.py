"""Stencils for the tests that use several devices."""

import treadle as wp

Grid = wp.array2d[float]


@wp.kernel
def periodic(u: Grid, dt: float, out: Grid):
    i, j = wp.tid()
    n, m = u.shape[0], u.shape[1]
    corner = u[(i - 1 + n) % n, (j + 1) % m]
    out[i, j] = u[i, j] + dt * (u[(i + 1) % n, j] * corner + u[i, (j - 1 + m) % m])


@wp.func
def at(u: Grid, i: int, j: int):
    return u[wp.clamp(i, 0, u.shape[0] - 1), wp.clamp(j, 0, u.shape[1] - 1)]


@wp.kernel
def clamped(u: Grid, dt: float, out: Grid):
    i, j = wp.tid()
    for d in range(-1, 2):
        out[i, j] += dt * at(u, i + d, j - 2) * at(u, i, j + 1)


def twice(u: Grid, dt: float, out: Grid):
    between = wp.empty_like(u)
    wp.launch(periodic, u.shape, [u, dt * 0.5, between])
    wp.launch(clamped, u.shape, [between, dt, out])
