"""Domains, arithmetic, indexing and selection, on NumPy and JAX arrays alike."""

import math
import pickle
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import treadle as wp
from treadle import fields
from treadle.fields import Dimension, DimensionKind, UnitRange, as_field, domain

X, Y, Z = Dimension("X"), Dimension("Y"), Dimension("Z", DimensionKind.VERTICAL)
DATA = np.arange(12, dtype=np.float32).reshape(3, 4)


@pytest.fixture(params=[np, jnp], ids=["numpy", "jax"])
def xp(request):
    return request.param


@pytest.fixture
def f(xp):
    return as_field([X, Y], xp.array(DATA), origin={X: 1})


def check(field, where, values, xp):
    assert field.domain == domain(where)
    assert isinstance(field.ndarray, np.ndarray if xp is np else jax.Array)
    assert field.ndarray.shape == np.shape(values)
    np.testing.assert_allclose(field.asnumpy(), values, rtol=1e-5)


def test_domains():
    box = domain({X: 3, Y: (-1, 4)})
    assert (box.dims, box.shape, box[Y].unit_range) == ((X, Y), (3, 5), UnitRange(-1, 4))
    assert str(box & (X >= 1) & (Y < 2)) == "Domain(X=[1, 3), Y=[-1, 2))"
    assert (X == 2) == domain({X: (2, 3)})
    assert (box & (X > 7)).is_empty()
    assert ((Z < 1) & (X < 1)).dims == ((X < 1) & (Z < 1)).dims == (X, Z)
    assert len({box, domain({Dimension("X"): range(3), Y: (-1, 4)})}) == 1


def test_arithmetic_aligns_by_name_and_coordinate(f, xp):
    turned = as_field({Y: (1, 5), X: (0, 3)}, xp.array(DATA.T))
    check(f + turned, {X: 2, Y: (1, 4)}, DATA[1:, 1:] + DATA[:2, :3], xp)
    column = as_field([Z], xp.array([1.0, 2.0]))
    check(column * f, {X: (-1, 2), Y: 4, Z: 2}, DATA[..., None] * [1, 2], xp)
    check(f(X + 1) - f(X - 1, Y + 1), {X: 1, Y: 3}, DATA[2:, :3] - DATA[:1, 1:], xp)
    check(~(f > 3) | (f == 7), f.domain, (DATA <= 3) | (DATA == 7), xp)


def test_single_values_go_on_either_side(f, xp):
    for two in 2, 2.0, np.float32(2), wp.float32(2), xp.asarray(2, np.float32):
        check(two - f / two, f.domain, 2 - DATA / 2, xp)
        assert (two * f).dtype == np.float32
    assert isinstance((jnp.float32(2) * f).ndarray, jax.Array)


def test_augmented_assignment_makes_a_new_field(f, xp):
    g = f
    g += f(Y + 1)
    check(g, {X: (-1, 2), Y: 3}, DATA[:, :3] + DATA[:, 1:], xp)
    check(f, f.domain, DATA, xp)


def test_maths(f, xp):
    check(np.sin(f), f.domain, np.sin(DATA), xp)
    check(fields.maximum(fields.sqrt(f), 2), f.domain, np.maximum(DATA**0.5, 2), xp)
    check(fields.gamma(f / 4 + 1), f.domain, np.vectorize(math.gamma)(DATA / 4 + 1), xp)
    assert fields.astype(f, wp.int32).dtype == np.int32
    assert fields.neg(2.0) == -2.0


def test_indexing(f, xp):
    check(f[0], {Y: 4}, DATA[0], xp)
    check(f[X(0)], {Y: 4}, DATA[1], xp)
    check(f[X(-1)], {Y: 4}, DATA[0], xp)
    check(f[..., -1], {X: (-1, 2)}, DATA[:, -1], xp)
    check(f[1:, :-1], {X: 2, Y: 3}, DATA[1:, :-1], xp)
    check(f[Y(2), X(-1) : X(1)], {X: (-1, 1)}, DATA[:2, 2], xp)
    check(f[{Y: (1, 3)}][X < 1], {X: (-1, 1), Y: (1, 3)}, DATA[:2, 1:3], xp)
    assert f[Y(3), X(1)].as_scalar() == float(f[2, 3]) == 11


def test_updates(f, xp):
    expected = DATA.copy()
    expected[0] = DATA[1]
    expected[1:] += DATA[:2]
    check(f.at[X(-1)].set(f[X(0)]).at[X >= 0].add(f(X - 1)), f.domain, expected, xp)
    check(f, f.domain, DATA, xp)
    if xp is np:
        f[X(0)] = -1
        assert (f.ndarray[1] == -1).all()
    else:
        with pytest.raises(TypeError, match=r"at\[key\]"):
            f[X(0)] = -1


