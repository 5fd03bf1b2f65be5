"""Recurrences along columns."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from treadle import fields
from treadle.fields import as_field, field_operator, scan_operator

I, K = fields.Dimension("I"), fields.Dimension("K", fields.DimensionKind.VERTICAL)  # noqa: E741


class Eliminated(NamedTuple):
    upper: float
    right: float


@scan_operator(axis=K, forward=True, init=Eliminated(0.0, 0.0))
def eliminate(above, lower, diagonal, upper, right):
    pivot = diagonal - lower * above.upper
    return Eliminated(upper / pivot, (right - lower * above.right) / pivot)


@scan_operator(axis=K, forward=False, init=0.0)
def substitute(below, row):
    return row.right - row.upper * below


@field_operator
def solve(lower, diagonal, upper, right):
    return substitute(eliminate(lower, diagonal, upper, right))


def system(dims, dtype, columns=11, levels=37):
    lower, diagonal, upper, right = np.random.default_rng(0).uniform(-1, 1, (4, columns, levels))
    arrays = [each.astype(dtype) for each in (lower, diagonal + 4, upper, right)]
    own = fields.domain({I: columns, K: (-2, levels - 2)})
    return arrays, [fields.broadcast(as_field(own, array), dims) for array in arrays]


def dense_solve(lower, diagonal, upper, right):
    def one(a, b, c, d):
        return jnp.linalg.solve(jnp.diag(a[1:], -1) + jnp.diag(b) + jnp.diag(c[:-1], 1), d)

    return jax.vmap(one)(lower, diagonal, upper, right)


@pytest.mark.parametrize("dims", [(I, K), (K, I)])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-6), (np.float64, 1e-14)])
def test_a_tridiagonal_solve(dims, dtype, tolerance):
    arrays, given = system(dims, dtype)
    solution = solve(*given)
    assert solution.domain == given[0].domain and solution.dtype == dtype
    with jax.enable_x64(True):
        expected = dense_solve(*[np.float64(array) for array in arrays])
    actual = fields.broadcast(solution, (I, K)).asnumpy()
    np.testing.assert_allclose(actual, expected, atol=tolerance, rtol=0)


def test_its_gradient_and_its_batch():
    arrays, given = system((I, K), np.float32)
    ours = jax.jit(jax.grad(lambda given: (solve(*given).ndarray ** 2).sum()))(given)
    theirs = jax.grad(lambda arrays: (dense_solve(*arrays) ** 2).sum())(arrays)
    np.testing.assert_allclose([each.ndarray for each in ours], theirs, atol=1e-6)
    by_column = fields.vmap(solve, over=I)(*given)
    assert (by_column.asnumpy() == solve(*given).asnumpy()).all()


X = as_field([I, K], np.random.default_rng(1).normal(size=(3, 9)).astype(np.float32))


def test_a_body_may_branch():
    @scan_operator(axis=K, init=(0.0, True, 0))
    def runs(state, x, limit):
        total, is_first, count = state
        if is_first:
            return x, False, 0
        if x > 0 and total < limit:
            return total + fields.sqrt(x), False, count + 1
        return max(total, x) * 0.5, False, count

    expected = np.zeros((2, 3, 9), np.float32)
    for i, column in enumerate(X.ndarray):
        total, count = column[0], 0
        for k, x in enumerate(column):
            if k and x > 0 and total < 1.5:
                total, count = total + np.sqrt(x), count + 1
            elif k:
                total = max(total, x) * np.float32(0.5)
            expected[:, i, k] = total, count
    totals, _, counts = runs(X, 1.5)
    assert (totals.ndarray == expected[0]).all() and (counts.ndarray == expected[1]).all()
    # The side that is not taken has no say in a derivative, although its root is NaN.
    assert np.isfinite(jax.grad(lambda x: runs(x, 1.5)[0].ndarray.sum())(X).ndarray).all()


def test_a_state_may_start_from_a_field_and_have_components():
    surface = as_field([I], np.float32([1, 2, 3]))
    vectors = as_field([I, K], np.random.default_rng(2).normal(size=(3, 9, 3)))
    total = scan_operator(lambda total, x, v: total + x * v, axis=K, init=surface)(X, vectors)
    expected = surface.ndarray[:, None, None] + np.cumsum(X.ndarray[..., None] * vectors.ndarray, 1)
    np.testing.assert_allclose(total.ndarray, expected, rtol=1e-12)


def test_a_scan_stops_where_its_result_is_no_longer_needed():
    upwards = scan_operator(lambda total, x: total + x, axis=K, forward=False)
    part = upwards(X, domain={I: (1, 2), K: (4, 6)})
    assert (part.ndarray == np.cumsum(X.ndarray[1:2, ::-1], 1)[:, ::-1][:, 4:6]).all()
    assert "range(4, -1, -1)" in upwards.explain() and "over (1,)" in upwards.explain()


def test_bad_scans_are_refused():
    def endless(state, x):
        while state < x:
            state = state + 1
        return state

    for body, argument, problem in (
        (lambda state, x: state + x, X[K(0)], "which no argument has"),
        (lambda state, x: (state, x), X, "returns 2 values"),
        (lambda state, x: fields.with_halo(state, 1)(K + 1) + x, X, "only in its own cell"),
        (endless, X, "over 64 paths"),
    ):
        with pytest.raises((TypeError, ValueError), match=problem):
            scan_operator(body, axis=K)(argument)
