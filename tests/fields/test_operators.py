"""A field operator gives what its function does, with NumPy's bits where both round alike."""

import dataclasses
import random
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special

import treadle as wp
from support.shallow_water import I, J, state, step
from treadle import fields
from treadle.fields import as_field, concat_where, field_operator, where, with_halo

K = fields.Dimension("K", fields.DimensionKind.VERTICAL)
Vertex, Edge = fields.Dimension("Vertex"), fields.Dimension("Edge")
Around = fields.Dimension("Around", fields.DimensionKind.LOCAL)
Ends = fields.Dimension("Ends", fields.DimensionKind.LOCAL)


def field_on(ranges, *components, dtype=np.float32, seed=0):
    own = fields.domain(ranges)
    values = np.random.default_rng(seed).uniform(0.1, 0.9, own.shape + components)
    return as_field(own, (values * (20 if np.dtype(dtype).kind in "iu" else 1)).astype(dtype))


def on_jax(tree):
    return jax.tree.map(jnp.asarray, tree)


def assert_same(actual, expected, rtol=0):
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    for ours, theirs in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert isinstance(ours, jax.Array) == isinstance(theirs, jax.Array)
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        np.testing.assert_allclose(np.float64(ours), np.float64(theirs), rtol=rtol, atol=rtol)


def check(function, *arguments, rtol=0, kernels=None):
    operator = field_operator(function)
    assert_same(operator(*arguments), function(*arguments), rtol)
    if kernels is not None:
        assert f"as {kernels} kernel" in operator.explain()
    assert_same(jax.jit(operator)(*arguments), jax.jit(function)(*arguments), max(rtol, 1e-5))
    return operator


F, G = field_on({I: (-2, 9), J: (1, 13)}), field_on({J: (0, 12), I: 10}, seed=1)


def laplacian(f):
    return f(I + 1) + f(I - 1) + f(J + 1) + f(J - 1) - 4 * f


def test_a_shallow_water_step_is_one_kernel():
    check(step, *state(9, 40), 0.01, kernels=1)


def test_results_on_staggered_domains_share_a_kernel():
    check(lambda f, g: (laplacian(f) * g, {"x": f(I + 1) - f}, 3), F, G, kernels=1)


def test_regions_and_updates():
    def bounded(f, g):
        inner = laplacian(f)
        edged = concat_where(I == -1, 0.25, concat_where((I < 7) & (J >= 3), inner[I >= 0], g))
        return edged, f.at[inner.domain].set(inner).at[J(1)].add(g[J(0)][I(3)]), f[I(2), J(4)]

    with pytest.raises(ValueError):
        field_operator(lambda f: concat_where(I < 3, f[I < 1], f[I > 2]))(F)
    check(bounded, F, G)


def test_broadcasts_components_and_transposes():
    velocity, stress = field_on({I: 6, J: (1, 9)}, 3), field_on({I: 6}, 2, 2, seed=2)

    def mixed(velocity, stress, f):
        scaled = (velocity(I + 1) - velocity) * f * wp.vec3(1, 2, 3) + stress.component(0, 1)
        return scaled, fields.broadcast(stress * 2, (K, I)), fields.broadcast(f, (J, I)), stress

    check(mixed, velocity, stress, F)


@pytest.mark.parametrize("dtype", [np.float64, np.float16, np.int32, np.uint8])
def test_types_are_promoted_as_the_library_does(dtype):
    def mixed(a, f):
        is_small = (a < 0.5 * a(I + 1)) | ~(a >= 3) ^ (f > 0.5)
        chosen = where(is_small, a, 2) + fields.astype(f * 9, a.dtype)
        return chosen, a / 4, a * f, a // 3, a % 3, -a, a**2, is_small & fields.astype(a, bool)

    check(mixed, field_on({I: 7}, dtype=dtype), F, rtol=0 if dtype != np.float16 else 2e-3)


def test_every_function_of_fields_and_any_ufunc():
    names = "abs neg sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arctanh sqrt exp log"
    names += " cbrt floor ceil trunc isfinite isinf isnan gamma"

    def everything(f, g):
        unary = [getattr(fields, name)(f) for name in names.split()] + [fields.arccosh(1 / f)]
        binary = fields.power, fields.fmod, np.hypot, np.arctan2, np.logaddexp, np.copysign
        others = np.expm1, np.log1p, np.log2, np.log10, np.square, np.reciprocal, np.rint, np.sign
        return unary, [each(f - 0.05, g) for each in binary], [each(f) for each in others]

    check(everything, F, G, rtol=2e-6)
    foreign = field_operator(lambda f: scipy.special.erfc(f * 2)(I + 1)[I < 3] + 1)
    assert_same(foreign(F), foreign.definition(F))


def test_minimum_and_maximum_keep_nan():
    f = as_field([I], np.float32([np.nan, 1, 2, np.nan, *range(20)]))
    check(lambda f: (fields.minimum(f, f(I + 1)), fields.maximum(f, 1.5), fields.max_over(f, I)), f)


