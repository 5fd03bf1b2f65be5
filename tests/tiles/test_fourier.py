"""Fourier transforms against NumPy's."""

import functools

import jax
import numpy as np
import pytest

import treadle as wp
from support.central_differences import central_differences

BLOCKS, SIZE = 3, 10  # The derivatives pass through two stages.


@functools.cache
def transforms(size, dtype=wp.vec2f):
    @wp.kernel
    def both(x: wp.array3d[dtype], out: wp.array3d[dtype]):
        i = wp.tid()
        t = wp.tile_load(x[i], (3, size))
        wp.tile_fft(t[:2])
        wp.tile_ifft(t[2, ::-1])
        wp.tile_store(out[i], t)

    return both


def expected(x):
    z = x[..., 0] + 1j * x[..., 1]
    inverse = np.fft.ifft(z[:, 2:, ::-1], norm="forward")[..., ::-1]
    z = np.concatenate([np.fft.fft(z[:, :2]), inverse], axis=1)[..., None]
    return np.concatenate([z.real, z.imag], axis=-1)


def signals(size, seed=0):
    return np.random.default_rng(seed).normal(size=(BLOCKS, 3, size, 2)).astype(np.float32)


def transformed(size, dtype=wp.vec2f, device="cpu", block_dim=4):
    x = wp.array(signals(size), dtype, device=device)
    wp.launch_tiled(transforms(size, dtype), BLOCKS, [x, x], block_dim=block_dim, device=device)
    return x.numpy()


@pytest.mark.parametrize(
    ("size", "dtype", "epsilon"),
    [(1, wp.vec2f, 0), (1024, wp.vec2d, 2**-52), (2 * 3 * 11 * 13, wp.vec2f, 2**-23)],
)
def test_rows_are_transformed_in_place(size, dtype, epsilon):
    wanted = expected(np.float64(signals(size)))
    error = np.linalg.norm(transformed(size, dtype) - wanted)
    assert error <= 3 * epsilon * np.linalg.norm(wanted)


def test_derivatives_and_batches():
    x, seed = signals(SIZE), signals(SIZE, seed=1)
    call = wp.jax_kernel(transforms(SIZE), launch_dims=BLOCKS, output_dims=x.shape[:3], block_dim=1)
    wanted = central_differences(lambda x: (expected(x) * seed).sum(), x, step=1)

    _, slope = jax.jvp(lambda x: call(x)[0], (x,), (seed,))
    np.testing.assert_allclose(slope, expected(seed), atol=1e-5)
    gradients = jax.vmap(jax.grad(lambda x: (call(x)[0] * seed).sum()))(np.stack([x, -x]))
    np.testing.assert_allclose(gradients, [wanted, wanted], atol=1e-5)

    given, out = (wp.array(x, wp.vec2f, requires_grad=True) for _ in range(2))
    with wp.Tape() as tape:
        wp.launch_tiled(transforms(SIZE), BLOCKS, [given], [out], block_dim=4)
    tape.backward(grads={out: wp.array(seed, wp.vec2f)})
    np.testing.assert_allclose(given.grad.numpy(), wanted, atol=1e-5)
