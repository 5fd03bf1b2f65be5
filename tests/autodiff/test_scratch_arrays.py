"""A local array that each trip of a loop makes is filled again in reverse, and not logged."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import treadle as wp
from treadle._analysis.local_arrays import has_growing_arrays
from treadle._pipeline.derivatives import Setting, forward, reverse


@wp.kernel
def from_a_recurrence(x: wp.array[float], out: wp.array[float]):
    state, total = x[0], float(0.0)
    for k in range(len(x)):
        powers = wp.zeros(3, dtype=float)
        if k % 3 != 1:
            for j in range(out.shape[0] + 2):
                powers[j] = state * x[k] + float(j)
        powers[0] += 0.5
        for j in range(out.shape[0] + 2):
            total += powers[j] * powers[2 - j]
        state = wp.sin(state) + 1.0
    out[0] = total


@wp.kernel
def from_a_search(x: wp.array[float], out: wp.array[float]):
    """The loop that fills `weights` has nothing linear in it, and reads a cell that changes."""
    count = wp.zeros(1, dtype=int)
    for k in range(len(x)):
        weights = wp.zeros(2, dtype=float)
        for j in range(out.shape[0] + 1):
            count[0] = count[0] + j + 1
            weights[j] = float(count[0])
        out[0] += weights[k % 2] * x[k] * x[k]


@wp.kernel
def read_between_stores(x: wp.array[float], out: wp.array[float]):
    for k in range(len(x)):
        cells = wp.zeros(2, dtype=float)
        for j in range(out.shape[0] + 2):
            cells[j % 2] = wp.cos(cells[(j + 1) % 2] + x[k]) * x[0]
        out[0] += cells[0] * cells[1]


@pytest.mark.parametrize("kernel", [from_a_recurrence, from_a_search, read_between_stores])
def test_reverse_mode_agrees_with_forward_mode(kernel):
    def f(x):
        return wp.jax_kernel(kernel, launch_dims=1, output_dims=1)(x)[0]

    x = jnp.linspace(0.3, 1.5, 70)
    expected = jax.jacfwd(f)(x)
    assert expected.all() or kernel is from_a_recurrence
    np.testing.assert_allclose(jax.jacrev(f)(x), expected, rtol=1e-5, atol=1e-6)


def test_a_blocked_product_keeps_no_log():
    @wp.kernel
    def product(a: wp.array2d[float], b: wp.array2d[float], c: wp.array2d[float]):
        total = wp.tile_zeros((4, 4), float)
        for k in range(a.shape[1] // 4):
            left, right = wp.tile_load(a, (4, 4), (0, 4 * k)), wp.tile_load(b, (4, 4), (4 * k, 0))
            wp.tile_matmul(left, right, total)
        wp.tile_store(c, total)

    setting = Setting(is_busy=(False,))
    tangent = forward(product._program(), frozenset({0, 1}), setting).program
    gradient = reverse(tangent, frozenset({3, 4, 5}), frozenset({3, 4}), setting).program
    assert not has_growing_arrays(gradient.function)
