"""`stop_gradient` keeps a value and drops its derivatives."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import treadle as wp
from treadle._frontend.lowering import lower_call
from treadle._frontend.values import unknown
from treadle._library.prelude import PRELUDE
from treadle._passes.inline import inlined


@wp.struct
class Body:
    id: int
    velocity: wp.vec2
    inertia: wp.mat22


@wp.func
def energy(x: float):
    body = Body()
    body.id, body.velocity, body.inertia = 3, wp.vec2(x, 2.0 * x), wp.mat22(x, 0.0, 0.0, 1.0)
    held, scale = wp.stop_gradient((body, x))
    return wp.dot(held.velocity, held.inertia * body.velocity) * float(held.id) + scale * x * x


@wp.func
def stopped(m: wp.mat22):
    return wp.stop_gradient(m)


def test_it_keeps_values_and_costs_nothing():
    anything = object()
    assert wp.stop_gradient(anything) is anything
    assert energy(2.0) == 80.0
    body = inlined(lower_call(PRELUDE, stopped, (unknown(wp.mat22),))).body
    assert not body.instrs and body.yields == body.params


def test_no_order_of_derivative_passes_through_it():
    slope = wp.grad(energy)
    assert slope(2.0) == 3 * (4 + 8) + 8

    @wp.func
    def first(x: float):
        return slope(x)

    assert wp.grad(first)(2.0) == 4.0


def test_a_tile_is_stopped_in_both_modes():
    @wp.kernel
    def normalise(x: wp.array[float], out: wp.array[float]):
        t = wp.tile_load(x, 3)
        wp.tile_store(out, t * wp.stop_gradient(t))

    call, x = wp.jax_kernel(normalise, launch_dims=1, output_dims=3), jnp.arange(1.0, 4.0)
    for jacobian in (jax.jacfwd, jax.jacrev):
        np.testing.assert_array_equal(jacobian(lambda x: call(x)[0])(x), np.diag(x))


def test_it_shields_what_would_be_refused():
    @wp.func
    def truncated(x: float):
        bits = wp.cast(wp.stop_gradient(x), wp.uint32) & wp.uint32(0xFF800000)
        return x * wp.cast(bits, wp.float32)

    assert wp.grad(truncated)(5.0) == 4.0


def test_an_array_is_refused():
    @wp.kernel
    def copy(x: wp.array[float], out: wp.array[float]):
        out[0] = wp.stop_gradient(x)[0]

    with pytest.raises(wp.CompileError, match=r"stop_gradient.py:\d+.*is or holds an array"):
        wp.launch(copy, 1, [wp.zeros(1), wp.zeros(1)])
