"""Kernels for the PyTorch tests, each with the same computation in PyTorch's own operations."""

from typing import NamedTuple

import torch

import treadle as wp

Doubles = wp.array[wp.float64]


def random(*shape, seed=0, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(seed))


@wp.kernel
def wave(x: Doubles, gain: wp.float64, y: Doubles):
    i = wp.tid()
    y[i] = gain * gain * wp.sin(x[i]) * x[(i + 1) % len(x)]


@wp.kernel
def drag(x: wp.array[wp.vec3d], pull: wp.vec3d, v: wp.array[wp.vec3d], speed: Doubles):
    i = wp.tid()
    v[i] = v[i] * wp.dot(v[i], x[i]) + wp.cw_mul(pull, x[i])
    speed[i] = wp.length(v[i])


@wp.kernel
def deposit(mass: Doubles, grid: Doubles):
    i = wp.tid()
    grid[i % 2] += mass[i] * mass[i] * mass[i]


@wp.kernel
def highest(x: Doubles, top: Doubles):
    i = wp.tid()
    wp.atomic_max(top, i % 2, x[i] * x[i])


@wp.kernel
def last_store(x: Doubles, y: Doubles):
    i = wp.tid()
    y[i // 2] = wp.exp(x[i])


@wp.kernel
def decay(x: Doubles, dt: wp.float64, y: Doubles):
    i = wp.tid()
    y[i] = x[i] - dt * x[i] * x[(i + 1) % len(x)]


def decayed(x, dt):
    return x - dt * x * x.roll(-1)


def ping_pong(x: Doubles, dt: wp.float64, out: Doubles):
    a, b = wp.clone(x), wp.empty_like(x)
    for _ in range(3):
        wp.launch(decay, len(x), [a, dt * 0.5, b])
        a, b = b, a
    wp.copy(out, a)


def trajectory(x: Doubles, dt: wp.float64, out: wp.array2d[wp.float64]):
    wp.copy(out[0], x)
    for t in range(2):
        wp.launch(decay, len(x), [out[t], dt, out[t + 1]])


@wp.kernel
def advance_row(rows: wp.array2d[wp.float64], t: int):
    i = wp.tid()
    rows[t + 1, i] = wp.sin(rows[t, i]) * rows[t, 0]


def rows_in_place(rows: wp.array2d[wp.float64]):
    for t in range(len(rows) - 1):
        wp.launch(advance_row, rows.shape[1], [rows, t])


def rows_in_torch(rows):
    made = [rows[0]]
    for _ in rows[1:]:
        made.append(made[-1].sin() * made[-1][0])
    return [torch.stack(made)]


def strided(x: Doubles, out: Doubles):
    wp.launch(decay, 2, [x[::-2], 0.25, out[1::2]])
    out[0:1].fill_(7.0)


def strided_in_torch(x):
    part, seven = decayed(x.flip(0)[::2], 0.25), torch.full((), 7.0, dtype=x.dtype)
    return [torch.stack([seven, part[0], seven * 0, part[1]])]


@wp.kernel
def is_positive(x: Doubles, flag: wp.array[int]):
    flag[0] = int(x[0] > wp.float64(0.0))


@wp.kernel
def root(x: Doubles, y: Doubles):
    y[wp.tid()] = wp.sqrt(x[0]) * x[wp.tid()]


def branching(x: Doubles, out: Doubles):
    flag = wp.zeros(1, int)
    wp.launch(is_positive, 1, [x, flag])
    wp.capture_if(
        flag,
        lambda: wp.launch(root, len(x), [x, out]),
        lambda: wp.launch(decay, len(x), [x, 0.5, out]),
    )


def branching_in_torch(x):
    positive = torch.where(x[0] > 0, x[0], 1.0)
    return [torch.where(x[0] > 0, positive.sqrt() * x, decayed(x, 0.5))]


@wp.kernel
def cube(x: Doubles, y: Doubles):
    y[wp.tid()] = x[wp.tid()] * x[wp.tid()] * x[wp.tid()]


@wp.kernel
def cube_tangent(x: Doubles, dx: Doubles, dy: Doubles):
    i = wp.tid()
    dy[i] = wp.float64(3.0) * x[i] * x[i] * dx[i]


def with_rule(x: Doubles, out: Doubles):
    wp.custom_jvp(
        lambda: wp.launch(cube, len(x), [x, out]),
        lambda dx, dy: wp.launch(cube_tangent, len(x), [x, dx, dy]),
        [x],
        [out],
    )


class Case(NamedTuple):
    ours: object
    theirs: object
    shapes: list

    def arguments(self, *batch, seed=0):
        return tuple(random(*batch, *x, seed=seed + k) for k, x in enumerate(self.shapes))


def _drag(x, pull, v):
    v = v * (v * x).sum(-1, keepdim=True) + pull * x
    return [v, v.norm(dim=-1)]


def _rolled_out(x, dt):
    return [torch.stack([x, once := decayed(x, dt), decayed(once, dt)])]


CASES = {
    "stencil": Case(
        wp.torch_kernel(wave), lambda x, gain: [gain * gain * x.sin() * x.roll(-1)], [(4,), ()]
    ),
    "in-out": Case(wp.torch_kernel(drag, 2, in_out_argnames=["v"]), _drag, [(2, 3), (3,), (2, 3)]),
    "sum": Case(
        wp.torch_kernel(deposit, output_dims=2), lambda x: [(x**3).reshape(2, 2).sum(0)], [(4,)]
    ),
    "maximum": Case(
        wp.torch_kernel(highest, in_out_argnames=["top"]),
        lambda x, top: [torch.cat([(x * x).reshape(2, 2), top[None]]).amax(0)],
        [(4,), (2,)],
    ),
    "last store": Case(
        wp.torch_kernel(last_store, output_dims=2), lambda x: [x[1::2].exp()], [(4,)]
    ),
    "ping-pong": Case(
        wp.torch_callable(ping_pong),
        lambda x, dt: [decayed(decayed(decayed(x, dt / 2), dt / 2), dt / 2)],
        [(4,), ()],
    ),
    "trajectory": Case(wp.torch_callable(trajectory, output_dims=(3, 4)), _rolled_out, [(4,), ()]),
    "rows": Case(
        wp.torch_callable(rows_in_place, in_out_argnames=["rows"]), rows_in_torch, [(3, 9)]
    ),
    "strided": Case(wp.torch_callable(strided), strided_in_torch, [(4,)]),
    "branch": Case(wp.torch_callable(branching), branching_in_torch, [(4,)]),
    "rule": Case(wp.torch_callable(with_rule), lambda x: [x**3], [(4,)]),
}