@pytest.mark.parametrize("mode", ["periodic", "edge", "mirror", "symmetric", "constant"])
def test_halos_are_numpy_s_padding(mode):
    names = {"periodic": "wrap", "mirror": "reflect"}
    for shape, widths in ((5, 7), [(2, 1), (0, 3)]), ((1, 3), [(2, 2), (7, 8)]):
        f = field_on({I: (2, 2 + shape[0]), J: shape[1]}, 2)
        by_name = dict(zip((I, J), widths, strict=True))
        wider = with_halo(f, by_name, mode)
        assert wider.domain[I].unit_range.start == 0 and wider.domain[J].unit_range.start <= 0
        assert (wider.ndarray == np.pad(f.ndarray, [*widths, (0, 0)], names.get(mode, mode))).all()
        check(lambda f, x=by_name: with_halo(with_halo(f * 2, x, mode)(J + 1), 1, mode), f)


def test_bad_halos_are_refused():
    assert with_halo(F, {I: 1}, "constant", 7.0)[I(9), J(1)].as_scalar() == 7
    for arguments in (1, "round"), ({I: -1},), ({K: 1},), (1, "edge", 2.0), ({I: (1, 2, 3)},):
        with pytest.raises(ValueError):
            with_halo(F, *arguments)


def mesh():
    random = np.random.default_rng(0)
    around = np.where(random.random((9, 4)) < 0.3, -1, random.integers(2, 14, (9, 4)))
    around[3] = -1
    return (
        fields.as_connectivity([Vertex, Around], Edge, around.astype(np.int32), skip_value=-1),
        fields.as_connectivity({Edge: (2, 14), Ends: 2}, Vertex, random.integers(0, 9, (12, 2))),
    )


def smoothed(values, v2e, e2v):
    flux = fields.sqrt(fields.neighbor_sum(values(e2v), axis=Ends))
    near = fields.log(flux(v2e)) * values
    reductions = fields.neighbor_sum, fields.max_over, fields.mean
    return near, *[reduce(near, axis=Around) for reduce in reductions]


def test_neighbours_may_be_missing():
    values = field_on({Vertex: 9, K: 5})
    operator = check(smoothed, values, *mesh(), rtol=1e-6)
    check(lambda values: smoothed(values, *mesh()), values, rtol=1e-6)

    def gradient(function):
        return jax.grad(lambda values: function(values, *mesh())[1].ndarray.sum())(values)

    assert_same(gradient(operator), gradient(smoothed), 1e-5)


def test_a_table_that_shares_a_dimension_or_points_outside():
    entries = np.random.default_rng(0).integers(-2, 9, (12, 3))
    table = fields.as_connectivity({J: (1, 13), Around: 3}, I, entries)
    gather = check(lambda f, table: fields.neighbor_sum(f(table), Around), F, table)
    entries[5, 1] = -3
    with pytest.raises(IndexError, match="entry is -1 cells from the start"):
        gather(F, table)


def test_sums_and_means_over_named_dimensions():
    f = field_on({I: 20, K: 3, J: (1, 31)})
    assert fields.sum(f, (J, I)).domain == fields.domain({K: 3})
    np.testing.assert_allclose(fields.mean(f, I).ndarray, f.ndarray.mean(0), rtol=1e-6)
    assert float(fields.sum(f)) == pytest.approx(f.ndarray.sum())

    def anomalies(f):
        counted = fields.sum(f > 0.5, (I, K))
        return f - fields.mean(f, J), fields.sum(f * f), counted, fields.min_over(f, (I, J))

    check(anomalies, f, rtol=1e-5)
    with pytest.raises(ValueError, match="has no"):
        fields.sum(f, Edge)


def test_a_long_sum_is_exact():
    f = as_field([I], np.float32([1e30, 1, -1e30, *[0.5] * 30]))
    assert float(field_operator(lambda f: fields.sum(f))(f)) == 16


def test_what_is_read_often_is_stored_and_only_where_it_is_needed():
    def costly(f):
        return laplacian(fields.exp(fields.sin(f)))[{I: (0, 7), J: (3, 11)}]

    assert "over (9, 10):" in check(costly, F, rtol=1e-5, kernels=2).explain()
    check(lambda f: laplacian(laplacian(f)), F, kernels=1)


def test_the_work_of_compiling_follows_the_length_of_a_chain():
    def chain(f):
        for _ in range(24):
            inner = laplacian(with_halo(f, 1)) * 0.125
            f = f.at[I > 0].add(inner)
        return f

    operator = field_operator(chain)
    assert_same(operator(F), chain(F))
    assert operator.explain().count(" = ") < 24 * 150


