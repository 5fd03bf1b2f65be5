"""Atomics into an array that several devices share give what one device does."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import treadle as wp
from support.jax_kernels import Floats, Ints
from support.sharded import KINDS, as_on_one_device, mesh_of, noise, with_pullback
from support.stencils import Grid

TYPES = np.float32, np.float64, np.float16, jnp.bfloat16


@pytest.fixture(autouse=True)
def with_64_bits():
    with jax.enable_x64(True):
        yield


@wp.kernel
def add_columns(terms: wp.array2d[Any], totals: wp.array[Any]):
    i, j = wp.tid()
    totals[j] += terms[i, j]


def check_columns(terms, start, devices=4):
    function = wp.jax_kernel(add_columns, in_out_argnames=["totals"])
    as_on_one_device(function, mesh_of(devices), (terms, ("x",)), (start, ()))


@pytest.mark.parametrize("dtype", TYPES)
def test_hard_sums_are_rounded_once(dtype):
    info = jnp.finfo(dtype)
    large, tiny, half = float(info.max), float(info.smallest_subnormal), float(info.eps) / 2
    inf, nan = np.inf, np.nan
    cases = [  # The start, and then two terms for each device.
        [0, 1, 0, half, 0, 0, 0, 0, 0],
        [0, 1, 0, half, 0, 0, 0, tiny, 0],
        [tiny, 1, half, 0, 0, 0, 0, 0, 0],
        [0, 1 + 2 * half, half, 0, 0, -tiny, 0, 0, 0],
        [0, large, 1, -large, tiny, -1, 0, 0, 0],
        [0, large, large, -large, -large, 3, 0, 0, 0],
        [large, large, large, -large, -large, 0, 0, 0, 0],
        [0, large, 0, large, 0, 0, 0, 0, 0],
        [tiny, tiny, tiny, tiny, -tiny, tiny, 0, 0, tiny],
        [-0.0] * 9,
        [0.0, *[-0.0] * 8],
        [-0.0, 1, tiny, -1, -tiny, -0.0, -0.0, -0.0, -0.0],
        [1, inf, 0, 0, 0, 0, 0, 0, 0],
        [1, inf, 0, 0, 0, -inf, 0, 0, 0],
        [-inf, large, large, 0, 0, 0, 0, 0, 0],
        [1, 0, 0, 0, nan, 0, 0, 0, 0],
        [nan, *[-0.0] * 8],
    ]
    table = np.array(cases).astype(dtype).T
    check_columns(table[1:], table[0])


@pytest.mark.parametrize("dtype", TYPES[:2])
@pytest.mark.parametrize("binades", [0, 12, 100])
def test_many_cells_that_tie_or_cancel(dtype, binades):
    random, shape = np.random.default_rng(binades), (12, 3000)
    terms = random.normal(size=shape) * 2.0 ** random.integers(-binades, binades + 1, shape)
    cancelling = np.concatenate([terms[:11], -terms[:11], terms[10:] * 2.0**-20])
    for each in terms[:6], cancelling:
        check_columns(random.permuted(each, axis=0).astype(dtype), terms[-1].astype(dtype) * 0, 3)


@wp.kernel
def deposit(mass: Floats, cells: Ints, grid: wp.array[wp.vec3], counts: Ints):
    i = wp.tid()
    grid[cells[i]] += wp.vec3(mass[i], 1.0 / 3.0, -mass[i] * mass[i])
    grid[cells[i]][i % 3] += 0.1
    counts[cells[i]] += i


def test_a_scatter_into_a_replicated_grid():
    cells = np.random.default_rng(0).integers(0, 7, 64).astype(np.int32)
    function = wp.jax_kernel(deposit, 2, output_dims=7)
    as_on_one_device(function, mesh_of(2, 4), (noise(64), ("y",)), (cells, ("y",)))


@wp.kernel
def extrema(x: Grid, low: Floats, high: Floats, first: wp.array[wp.int16]):
    i, j = wp.tid()
    wp.atomic_min(low, j, x[i, j])
    wp.atomic_max(high, j, x[i, j])
    wp.atomic_min(first, j, wp.int16(x[i, j]))


def test_minima_and_maxima_ignore_nan_and_order_zeros():
    x, start = noise(8, 6), np.float32([np.nan, 0, np.nan, 1, -0.0, 0])
    x[:, 0], x[:, 1], x[3, 1], x[1:, 2], x[:, 4] = np.nan, 0.0, -0.0, np.nan, 1e-42
    function = wp.jax_kernel(extrema, 3, in_out_argnames=["low", "high"], output_dims=6)
    as_on_one_device(function, mesh_of(4, 2), (x, ("x", "y")), (start, ("y",)), (start, ("y",)))


@wp.kernel
def dense(x: Floats, weights: Grid, gain: float, out: Floats):
    i = wp.tid()
    total = float(0)
    for k in range(len(x)):
        total += weights[k, i] * x[k]
    out[i] = wp.sin(gain * total)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("devices", [2, 8])
def test_the_cotangents_of_shared_inputs_do_not_depend_on_the_devices(devices, kind):
    layer = jax.vmap(lambda *arguments: wp.jax_kernel(dense)(*arguments)[0], (0, None, None))
    arguments = (noise(16, 40), ("x",)), (noise(40, 40, seed=1), ()), (np.float32(0.1), ())
    as_on_one_device(with_pullback(layer), mesh_of(devices, kind=kind), *arguments)


@wp.kernel(deterministic=False)
def roughly(x: Floats, out: Floats):
    out[0] += x[wp.tid()]


def test_a_sum_that_need_not_be_exact_takes_one_collective():
    x = np.arange(64, dtype=np.float32)
    compiled = as_on_one_device(wp.jax_kernel(roughly, output_dims=1), mesh_of(4), (x, ("x",)))
    assert compiled.as_text().count(" all-reduce(") == 1
