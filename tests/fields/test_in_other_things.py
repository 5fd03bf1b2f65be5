"""Fields in structs, in a `jax_callable`, and beside other libraries' objects."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray

import treadle as wp
from support.jax_kernels import Floats
from support.shallow_water import I, state, step
from treadle import fields
from treadle.fields import as_field, from_xarray

INNER = fields.domain({I: 4})
F = as_field({I: (-1, 5)}, np.float32([1, 0, 1, 4, 9, 16]))


@wp.struct
class Line:
    height: Floats
    slope: Floats


@wp.struct
class World:
    gain: float
    line: Line


@wp.kernel
def tilt(world: World):
    i = wp.tid()
    world.line.slope[i] = world.gain * (world.line.height[i + 1] - world.line.height[i - 1])


def new_world():
    return World(0.5, Line(F, fields.zeros({I: (-3, 4)}, np.float32)))


def test_a_struct_s_fields_are_indexed_by_their_coordinates():
    world, expected = new_world(), [0, 0, 0, 0, 2, 4, 6]
    call = wp.jax_kernel(tilt, launch_dims=INNER, in_out_argnames=["world"])
    (after,) = jax.jit(call)(world)
    assert after.line.slope.domain == world.line.slope.domain
    assert after.line.slope.asnumpy().tolist() == expected
    gradient = jax.grad(lambda world: call(world)[0].line.slope.ndarray[-1])(world)
    assert gradient.line.height.asnumpy().tolist() == [0, 0, 0, -0.5, 0, 0.5]
    wp.launch(tilt, INNER, [world], device="cpu")
    assert world.line.slope.asnumpy().tolist() == expected
    with pytest.raises(IndexError, match=r"I = 5 is outside"):
        wp.launch(tilt, 5, [World(1.0, Line(F, F * 0))], device="cpu")
    with pytest.raises(TypeError):
        World(gain=F)


@wp.kernel
def slope(f: Floats, out: Floats):
    i = wp.tid()
    out[i] = 0.5 * (f[i + 1] - f[i - 1])


def curvature(f: Floats, out: Floats):
    between, last = wp.zeros_like(f), as_field(f.domain, wp.ones(f.shape))
    wp.launch(slope, f[1:-1].domain, [f, between])
    wp.launch(slope, f[2:-2].domain, [between, last])
    wp.copy(out, wp.clone(last))


def test_a_callable_takes_and_gives_fields():
    call = wp.jax_callable(curvature)
    (whole,), (part,) = call(F), jax.jit(lambda f: call(f, output_dims=INNER))(F)
    assert whole.domain == F.domain and whole.asnumpy().tolist() == [1, 1, 2, 2, 1, 1]
    assert part.domain == INNER and part.asnumpy().tolist() == [1, 2, 2, 1]
    assert call(F(I + 7))[0].domain == F(I + 7).domain
    gradient = jax.grad(lambda f: call(f)[0][I(1)].as_scalar())(F)
    assert gradient.asnumpy().tolist() == [0.25, 0, -0.5, 0, 0.25, 0]


def test_a_callable_takes_a_struct_of_fields():
    def twice(world: World):
        for _ in range(2):
            wp.launch(tilt, INNER, [world])

    (after,) = wp.jax_callable(twice, in_out_argnames=["world"])(new_world())
    assert after.line.slope[INNER].asnumpy().tolist() == [0, 2, 4, 6]


def test_a_callable_records_operators_and_runs_other_expressions_on_the_host():
    Grid, operator = wp.array2d[float], fields.field_operator(step)

    def recorded(h: Grid, u: Grid, v: Grid, out: Grid):
        h, u, v = operator(*operator(h, u, v, 0.01), 0.01)
        fields.field_operator(lambda h: h - fields.mean(h))(h, out=out)

    def on_the_host(h: Grid, out: Grid):
        out[...] = h * h

    def expected(start):
        h = step(*step(*start, 0.01), 0.01)[0]
        return h - fields.mean(h)

    def gradient(function):
        return jax.grad(lambda start: (function(start).ndarray ** 2).sum())(state(5, 6))[1].ndarray

    call = wp.jax_callable(recorded)
    np.testing.assert_allclose(gradient(lambda x: call(*x)[0]), gradient(expected), atol=1e-5)
    with pytest.warns(RuntimeWarning, match="callback"):
        (squares,) = wp.jax_callable(on_the_host)(h := state(5, 6)[0])
    assert (squares.asnumpy() == h.ndarray**2).all()


class Wrapper:
    """As Equinox's `ω`, with which Diffrax writes `state ** ω`."""

    def __rpow__(self, other):
        return "pow", other

    def __radd__(self, other):
        return "add", other

    def __gt__(self, other):
        return "gt", other

    def __array_ufunc__(self, ufunc, method, *inputs):
        return ufunc.__name__


class Plain:
    def __rmatmul__(self, other):
        return "matmul"


def test_an_unknown_operand_gets_its_turn():
    for f in F, jax.tree.map(jnp.asarray, F):
        assert [(f ** Wrapper())[0], (f + Wrapper())[0], (f < Wrapper())[0]] == ["pow", "add", "gt"]
        assert f @ Plain() == "matmul" and np.hypot(f, Wrapper()) == "hypot"
        assert (f == "text") is False
        with pytest.raises(TypeError, match="unsupported operand"):
            f * Plain()


@pytest.mark.parametrize(
    "ticks", [np.arange(6) / 2, np.array(list("abcdef")), np.arange(6).astype("M8[D]")]
)
def test_fields_from_xarray_do_not_meet_at_different_coordinates(ticks):
    data = xarray.DataArray(np.float32([1, 2, 4, 8, 16, 32]), {"I": ticks})
    a, later, fewer = from_xarray(data), from_xarray(data[2:]), from_xarray(data[:4])
    assert a.domain == fields.domain({I: 6}) and not (a - fewer).asnumpy().any()
    assert (a(I + 1) - a + F).asnumpy().tolist() == [1, 3, 8, 17, 32]
    subtract = jax.jit(lambda a, b: a - b)
    subtract(a, fewer)
    for function in (
        lambda: a - later,
        lambda: fields.sqrt(F + a) * fields.broadcast(later, (I,)),
        lambda: subtract(a, later),
        lambda: a.at[I < 2].set(later),
        lambda: fields.concat_where(I < 2, later, a),
        lambda: fields.field_operator(lambda a, b: a - b)(a, later),
        lambda: wp.launch(slope, 1, [a, later]),
    ):
        with pytest.raises(ValueError, match="different coordinates"):
            function()
