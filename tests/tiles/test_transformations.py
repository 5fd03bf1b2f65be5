"""Tiles under JAX and on a tape."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import treadle as wp

M, K, N = 3, 4, 5


@wp.kernel
def layer(x: wp.array3d[float], w: wp.array2d[float], out: wp.array2d[float]):
    i = wp.tid()
    hidden = wp.tile_map(wp.tanh, wp.tile_load(x[i], (M, K)) @ wp.tile_load(w, (K, N)))
    wp.tile_store(out[i], wp.tile_sum(hidden * hidden, axis=1))
    wp.tile_store(out[i], wp.tile_sum(hidden), M)


def ours(x, w):
    return wp.jax_kernel(layer)(x, w, launch_dims=len(x), output_dims=(len(x), M + 1))[0]


def theirs(x, w):
    hidden = jnp.tanh(x @ w)
    return jnp.concatenate([(hidden**2).sum(2), hidden.sum((1, 2))[:, None]], 1)


def normal(*shape):
    return np.random.default_rng(len(shape)).normal(size=shape).astype(np.float32)


def loss(f):
    return lambda x, w: (f(x, w) ** 2).sum()


TRANSFORMATIONS = {
    "jit": jax.jit,
    "vmap": lambda f: lambda x, w: jax.vmap(f, (None, 0))(x, jnp.stack([w, -2 * w])),
    "jvp": lambda f: lambda x, w: jax.jvp(f, (x, w), (x * x, w * w)),
    "grad": lambda f: jax.grad(loss(f), (0, 1)),
}


@pytest.mark.parametrize("name", TRANSFORMATIONS)
def test_a_transformation_gives_what_it_does_for_jax_s_own_operations(name):
    x, w = normal(9, M, K), normal(K, N)
    results = [jax.tree.leaves(TRANSFORMATIONS[name](f)(x, w)) for f in (ours, theirs)]
    for actual, expected in zip(*results, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)


def test_a_tape_differentiates_a_tiled_launch():
    x, w = (wp.array(each, requires_grad=True) for each in (normal(9, M, K), normal(K, N)))
    out = wp.zeros((9, M + 1), requires_grad=True)
    with wp.Tape() as tape:
        wp.launch_tiled(layer, 9, [x, w], [out], block_dim=32)
    tape.backward(grads={out: 2 * out.numpy()})
    expected = jax.grad(loss(theirs), (0, 1))(x.numpy(), w.numpy())
    for actual, wanted in zip((x, w), expected, strict=True):
        np.testing.assert_allclose(actual.grad.numpy(), wanted, rtol=1e-4, atol=1e-4)
