"""At a tie, `min`, `max` and `clamp` split the derivative as JAX does."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import treadle as wp
from support.builtin_cases import Case, vec
from support.builtin_derivatives import at
from support.oracle import settings

POINTS = np.array(list(itertools.product([0.0, 1.0, 2.0], repeat=3)), np.float32)


@wp.func
def extrema(x: wp.vec3):
    a, b, c = x
    pairs = wp.vec4(wp.max(a, b), wp.min(a, 1.0), wp.max(wp.max(a, b), c), wp.clamp(a, b, c))
    several = wp.vec4(wp.max(x), wp.min(x), max(a, b, c), min((a, 1.0, b, c)))
    each = wp.vector(wp.min(x, wp.vec3(b)), wp.clamp(x, 0.0, 1.0), wp.max(x, wp.vec3(c), 1.0))
    found = wp.vector(pairs, several, each)
    return wp.cw_mul(found, found + type(found)(a))


def extrema_in_jax(x):
    a, b, c = x
    pairs = jnp.maximum(a, b), jnp.minimum(a, 1), jnp.maximum(jnp.maximum(a, b), c)
    several = x.max(), x.min(), x.max(), jnp.append(x, 1).min()
    each = jnp.minimum(x, b), jnp.clip(x, 0, 1), jnp.stack([x, x * 0 + c, jnp.ones(3)]).max(axis=0)
    found = jnp.hstack([*pairs, jnp.clip(a, b, c), *several, *each])
    return found * (found + a)


def test_two_derivatives_match_jax_in_both_modes(tmp_path):
    u, v, w = np.split(np.random.default_rng(0).normal(size=(27, 23)).astype("f"), [3, 6], axis=1)

    def in_jax(x, u, v, w):
        def forward(x):
            return jax.jvp(extrema_in_jax, [x], [u])[1]

        def reverse(x):
            return jax.vjp(extrema_in_jax, x)[1](w)[0]

        return *jax.jvp(forward, [x], [v]), *jax.jvp(reverse, [x], [v])

    with settings(lanes=1):
        mapping = at(tmp_path, wp.float32, [(Case(extrema, None, vec(3)), POINTS)]).mapping
        forward, reverse = mapping.jvp(), mapping.vjp()
        found = [*forward(POINTS, u), *forward.jvp()(POINTS, u, v, 0)]
        found += [*reverse(POINTS, w), *reverse.jvp()(POINTS, w, v, 0)]
    for got, wanted in zip(found, jax.jit(jax.vmap(in_jax))(POINTS, u, v, w), strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-4)


@wp.func
def upwind_flux(x: float):
    return 3.0 * wp.max(x, 0.0) + 3.0 * wp.min(x, 0.0)


def test_an_upwind_flux_at_rest_has_its_slope():
    assert wp.grad(upwind_flux)(0.0) == 3


@wp.func
def greatest_root(x: wp.vec3):
    return wp.max(wp.sqrt(x[0]), x[1], x[2])


@pytest.mark.parametrize("loser", [0.0, -1.0], ids=["infinite slope", "NaN"])
def test_a_value_that_loses_has_no_share(loser):
    assert wp.grad(greatest_root)(wp.vec3(loser, 2, 2)) == wp.vec3(0, 0.5, 0.5)