def test_where_and_broadcast(f, xp):
    chosen = np.where(DATA[1:] > 5, DATA[:2], 0)
    check(fields.where(f > 5, f(X - 1), 0), {X: 2, Y: 4}, chosen, xp)
    check(fields.broadcast(f, (Y, X)), {Y: 4, X: (-1, 2)}, DATA.T, xp)
    deep = fields.broadcast(f, (X, Y, Z))
    check(deep[{Z: 2}], {X: (-1, 2), Y: 4, Z: 2}, np.stack([DATA] * 2, -1), xp)
    check(deep(Z + 1)[Z(40)], f.domain, DATA, xp)


def test_concat_where(f, xp):
    joined = fields.concat_where(X < 1, f, -f(X - 2))
    check(joined, {X: (-1, 4), Y: 4}, np.concatenate([DATA[:2], -DATA]), xp)
    padded = fields.concat_where(X == -2, 9.0, f)
    check(padded, {X: (-2, 2), Y: 4}, np.concatenate([np.full((1, 4), 9), DATA]), xp)
    assert padded.dtype == np.float32
    expected = np.zeros_like(DATA)
    expected[1, 2:] = DATA[1, 2:]
    check(fields.concat_where((X == 0) & (Y > 1), f, 0), f.domain, expected, xp)


def test_components_meet_scalars_by_element(xp):
    square = DATA[:, :3]
    vectors, scale = as_field([X], xp.array(square)), as_field([X], xp.array([1.0, 2.0, 3.0]))
    check(scale * vectors, {X: 3}, square * [[1], [2], [3]], xp)
    check(scale * wp.vec3(1, 0, 2), {X: 3}, np.outer([1, 2, 3], [1, 0, 2]), xp)
    check(vectors.component(1), {X: 3}, square[:, 1], xp)
    check(fields.ones({X: 2}, wp.mat22, allocator=xp), {X: 2}, np.ones((2, 2, 2)), xp)
    check(fields.full({X: 2}, wp.vec2(1, 2), allocator=xp), {X: 2}, [[1, 2], [1, 2]], xp)


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda f: f + f(X + 3), ValueError, "disjoint along X"),
        (lambda f: as_field({X: 4}, f.ndarray), ValueError, r"\(3, 4\) does not fit.*\(4,\)"),
        (lambda f: as_field([X, X], f.ndarray), ValueError, "Two axes are named X"),
        (lambda f: f + fields.ones({Dimension("X", "local"): 1}), ValueError, "named X"),
        (lambda f: f[X(2)], IndexError, r"X\(2\) is not within X=\[-1, 2\)"),
        (lambda f: f[X(-2)], IndexError, "not within"),
        (lambda f: f[{X: 3}], IndexError, "not within"),
        (lambda f: f[3], IndexError, "relative index 3"),
        (lambda f: f[::2], IndexError, "no step"),
        (lambda f: f[X(0), 1], IndexError, "relative"),
        (lambda f: f[f > 1], TypeError, "where"),
        (lambda f: f(Z + 1), ValueError, "has no Dimension"),
        (lambda f: f.at[...].set(f(X + 1)), IndexError, "not within"),
        (lambda f: DATA + f, TypeError, "no labels"),
        (lambda f: jnp.array(DATA) + f, TypeError, "no labels"),
        (lambda f: np.sum(f), TypeError, "drop the labels"),
        (lambda f: np.asarray(f), TypeError, "drop the labels"),
        (lambda f: jnp.asarray(f), TypeError, "drop the labels"),
        (lambda f: jnp.sum(f), TypeError, "Field"),
        (lambda f: list(f), TypeError, "drop the labels"),
        (lambda f: bool(f), ValueError, "not one value"),
        (lambda f: 0 <= X < 3, TypeError, "no truth value"),
        (lambda f: f * wp.vec2() + f * wp.vec3(), ValueError, "do not go with"),
        (lambda f: fields.concat_where(X < 3, f, f(X - 4)), ValueError, "gap along X"),
        (lambda f: fields.concat_where(X < -1, 0.0, f), ValueError, "how far"),
    ],
)
def test_mistakes_are_refused(f, mistake, error, message):
    with pytest.raises(error, match=message):
        mistake(f)


def test_repr_and_pickle():
    field = pickle.loads(pickle.dumps(as_field({X: (-1, 1)}, np.array([1.0, 2.0]))))
    assert repr(field) == "Field(Domain(X=[-1, 1)), NumPy float64)\n[1. 2.]"


def test_xarray_round_trip():
    xarray = pytest.importorskip("xarray")
    field = as_field({Z: (-1, 2)}, DATA)
    converted = fields.to_xarray(field)
    np.testing.assert_array_equal(converted.sel(Z=-1), DATA[0])
    check(fields.from_xarray(converted.T), field.domain, DATA, np)
    check(fields.from_xarray(xarray.DataArray([1, 2], dims="Z"), Z), {Z: 2}, [1, 2], np)
    with pytest.raises(ValueError, match="steps of 1"):
        fields.from_xarray(converted[::2])


def test_a_missing_xarray_is_named_with_the_remedy(monkeypatch):
    monkeypatch.setitem(sys.modules, "xarray", None)
    with pytest.raises(ImportError, match="pip install xarray$"):
        fields.to_xarray(as_field({Z: (-1, 2)}, DATA))
