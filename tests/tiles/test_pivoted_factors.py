"""LU and LDLᵀ factors against LAPACK's, and their derivatives against finite differences."""

import jax
import numpy as np
import pytest
from scipy.linalg import lapack, ldl

import treadle as wp
from support.central_differences import central_differences

N, BLOCKS = 6, 19
Matrices, Integers = wp.array3d[float], wp.array2d[int]


@wp.kernel
def lu(a: Matrices, out: Matrices, pivots: Integers):
    i = wp.tid()
    packed, swaps, info = wp.tile_lu(wp.tile_load(a[i], (N, N)))
    wp.tile_store(out[i], packed)
    wp.tile_store(pivots[i], swaps)
    wp.tile_store(pivots[i], info, N)


@wp.kernel
def ldlt(a: Matrices, out: Matrices, pivots: Integers):
    i = wp.tid()
    packed, swaps, info = wp.tile_ldlt(wp.tile_load(a[i], (N, N)), fill_mode="upper")
    wp.tile_store(out[i], packed)
    wp.tile_store(pivots[i], swaps)
    wp.tile_store(pivots[i], info, N)


def lu_reference(a):
    packed, pivots, info = lapack.dgetrf(a)
    return packed, [*pivots, info]


def ldlt_reference(a):
    _, pivots, info = lapack.dsytrf(a.T, lower=True)
    lower, blocks, order = ldl(a.T)
    packed = np.tril(lower[order], -1) + np.tril(blocks)
    return packed.T, [*np.where(pivots > 0, pivots - 1, pivots), info]


FACTORISATIONS = pytest.mark.parametrize(
    ("kernel", "reference"), [(lu, lu_reference), (ldlt, ldlt_reference)], ids=["lu", "ldlt"]
)


def matrices(seed=0):
    return np.random.default_rng(seed).normal(size=(BLOCKS, N, N)).astype(np.float32)


def factored(kernel, a, device="cpu", block_dim=4):
    with wp.ScopedDevice(device):
        given, out = (wp.array(a, requires_grad=True) for _ in range(2))
        pivots = wp.zeros((BLOCKS, N + 1), int)
        wp.launch_tiled(kernel, BLOCKS, [given], [out, pivots], block_dim=block_dim)
    return given, out, pivots


@FACTORISATIONS
def test_factors_pivots_and_singularities_are_lapack_s(kernel, reference):
    a = matrices()
    a[0] = a[1, 2] = a[1, :, 2] = 0
    a[2], a[3] = np.eye(N)[::-1], 1 - np.eye(N)
    _, out, pivots = factored(kernel, a)
    packed, codes = zip(*map(reference, np.float64(a)), strict=True)
    np.testing.assert_array_equal(pivots.numpy(), codes)
    np.testing.assert_allclose(out.numpy(), packed, rtol=1e-4, atol=1e-5)
    assert codes[0][-1] == 1 and codes[1][-1] > 1


def test_the_other_triangle_is_not_read():
    a = matrices()
    spoilt = np.where(np.tri(N, k=-1), np.float32("nan"), a)
    np.testing.assert_array_equal(factored(ldlt, spoilt)[1].numpy(), factored(ldlt, a)[1].numpy())


@FACTORISATIONS
def test_derivatives_hold_the_pivots_fixed(kernel, reference):
    a, seed, change = matrices(), matrices(1), matrices(2)
    wanted = np.array(
        [
            central_differences(lambda x, weights=weights: (reference(x)[0] * weights).sum(), each)
            for each, weights in zip(a, seed, strict=True)
        ]
    )
    with wp.Tape() as tape:
        given, out, _ = factored(kernel, a)
    tape.backward(grads={out: wp.array(seed)})
    np.testing.assert_allclose(given.grad.numpy(), wanted, rtol=1e-3, atol=1e-4)

    shapes = {"out": a.shape, "pivots": (BLOCKS, N + 1)}
    call = wp.jax_kernel(kernel, 2, launch_dims=BLOCKS, output_dims=shapes, block_dim=1)

    def losses(a):
        return (call(a)[0] * seed).sum((1, 2))

    np.testing.assert_array_equal(jax.grad(lambda a: losses(a).sum())(a), given.grad.numpy())
    slopes = jax.vmap(lambda da: jax.jvp(losses, (a,), (da,))[1])(np.stack([change, -change]))
    slope = (wanted * change).sum((1, 2))
    np.testing.assert_allclose(slopes, [slope, -slope], rtol=1e-3, atol=1e-3)


def test_a_lone_block_has_the_bits_of_one_among_many():
    given, out, pivots = factored(ldlt, matrices())
    wp.launch_tiled(ldlt, 1, [given], [alone := wp.zeros((1, N, N)), pivots], block_dim=4)
    np.testing.assert_array_equal(alone.numpy(), out.numpy()[:1])
