"""Tables, and missing neighbours, which affect neither values nor gradients."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from treadle import fields
from treadle.fields import Dimension, DimensionKind, as_connectivity, as_field, neighbor_sum

pytestmark = pytest.mark.filterwarnings("error")

Vertex, Edge, Cell, K = map(Dimension, ["Vertex", "Edge", "Cell", "K"])
E2V, C2E = (Dimension(name, DimensionKind.LOCAL) for name in ("E2V", "C2E"))


@pytest.fixture(params=[np, jnp], ids=["numpy", "jax"])
def xp(request):
    return request.param


def edges(entries=((0, 1), (1, -1)), xp=np, skip_value=-1):
    return as_connectivity([Edge, E2V], Vertex, xp.array(entries), skip_value=skip_value)


def vertices(values=(4.0, 9.0, 0.0), xp=np):
    return as_field([Vertex], xp.array(values))


def same(field, values):
    np.testing.assert_allclose(field.asnumpy(), values, rtol=1e-6)


def roots(v, table):
    return neighbor_sum(fields.sqrt(v(table)), axis=E2V)


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["eager", "jit"])
def test_sum_of_roots_skips_a_missing_neighbour(wrap, xp):
    v, table = vertices(xp=xp), edges(xp=xp)
    same(wrap(roots)(v, table), [5, 3])
    same(wrap(lambda v: roots(v, table))(v), [5, 3])
    gradient = jax.grad(lambda v, table: roots(v, table).ndarray.sum())
    same(wrap(gradient)(v, table), [1 / 4, 1 / 3, 0])
    same(wrap(lambda v: gradient(v, table))(v), [1 / 4, 1 / 3, 0])


@pytest.mark.parametrize(
    "function",
    [
        lambda x: 1 / x,
        lambda x: x**-0.5,
        lambda x: fields.log(x) + 5,
        lambda x: fields.arctanh(x) * fields.arccosh(x + 1) * fields.arcsin(x),
        lambda x: fields.where(x > 0.3, x, 7.0),
        lambda x: fields.sqrt(x - x * x) / x,
    ],
)
def test_nothing_passes_through_a_missing_neighbour(function):
    values = np.array([np.nan, 0.25, 0.5, np.nan], np.float32)
    table, used = edges([[1, 2], [2, -1]]), np.array([1, 2, 2])

    def total(v):
        return neighbor_sum(function(as_field([Vertex], v)(table)), E2V).ndarray.sum()

    def expected(v):
        return function(v[used]).sum()

    for transform in lambda f: f, jax.grad, jax.jacfwd:
        np.testing.assert_allclose(transform(total)(values), transform(expected)(values), 1e-5)


def test_a_weight_at_a_missing_neighbour_is_ignored():
    def total(weights, scale):
        return neighbor_sum(vertices()(edges()) / weights * scale, E2V).ndarray.sum()

    weights = as_field([Edge, E2V], np.array([[1.0, 3.0], [3.0, 0.0]]))
    assert total(weights, 1.0) == 10
    by_weight, by_scale = jax.grad(total, (0, 1))(weights, 1.0)
    same(by_weight, [[-4, -1], [-1, 0]])
    assert by_scale == 10


def test_masks_follow_every_operation(xp):
    near = vertices(xp=xp)(edges())
    same(near + 1, [[5, 10], [10, 0]])
    assert repr(near).endswith("[9.0 --]]")
    same(neighbor_sum(near(Edge + 1)[Edge(0)] + 1, E2V), 10)
    same(neighbor_sum(fields.broadcast(near, (E2V, Edge)) + 1, E2V), [15, 10])
    same(neighbor_sum(near.at[...].set(2.0), E2V), [4, 2])
    same(neighbor_sum(fields.ones(near.domain).at[...].add(near), E2V), [15, 10])
    same(neighbor_sum(fields.concat_where(Edge < 1, near, 2.0), E2V), [13, 2])
    same(fields.max_over(-near, axis=E2V), [-4, -9])
    same(fields.min_over(fields.astype(near, np.int32), axis=E2V), [4, 9])
    same(near[E2V(1)].filled(-1.0), [9, -1])
    with pytest.raises(ValueError, match="missing"):
        near[1, 1].as_scalar()


def test_nested_tables_keep_their_masks_apart(xp):
    cells = as_connectivity([Cell, C2E], Edge, xp.array([[0, 1], [2, -1]]), skip_value=-1)
    table = edges([[0, 1], [1, -1], [-1, -1]], xp)
    near = vertices(xp=xp)(table)(cells)
    assert len(jax.tree.leaves(near)) == 2
    result = neighbor_sum(neighbor_sum(near, E2V) + 100, C2E)
    same(result, [222, 100])
    assert len(jax.tree.leaves(result)) == 1
    same(neighbor_sum(neighbor_sum(vertices()(table(cells)), E2V), C2E), [22, 0])


def test_entries_are_absolute_and_other_axes_stay(xp):
    data = np.arange(12.0).reshape(2, 3, 2)
    field = as_field({K: 2, Vertex: (-1, 2)}, xp.array(data))
    near = field(edges([[-1, 1]], xp, skip_value=None))
    assert near.domain.dims == (K, Edge, E2V)
    same(near, data[:, [[0, 2]]])
    by_level = as_connectivity([Edge, K], Vertex, xp.array([[1, -1]]))
    same(field(by_level), [[data[0, 2]], [data[1, 0]]])


def test_an_entry_outside_the_codomain_is_never_wrapped_or_clamped(xp):
    for entry in -1, 3:
        table = edges([[0, entry]], xp, skip_value=None)
        with pytest.raises(IndexError, match=rf"{entry} at \[Edge\(0\), E2V\(1\)\].*\[0, 3\)"):
            vertices()(table)
        same(jax.jit(lambda v, table: v(table))(vertices(), table), [[4, np.nan]])


def test_a_new_table_does_not_retrace():
    seen = []

    @jax.jit
    def step(v, table):
        seen.append((type(table), table.codomain, table.skip_value))
        return roots(v, table)

    same(step(vertices(), edges()), [5, 3])
    same(step(vertices(), edges([[0, 0], [1, 1]])), [4, 6])
    assert seen == [(fields.Connectivity, Vertex, -1)]


def test_a_mask_survives_transformations_but_not_arithmetic():
    near = jax.jit(lambda v: v(edges()))(vertices())
    same(fields.vmap(lambda row: neighbor_sum(row + 1, E2V), over=Edge)(near), [15, 10])
    same(neighbor_sum(fields.vmap(lambda column: column + 1, over=E2V)(near), E2V), [15, 10])
    with pytest.raises(TypeError, match="mask"):
        neighbor_sum(jax.tree.map(lambda leaf: leaf + 1, near), E2V)
