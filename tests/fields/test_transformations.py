"""Fields under JAX's transformations, which never leave one mislabelled."""

import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from treadle import fields
from treadle.fields import Dimension, as_field, domain

X, Y, Batch = Dimension("X"), Dimension("Y"), Dimension("Batch")
DATA = np.arange(12, dtype=np.float32).reshape(3, 4) ** 2


@pytest.fixture
def line():
    return as_field({X: (-1, 3)}, jnp.array(DATA[0]))


@pytest.fixture
def plane():
    return as_field({Y: (5, 8), X: (-1, 3)}, jnp.array(DATA))


def slope(f):
    return f(X + 1) - f


def check(field, where, values):
    assert field.domain == domain(where)
    np.testing.assert_array_equal(field.asnumpy(), values)


def run(script, **environment):
    subprocess.run([sys.executable, "-c", script], check=True, env=os.environ | environment)


def test_the_array_is_the_leaf_and_the_domain_is_static(line):
    (leaf,), tree = jax.tree.flatten(line)
    assert leaf is line.ndarray
    assert tree == jax.tree.structure(line * 2) != jax.tree.structure(line(X + 1))
    for anything in None, object(), jax.ShapeDtypeStruct((7,), np.float32):
        field = tree.unflatten([anything])
        assert field.ndarray is anything
        assert "does not fit" in repr(field)


def test_jit_grad_jvp_and_eval_shape(line):
    check(jax.jit(slope)(line), {X: (-1, 2)}, [1, 3, 5])
    check(jax.grad(lambda f: slope(f).ndarray.sum())(line), line.domain, [-1, 0, 0, 1])
    check(jax.jvp(slope, (line,), (line * 2,))[1], {X: (-1, 2)}, [2, 6, 10])
    abstract = jax.eval_shape(slope, as_field([X], jax.ShapeDtypeStruct((9,), np.float32)))
    assert (abstract.domain, abstract.ndarray.shape) == (domain({X: 8}), (8,))


def test_expressions_trace_to_what_one_would_slice_by_hand(plane):
    def labelled(f):
        return 2.0 * f(X + 1) - f(X - 1) ** 2

    def by_hand(a):
        return 2.0 * a[:, 2:] - a[:, :-2] ** 2

    def operations(function, argument):
        return sorted(str(e.primitive) for e in jax.make_jaxpr(function)(argument).eqns)

    assert operations(labelled, plane) == operations(by_hand, plane.ndarray)


def test_vmap_leaves_a_field_that_can_only_go_back_or_be_labelled(line):
    batch = jax.vmap(lambda scale: line * scale)(jnp.array([1.0, 2.0]))
    for use in slope, fields.sin, lambda f: f[0], lambda f: f.asnumpy(), lambda f: f.at[0].set(1):
        with pytest.raises(ValueError, match=r"shape \(2, 4\).*shape \(4,\).*label_axes"):
            use(batch)
    slopes = jax.vmap(slope)(batch)
    check(slopes.label_axes(Batch), {Batch: 2, X: (-1, 2)}, [[1, 3, 5], [2, 6, 10]])


def test_vmap_over_a_labelled_axis_points_to_the_remedy(plane):
    with pytest.raises(ValueError, match=r"shape \(3,\).*shape \(3, 4\).*fields.vmap"):
        jax.vmap(slope, in_axes=1)(plane)


def test_scan(line):
    last, history = jax.lax.scan(lambda f, _: (f * 2, f), line, length=4)
    check(last, line.domain, DATA[0] * 16)
    with pytest.raises(ValueError, match="axis=0"):
        history.label_axes(Batch)
    labelled = history.label_axes({Batch: (1, 5)}, axis=0)
    check(labelled[Batch(2)], line.domain, DATA[0] * 2)
    total, _ = jax.lax.scan(lambda total, f: (total + f, None), line * 0, history)
    check(total, line.domain, DATA[0] * 15)


@pytest.mark.parametrize("jacobian", [jax.jacfwd, jax.jacrev])
def test_jacobians(line, jacobian):
    result = jacobian(slope)(line)
    with pytest.raises(ValueError, match=r"shape \(3, 4\).*shape \(3,\)"):
        result + 1
    check(result.label_axes(Y), {X: (-1, 2), Y: (-1, 3)}, np.eye(3, 4, 1) - np.eye(3, 4))
    of_vectors = jacobian(lambda s: as_field([X], DATA) * s[1])(jnp.ones(2)).label_axes(Y)
    check(of_vectors[Y(1)], {X: 3}, DATA)


def test_named_vmap(plane, line):
    check(fields.vmap(slope, over=Y)(plane), {Y: (5, 8), X: (-1, 2)}, np.diff(DATA))
    mapped = fields.vmap(lambda f, g, *, by: (f * by + g, f.ndarray.sum()), over=X)
    scaled, sums = mapped(plane, line(X + 1), by=2)
    check(scaled, {Y: (5, 8), X: (-1, 2)}, DATA[:, :3] * 2 + DATA[0, 1:])
    check(sums, {X: (-1, 2)}, DATA.sum(0)[:3])
    with pytest.raises(ValueError, match="nothing to map"):
        fields.vmap(slope, over=Y)(line)


SHARDED = """
import jax, numpy as np, pytest
from jax.sharding import Mesh, PartitionSpec as P
from treadle.fields import Dimension, as_field

X, Y = Dimension("X"), Dimension("Y")
data = np.arange(12, dtype=np.float32).reshape(4, 3) ** 2
field = as_field([X, Y], data)
def sharded(fn):
    return jax.shard_map(fn, mesh=Mesh(jax.devices(), "x"), in_specs=P("x"), out_specs=P("x"))

with pytest.raises(ValueError, match=r"shape \\(2, 3\\).*shape \\(4, 3\\).*shard_map"):
    sharded(lambda f: f + 1)(field)
def slope(f):
    local = as_field([X, Y], f.ndarray)
    return local(Y + 1) - local
joined = sharded(slope)(field)
with pytest.raises(ValueError, match="shard_map"):
    joined + 1
np.testing.assert_array_equal(joined.ndarray, np.diff(data))
"""


def test_shard_map():
    run(SHARDED, XLA_FLAGS="--xla_force_host_platform_device_count=2", JAX_PLATFORMS="cpu")


IMPORTS = """
import sys
{first}
import treadle as wp
from treadle import fields
X = fields.Dimension("X")
table = fields.as_connectivity([X], X, [1, 0])
field = fields.as_field([X], [1.0, 2.0])(table)
@wp.struct
class Pair:
    a: float
    b: float
pair = Pair()
assert ("jax" in sys.modules) == {has_jax} and "xarray" not in sys.modules
import jax
assert jax.tree.leaves(field)[0] is field.ndarray and jax.tree.leaves(table)[0] is table.ndarray
assert len(jax.tree.leaves(pair)) == 2
"""


@pytest.mark.parametrize("first", ["import jax", ""])
def test_either_import_order(first):
    run(IMPORTS.format(first=first, has_jax=bool(first)))
