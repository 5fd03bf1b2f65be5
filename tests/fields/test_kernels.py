"""Kernels index fields by absolute coordinates, from Python and from JAX."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import treadle as wp
from support.jax_kernels import Floats, Floats2d, Ints, assert_same, fails_while_running, numbers
from support.oracle import LANES, settings
from treadle import fields
from treadle.fields import Dimension, as_field, domain

I, J = Dimension("I"), Dimension("J")  # noqa: E741
INNER, HALOED = domain({I: (0, 5), J: (2, 21)}), domain({I: (-1, 6), J: (1, 22)})


@wp.func
def laplacian(f: Floats2d, i: int, j: int):
    return f[i - 1, j] + f[i + 1, j] + f[i][j - 1] + f[:, j + 1][i] - 4.0 * f[i, j]


@wp.kernel
def smooth(f: Floats2d, out: Floats2d):
    i, j = wp.tid()
    out[i, j] = laplacian(f, i, j) * f[i, j] + float(100 * i + j)


def by_hand(a):
    middle = a[1:-1, 1:-1]
    sums = a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] - 4 * middle
    return sums * middle + np.float32(100 * np.arange(5)[:, None] + np.arange(2, 21))


DATA = numbers(7, 21)


def blank(where):
    return as_field(where, np.zeros(where.shape, np.float32))


@pytest.mark.parametrize("lanes", LANES)
def test_a_launch_over_a_domain_writes_just_that_part_of_a_field(lanes):
    out = blank(HALOED)
    with settings(lanes=lanes):
        wp.launch(smooth, INNER, [as_field(HALOED, DATA)], [out])
    assert_same(out.ndarray, np.pad(by_hand(DATA), 1))


def test_recorded_launches_and_graphs_take_fields():
    f, out = as_field(HALOED, DATA), blank(INNER)
    recorded = wp.launch(smooth, INNER, [f, blank(HALOED)], record_cmd=True)
    recorded.set_param_by_name("out", out)
    recorded.launch()
    assert_same(out.ndarray, by_hand(DATA))
    with wp.ScopedCapture() as capture:
        wp.launch(smooth, INNER, [f, later := blank(INNER)])
    assert not later.ndarray.any()
    wp.capture_launch(capture.graph)
    assert_same(later.ndarray, by_hand(DATA))


def test_outputs_are_fields_under_every_transformation():
    def ours(a):
        (out,) = wp.jax_kernel(smooth, launch_dims=INNER)(as_field(HALOED, a))
        assert out.domain == INNER
        return out.ndarray

    for transformed, argument in [
        (jax.jit, DATA),
        (jax.vmap, numbers(3, 7, 21)),
        (lambda f: jax.grad(lambda a: f(a).sum()), DATA),
        (lambda f: lambda a: jax.jvp(f, (a,), (a,))[1], DATA),
        (lambda f: jax.vmap(jax.grad(lambda a: f(a).sum())), numbers(3, 7, 21)),
    ]:
        assert_same(transformed(ours)(argument), transformed(by_hand)(jnp.asarray(argument)))


def test_an_in_out_field_keeps_its_halo_and_has_a_gradient():
    call = wp.jax_kernel(smooth, in_out_argnames=["out"], launch_dims=INNER)
    f = as_field(HALOED, jnp.asarray(DATA))
    (out,) = jax.jit(call)(f, f)
    assert out.domain == HALOED
    assert_same(out.ndarray, f.ndarray.at[1:-1, 1:-1].set(by_hand(DATA)))
    slope = jax.grad(lambda f: call(f, f)[0].ndarray.sum())(f)
    assert slope.domain == HALOED
    expected = jax.grad(lambda a: a.at[1:-1, 1:-1].set(by_hand(a)).sum())(f.ndarray)
    assert_same(slope.ndarray, expected)


def test_default_domains_follow_default_shapes():
    @wp.kernel
    def split(v: wp.array2d[wp.vec3], w: Floats, same: wp.array2d[wp.vec3], row: Floats, n: Ints):
        i, j = wp.tid()
        same[i, j] = v[i, j] * w[j]
        row[j] += v[i, j].z
        n[0] += 1

    v, along = numbers(5, 19, 3), domain({J: (2, 21)})
    same, row, n = wp.jax_kernel(split, 3, output_dims={"n": 1})(
        as_field(INNER, v), as_field(along, DATA[0, :19])
    )
    assert (same.domain, row.domain, n.tolist()) == (INNER, along, [95])
    assert_same(same.ndarray, v * DATA[0, :19, None])
    assert_same(row.ndarray, v[..., 2].sum(0))


def test_an_output_may_have_a_domain_of_its_own():
    (out,) = wp.jax_kernel(smooth)(as_field(HALOED, DATA), launch_dims=INNER, output_dims=HALOED)
    assert out.domain == HALOED
    assert_same(out.ndarray, np.pad(by_hand(DATA), 1))


def test_generic_kernels_and_loops_over_elements():
    @wp.kernel
    def total(x: wp.array[Any], out: wp.array[Any]):
        for each in x:
            out[wp.tid()] += each

    x = as_field(domain({I: (-7, -4)}), np.int32([1, 2, 4]))
    out = as_field(domain({J: (3, 5)}), np.int32([0, 0]))
    wp.launch(total, out.domain, [x, out])
    assert out.ndarray.tolist() == [7, 7]
    assert wp.jax_kernel(total)(x)[0].ndarray.tolist() == [7, 7, 7]


def test_a_table_s_entries_are_coordinates():
    @wp.kernel
    def gather(table: wp.array2d[int], values: Floats, out: Floats):
        out[wp.tid()] = values[table[wp.tid(), 0]] - values[table[wp.tid(), 1]]

    ends = Dimension("ends", fields.DimensionKind.LOCAL)
    table = fields.as_connectivity([J, ends], I, np.int32([[10, 12], [11, 10]]))
    values = as_field(domain({I: (10, 13)}), np.float32([1, 2, 4]))
    (out,) = wp.jax_kernel(gather, launch_dims=domain({J: 2}))(table, values)
    assert out.ndarray.tolist() == [-3, 1]


@pytest.mark.parametrize("lanes", LANES)
def test_reading_past_a_halo_names_the_dimension_and_its_range(lanes):
    message = r"thread \(0, 2\): I = -1 is outside `f`, whose I has the range \[0, 7\)"
    f = as_field(domain({I: 7, J: (1, 22)}), DATA)
    with settings(lanes=lanes):
        with pytest.raises(IndexError, match=message):
            wp.launch(smooth, INNER, [f, blank(INNER)])
        with pytest.raises(IndexError, match=r"J = 22 is outside .* range \[1, 22\)"):
            wp.launch(smooth, domain({I: (1, 2), J: (2, 22)}), [f, blank(HALOED)])
        with fails_while_running(message):
            jax.block_until_ready(wp.jax_kernel(smooth, launch_dims=INNER)(f))


def test_a_custom_gradient_indexes_as_its_function_does():
    @wp.func
    def pick(x: Floats, i: int):
        return x[i]

    @wp.func_grad(pick)
    def _(x: Floats, i: int, change: float):
        wp.adjoint[x][i] += change * x[i - 1]

    @wp.kernel
    def copy(x: Floats, out: Floats):
        out[wp.tid()] = pick(x, wp.tid())

    call = wp.jax_kernel(copy, launch_dims=domain({I: (-1, 1)}))
    x = as_field(domain({I: (-2, 1)}), jnp.float32([3, 5, 7]))
    assert jax.grad(lambda x: call(x)[0].ndarray.sum())(x).ndarray.tolist() == [0, 3, 5]


def test_what_would_mix_up_coordinates_is_refused():
    @wp.kernel
    def sliced(a: Floats, b: Floats):
        b[0] = a[1:][0]

    @wp.kernel
    def either(a: Floats, b: Floats):
        chosen = a if wp.tid() == 0 else b
        b[0] = chosen[0]

    @wp.kernel
    def searched(a: Floats, b: Floats):
        b[0] = float(wp.lower_bound(a, 0.0))

    a, b = blank(domain({I: (-1, 3)})), blank(domain({I: 3}))
    for kernel, message in (
        (sliced, "only with `:`"),
        (either, "different coord"),
        (searched, "zero"),
    ):
        with pytest.raises(wp.CompileError, match=rf"test_kernels.py:\d+:\d+: .*{message}"):
            wp.launch(kernel, 2, [a, b])


def test_bad_fields_are_refused():
    f, call = as_field(HALOED, DATA), wp.jax_kernel(smooth, launch_dims=INNER)
    turned = as_field(domain({J: (1, 22), I: (-1, 6)}), DATA.T.copy())
    with pytest.raises(ValueError, match="conflicting orders"):
        wp.launch(smooth, (1, 1), [f, turned])
    with pytest.raises(ValueError, match="the launch .* and `f` .* conflicting orders"):
        call(turned)
    with pytest.raises(ValueError, match=r"parameter `f`.*\(2, 7, 21\)"):
        call(jax.tree.map(lambda a: np.stack([a, a]), f))
    with pytest.raises(ValueError, match="`out`.*read-only"):
        wp.launch(smooth, INNER, [f, as_field(HALOED, jnp.asarray(DATA))])

    def function(x: Floats2d, out: Floats2d):
        wp.copy(out.ndarray, x)

    with pytest.raises(TypeError, match="lose its coordinates"):
        wp.jax_callable(function)(f)
