"""Derivatives through cells that threads share, and tiles that branches choose."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import treadle as wp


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


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_thread_that_takes_a_slot_reads_back_its_own_cell_or_is_refused(is_shared):
    @wp.kernel
    def tripled(
        x: wp.array[float], cells: wp.array2d[float], count: wp.array[int], out: wp.array[float]
    ):
        i = wp.tid()
        slot = wp.atomic_add(count, 0, 1)
        row = cells[i // 3] if wp.static(is_shared) else cells[slot]
        row[0] = x[i] * x[i]  # Equal squares, so there is no race.
        for k in range(len(x)):
            if k == i:
                out[slot] = 3.0 * row[0]

    f = wp.jax_kernel(tripled, 3, output_dims={"cells": (3, 1), "count": 1, "out": 3})
    x, jacobian = jnp.array([2.0, -2.0, 2.0]), jax.jacrev(lambda x: f(x)[2])
    if is_shared:
        with pytest.raises(wp.CompileError, match="threads that take slots may share this cell"):
            jacobian(x)
    else:
        np.testing.assert_array_equal(jacobian(x), np.diag(6 * x))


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
