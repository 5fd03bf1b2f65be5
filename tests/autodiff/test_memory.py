"""Derivatives through cells that threads share, and tiles that branches choose."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import treadle as wp
from treadle._pipeline.derivatives import Setting, forward, reverse


@wp.kernel
def store_and_read_back(x: wp.array2d[float], cell: wp.array[float], out: wp.array2d[float]):
    world, i = wp.tid()
    cell[world] = x[world, i] * x[world, i]
    for k in range(out.shape[1]):  # A loop, so that the load is not folded into the store.
        if k == i:
            out[world, i] = 3.0 * cell[world]


@pytest.mark.parametrize("jacobian", [jax.jacfwd, jax.jacrev])
def test_a_thread_that_reads_back_a_shared_cell_gets_its_own_tangent(jacobian):
    f = wp.jax_kernel(store_and_read_back, 2, output_dims={"cell": 2, "out": (2, 3)})
    x = jnp.array([[2.0, -2.0, 2.0], [-1.0, 1.0, 1.0]])  # Equal squares, so there is no race.
    expected = jacobian(lambda x: [x[:, -1] ** 2, 3 * x**2])(x)
    for got, wanted in zip(jacobian(f)(x), expected, strict=True):
        np.testing.assert_array_equal(got, wanted)


@wp.kernel
def tripled_through_cells(
    x: wp.array[float],
    counter_of: wp.array[int],
    by_slot: int,
    by_thread: int,
    cells: wp.array2d[wp.vec2],
    counts: wp.array[int],
    out: wp.array[float],
):
    i = wp.tid()
    slot = wp.atomic_add(counts, counter_of[i], 1)
    row = cells[by_slot * slot + by_thread * i]
    row[0][1] = x[i] * x[i]
    for k in range(len(x)):
        if k == i:
            out[i] = 3.0 * row[0][1] + row[0][0]  # Nobody stores the first component.


def _tripled(counter_of, by_slot, by_thread):
    dims = {"cells": (5, 1), "counts": 3, "out": 3}
    f = wp.jax_kernel(tripled_through_cells, 3, output_dims=dims)
    return lambda x: f(x, jnp.array(counter_of), by_slot, by_thread)[2]


EQUAL_SQUARES = np.float32([2.0, -2.0, 2.0])  # So threads that share a cell do not race.


@pytest.mark.parametrize(
    "indexing", [([0, 0, 0], 1, 0), ([0, 0, 0], 1, 1), ([0, 0, 0], 0, 1), ([0, 1, 2], 1, 1)]
)
def test_a_thread_that_takes_a_slot_reads_back_its_own_cell(indexing):
    f, x = _tripled(*indexing), EQUAL_SQUARES
    np.testing.assert_array_equal(jax.jacrev(f)(x), np.diag(6 * x))
    np.testing.assert_array_equal(jax.hessian(lambda x: f(x).sum())(x), 6 * np.eye(3))


@pytest.mark.parametrize("indexing", [([0, 0, 0], 0, 0), ([0, 0, 0], 1, -1), ([0, 1, 0], 1, 0)])
def test_threads_that_take_slots_and_read_back_one_cell_have_only_forward_mode(indexing):
    f, x = _tripled(*indexing), EQUAL_SQUARES
    np.testing.assert_array_equal(jax.jacfwd(f)(x), np.diag(6 * x))
    gradient = jax.grad(lambda x: f(x).sum())
    for derivative in gradient, jax.jit(jax.jacfwd(gradient)), jax.jit(jax.jacrev(gradient)):
        with pytest.raises(Exception, match="reads a cell to which another thread stores"):
            jax.block_until_ready(derivative(x))


@wp.kernel
def chosen_tile(x: wp.array2d[float], out: wp.array2d[float]):
    row = wp.tid()
    t = wp.tile_load(x[row], 4)
    for trip in range(row + 1):
        made = t
        if trip == 1:
            made = t * t
        elif trip == 2:
            made = wp.tile_map(wp.sin, t)
        wp.tile_atomic_add(out[row], made * t)


def test_a_tile_may_leave_the_branch_that_made_it():
    def by_hand(x):
        return jnp.stack(
            [x[0] ** 2, x[1] ** 2 + x[1] ** 3, x[2] * (x[2] + x[2] ** 2 + jnp.sin(x[2]))]
        )

    x = jnp.linspace(-1, 2, 12).reshape(3, 4)
    got = jax.jacrev(lambda x: wp.jax_kernel(chosen_tile, block_dim=1)(x)[0])(x)
    np.testing.assert_allclose(got, jax.jacrev(by_hand)(x), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("step", "first", "are_apart"), [(3, 0, 1), (4, 2, 1), (2, 0, 0), (3, -3, 0)]
)
def test_threads_that_store_runs_need_claims_only_if_those_may_meet(step, first, are_apart):
    @wp.kernel
    def spread(x: wp.array[float], out: wp.array[float]):
        i = wp.tid()
        for k in range(20):
            if k < 3:
                out[step * i + first + k % 3] = x[i] * x[i]

    setting = Setting(is_busy=(True,))
    tangent = forward(spread._program(), frozenset({0}), setting).program
    claiming = reverse(tangent, frozenset({2, 3}), frozenset({2}), setting).claiming
    assert (claiming is None) == are_apart
    f = wp.jax_kernel(spread, launch_dims=3, output_dims=16)
    x = jnp.array([2.0, -2.0, 2.0])  # Equal squares, so there is no race.
    np.testing.assert_array_equal(jax.jacrev(f)(x), jax.jacfwd(f)(x))