def test_out_and_domain():
    operator, part = field_operator(laplacian), fields.domain({I: (0, 3), J: (2, 7)})
    assert_same(operator(F, domain=part), laplacian(F)[part])
    out = fields.zeros({J: (0, 9), I: 5}, np.float32)
    assert operator(F, out=out, domain=part, offset_provider={}) is out
    assert_same(out, fields.zeros(out.domain, np.float32).at[part].set(laplacian(F)))
    own = F * 1
    operator(own, out=own[part])
    assert_same(own, F.at[part].set(laplacian(F)))
    with pytest.raises(IndexError, match="not within"):
        operator(F, out=out)
    with pytest.raises(TypeError, match="NumPy fields"):
        operator(on_jax(F), out=on_jax(out))


@dataclasses.dataclass
class Model:
    height: fields.Field
    rate: float


class Pair(NamedTuple):
    first: fields.Field
    second: fields.Field


def test_operators_nest_and_take_records():
    inner = field_operator(laplacian)

    @field_operator()
    def outer(model, *, shift):
        return Pair(inner(model.height) * model.rate, inner(inner(model.height))(I + shift))

    expected = Pair(laplacian(F) * 0.3, laplacian(laplacian(F))(I + 2))
    assert_same(outer(Model(F, 0.3), shift=2), expected)
    assert "has not been called" in inner.explain()


def test_a_call_sees_the_present_values_of_all_that_the_function_reads():
    traces, scale, weights, options = [], 2.0, G * 1, {"gain": 1.0}

    def helper(f):
        return f * scale

    counted = field_operator(lambda f, dt: fields.sin(helper(f)) * dt)
    captured = field_operator(lambda f: f * (weights + 1) * options["gain"])
    for scale in 0.3, 0.3, 0.7:  # noqa: B007
        assert_same(counted(F, 0.1), counted.definition(F, 0.1), 1e-6)
        traces.append(counted._last)
        weights.ndarray[...] += 1
        options["gain"] += 1
        assert_same(captured(F), captured.definition(F))
    assert traces[0] is traces[1] is not traces[2]
    assert traces[0][0].launch.kernel is traces[2][0].launch.kernel


def test_numpy_s_fields_may_meet_jax_s():
    doubles, weights = field_on({I: 5}, dtype=np.float64), on_jax(G)
    for function in lambda f: f * 2 + weights, lambda f: f * jnp.float32(3):
        assert_same(field_operator(function)(doubles), function(doubles), 1e-6)


def test_jax_s_transformations():
    start = on_jax(state(6, 7))

    def transformed(function):
        def loss(start, dt):
            body = jax.checkpoint(lambda state, _: (function(*state, dt), None))
            return (jax.lax.scan(body, start, length=3)[0][0].ndarray ** 2).sum()

        rates = jnp.float32([0.01, 0.02])
        return (
            jax.vmap(jax.grad(loss, (0, 1)), (None, 0))(start, rates),
            jax.hessian(loss, 1)(start, 0.01),
            jax.jvp(lambda x: function(*x, 0.1), (start,), (start,)),
        )

    assert_same(transformed(field_operator(step)), transformed(step), 2e-4)


def test_more_dimensions_than_a_launch_has_and_none_at_all():
    Member, Time = fields.Dimension("Member"), fields.Dimension("Time")
    f = field_on({Member: 2, Time: 5, I: 5, J: 5, K: 5})
    with pytest.raises(ValueError, match="at most 4 dimensions"):
        field_operator(laplacian)(f)
    assert_same(fields.vmap(field_operator(laplacian), Member)(f), on_jax(laplacian(f)))
    check(lambda f, point: (f[I(0) : I(0)] * 2, point * 2, f * point), F, F[I(0), J(3)])


def test_what_needs_values_is_refused():
    for function, problem in (
        (lambda f: f if f[I(0), J(1)] > 0 else -f, "`if` cannot test it"),
        (lambda f: f.asnumpy(), "no values yet"),
        (lambda f: f.ndarray, "must return fields"),
        (lambda f: f * 1j, "not complex"),
    ):
        with pytest.raises(TypeError, match=problem):
            field_operator(function)(F)


@pytest.mark.parametrize("seed", range(12))
def test_random_expressions(seed):
    def expression(f, g):
        draw, made = random.Random(seed), [with_halo(f, 9), with_halo(g, 9, "mirror")]
        for _ in range(14):
            a, b = draw.choice(made[-3:]), draw.choice(made)
            dim = draw.choice([I, J])
            common = (a + b).domain
            middle = common[dim].unit_range.start + draw.randrange(1, 4)
            options = [
                lambda a=a, b=b, dim=dim: a(dim + draw.choice([-1, 1])) * 0.5 + b / (1 + b * b),
                lambda a=a, b=b: where(a > b, a - b, fields.sqrt(abs(a)) / 3),
                lambda a=a, b=b, x=dim < middle, c=common: concat_where(x, a[c], b[c]),
                lambda a=a, b=b, c=common: a.at[b[c][1:-1, 2:].domain].set(b),
                lambda a=a, dim=dim: with_halo(a, {dim: 2}, draw.choice(["periodic", "edge"])),
            ]
            made.append(draw.choice(options)())
        return made[-1], made[-2][1:, :-1], made[-5]

    assert_same(field_operator(expression)(F, G), expression(F, G))
