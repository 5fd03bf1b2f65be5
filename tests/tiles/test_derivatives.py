"""Derivatives of factors, solves, reductions, scans and sorts, against JAX's own."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.linalg import cho_solve, solve_triangular

import treadle as wp
from treadle._analysis.local_arrays import has_growing_arrays
from treadle._pipeline.derivatives import Setting, forward, reverse
from treadle._pipeline.stages import optimised

N, BLOCKS = 6, 3


def normal(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def matrices(seed=0):
    """Either triangle is that of a positive definite matrix, but they differ."""
    return 0.4 * normal(seed, BLOCKS, N, N) + 4 * np.eye(N, dtype=np.float32)


def tied(seed=0):
    return np.random.default_rng(seed).integers(3, size=(BLOCKS, N, N)).astype(np.float32)


@functools.cache
def kernel_of(operation, needs_threads=False):
    @wp.kernel
    def apply(a: wp.array3d[float], b: wp.array3d[float], out: wp.array3d[float]):
        i, lane = wp.tid()
        result = operation(wp.tile_load(a[i], (N, N)), wp.tile_load(b[i], (N, N)))
        if wp.static(needs_threads):
            result *= wp.tile(float(lane))[1]
        wp.tile_store(out[i], result)

    return apply


def in_jax(operation, block_dim=1):
    dims = {"launch_dims": (BLOCKS, block_dim), "output_dims": (BLOCKS, N, N)}
    call = wp.jax_kernel(kernel_of(operation, block_dim > 1), block_dim=block_dim, **dims)
    return lambda a, b: call(a, b)[0]


def assert_close(actual, expected, tolerance=2e-4):
    for x, y in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(x, y, rtol=tolerance, atol=tolerance)


def reference(f):
    return jax.jit(f, compiler_options={"xla_backend_optimization_level": 0})


def gradient(f):
    return jax.grad(lambda a, b: (f(a, b) * normal(1, BLOCKS, N, N)).sum(), (0, 1))


def tangent(f):
    return lambda a, b: jax.jvp(f, (a, b), (normal(2, *a.shape), normal(3, *b.shape)))


def factor(a):
    return jnp.linalg.cholesky(jnp.tril(a) + jnp.tril(a, -1).T)


@wp.func
def factors(a, b):
    wp.tile_cholesky_inplace(b, fill_mode="upper", zero_opposite=False)
    return wp.tile_cholesky(a) + b


def their_factors(a, b):
    return factor(a) + factor(b.T).T + jnp.tril(b, -1)


@wp.func
def solves(a, b):
    wp.tile_lower_solve_inplace(a, b[:, 1])
    wp.tile_upper_solve_inplace(a, wp.tile_transpose(b[2:4, :]))
    return wp.tile_upper_solve(b, wp.tile_lower_solve(a, b))


def their_solves(a, b):
    b = b.at[:, 1].set(solve_triangular(a, b[:, 1], lower=True))
    b = b.at[2:4].set(solve_triangular(a, b[2:4].T).T)
    return solve_triangular(b, solve_triangular(a, b, lower=True))


@wp.func
def newton(a, b):
    wp.tile_cholesky_inplace(a, fill_mode="upper")
    wp.tile_cholesky_solve_inplace(a, b[0], fill_mode="upper")
    return wp.tile_cholesky_solve(wp.tile_transpose(a), b)


def their_newton(a, b):
    lower = factor(a.T), True
    return cho_solve(lower, b.at[0].set(cho_solve(lower, b[0])))


@wp.func
def whitened(a, b):
    return wp.tile_lower_solve(wp.tile_cholesky(a), b)


def their_whitened(a, b):
    return solve_triangular(factor(a), b, lower=True)


@wp.func
def overwritten(a, b):
    """Each factor is lost before the reverse pass gets to it."""
    for _ in range(wp.tile_argmax(a)[0] * 0 + 2):
        wp.tile_cholesky_inplace(a)
        wp.tile_lower_solve_inplace(a, b)
    a *= b
    return a


def their_overwritten(a, b):
    for _ in range(2):
        a = factor(a)
        b = solve_triangular(a, b, lower=True)
    return a * b


@wp.func
def softened(x: float, y: float):
    return wp.sqrt(x * x + y * y)


@wp.func
def sums(a, b):
    scans = wp.tile_scan_inclusive(a) * wp.tile_scan_exclusive(b) * 0.01
    products = wp.tile_broadcast(wp.tile_reduce(wp.mul, b, axis=0), (N, N)) * 0.1
    return scans + products + a * wp.tile_reduce(softened, a)[0]


def their_sums(a, b):
    scans = a.cumsum() * (b.cumsum() - b.ravel()) * 0.01
    return scans.reshape(N, N) + b.prod(0) * 0.1 + a * jnp.linalg.norm(a)


@wp.func
def extrema(a, b):
    columns = wp.tile_broadcast(wp.tile_reduce(wp.min, a, axis=0), (N, N))
    whole = wp.tile_max(a)[0] * b + wp.tile_min(b[1:, ::2])[0] * a
    return whole + columns + wp.tile_scan_max_inclusive(a) + wp.tile_scan_min_inclusive(b)


def their_extrema(a, b):
    seen = np.tri(N * N, dtype=bool)
    scans = jnp.where(seen, a.ravel(), -9).max(1) + jnp.where(seen, b.ravel(), 9).min(1)
    return a.max() * b + b[1:, ::2].min() * a + a.min(0) + scans.reshape(N, N)


@wp.func
def ordered(a, b):
    wp.tile_sort(a, b)
    return a * b


def their_ordered(a, b):
    return (a * b).ravel()[a.ravel().argsort()].reshape(N, N)


CASES = {
    "factors": (factors, their_factors, matrices),
    "solves": (solves, their_solves, matrices),
    "whitened": (whitened, their_whitened, matrices),
    "overwritten": (overwritten, their_overwritten, matrices),
    "sums": (sums, their_sums, matrices),
    "extrema": (extrema, their_extrema, tied),
    "ordered": (ordered, their_ordered, tied),
}


@pytest.fixture
def one_lane(monkeypatch):
    """Quicker to compile."""
    monkeypatch.setattr(wp.config, "lanes", 1)


def compare(name, transform, block_dim=1):
    ours, theirs, make = CASES[name]
    actual = transform(in_jax(ours, block_dim))(make(4), make(5))
    assert_close(actual, reference(transform(jax.vmap(theirs)))(make(4), make(5)))


@pytest.mark.parametrize("name", ["solves", "overwritten", "sums", "ordered"])
def test_gradients_agree_with_jax(name):
    compare(name, gradient)


def test_tangents_agree_with_jax():
    compare("factors", tangent)


def test_ties_share_evenly_in_a_block_with_all_its_threads(one_lane):
    compare("extrema", gradient, block_dim=4)


@pytest.mark.parametrize("outer", [tangent, gradient])
def test_second_derivatives(outer, one_lane):
    compare("whitened", lambda f: outer(lambda a, b: gradient(f)(a, b)[0]))


def test_a_batch_of_gradients(one_lane):
    def batched(f):
        return lambda a, b: jax.vmap(gradient(f), (0, None))(jnp.stack([a, b]), b)

    compare("factors", batched)


@pytest.mark.parametrize("operation", [newton, extrema])
def test_a_gradient_keeps_no_log_that_would_stop_it_being_vectorised(operation):
    program = kernel_of(operation)._program()
    tangents = forward(program, frozenset([0, 1]), Setting((True, False)))
    back = reverse(tangents.program, frozenset([3, 4, 5]), frozenset([3, 4]), tangents.setting)
    assert not has_growing_arrays(optimised(back.program))


def test_the_triangle_that_is_not_read_gets_no_cotangent_and_may_hold_anything():
    a = np.where(np.tri(N, k=-1), np.nan, matrices()).astype(np.float32)
    found = gradient(in_jax(newton))(a, matrices(1))
    assert not np.tril(found[0], -1).any()
    assert_close(found, reference(gradient(jax.vmap(their_newton)))(matrices(), matrices(1)))


def test_a_tape_agrees_with_finite_differences():
    def run(a, b):
        out = wp.zeros((BLOCKS, N, N), requires_grad=True)
        wp.launch_tiled(kernel_of(newton, True), BLOCKS, [a, b], [out], block_dim=4)
        return out

    a, b = (wp.array(matrices(seed), requires_grad=True) for seed in (0, 1))
    weights, step = normal(2, BLOCKS, N, N), 0.01 * normal(3, BLOCKS, N, N)
    with wp.Tape() as tape:
        out = run(a, b)
    tape.backward(grads={out: weights})
    above, below = (run(wp.array(a.numpy() + x), wp.array(b.numpy() + x)) for x in (step, -step))
    difference = ((above.numpy() - below.numpy()) * weights).sum() / 2
    assert ((a.grad.numpy() + b.grad.numpy()) * step).sum() == pytest.approx(difference, rel=2e-3)


def test_each_component_of_a_vector_has_its_own_ties():
    @wp.kernel
    def greatest(x: wp.array[wp.vec2h], out: wp.array[wp.vec2h]):
        wp.tile_store(out, wp.tile_reduce(wp.max, wp.tile_load(x, 4)))

    call = wp.jax_kernel(greatest, launch_dims=1, output_dims=1)
    x = jnp.array([[1, 0], [1, 2], [1, np.nan], [1, 2]], jnp.float16)
    slopes = jax.grad(lambda x: call(x)[0].sum())(x)
    assert slopes.tolist() == [[0.25, 0], [0.25, 0.5], [0.25, 0], [0.25, 0.5]]


@wp.func
def product(t: wp.tile[float, 2]):
    return t[0] * t[1]


@wp.func_grad(product)
def _(t: wp.tile[float, 2], cotangent: float):
    wp.adjoint[t][0] += cotangent * t[1]


@pytest.mark.parametrize("overwrites", [False, True])
def test_a_func_grad_reads_its_tile_as_the_function_did_or_is_refused(overwrites):
    @wp.kernel
    def apply(x: wp.array[float], out: wp.array[float]):
        t = wp.tile_load(x, 2)
        out[0] = product(t)
        if wp.static(overwrites):
            t[1] = 5.0
            out[0] *= t[1]

    slopes = jax.grad(lambda x: wp.jax_kernel(apply, launch_dims=1, output_dims=1)(x)[0][0])
    if overwrites:
        with pytest.raises(wp.CompileError, match="reads a local array that changes later"):
            slopes(jnp.array([2.0, 3.0]))
    else:
        assert slopes(jnp.array([2.0, 3.0])).tolist() == [3, 0]
