"""A kernel keeps what it first read, and is compiled again only by what touches it."""

import types
from typing import Any

import jax
import jax.numpy as jnp
import pytest

import treadle as wp


def declare_unrelated_derivative():
    @wp.func
    def other(x: float):
        return x

    @wp.func_grad(other)
    def _(x: float, seed: float):
        wp.adjoint[x] += seed


EVENTS = {
    "func_grad": lambda patch: declare_unrelated_derivative(),
    "max_unroll": lambda patch: patch.setattr(wp.config, "max_unroll", 3),
    "check_bounds": lambda patch: patch.setattr(wp.config, "check_bounds", False),
    "deterministic": lambda patch: patch.setattr(wp.config, "deterministic", False),
    "options": lambda patch: wp.set_module_options({"fuse_fp": False}, "kept globals"),
}


@pytest.fixture(autouse=True)
def usual_options():
    yield
    wp.set_module_options({"fuse_fp": True}, "kept globals")


def launched(kernel, dtype=float):
    out = wp.zeros(5, dtype)
    wp.launch(kernel, 1, [out])
    return out.list()


def kernel_and_change():
    number, inner, table, direction = 1.0, 1.0, [1.0], wp.vec2(1.0)
    settings = types.SimpleNamespace(solver=types.SimpleNamespace(step=1.0))

    @wp.func
    def helper():
        return inner

    @wp.kernel(module="kept globals")
    def read(out: wp.array[Any]):
        out[0] = number
        out[1] = out.dtype(helper())
        out[2] = table[0]
        out[3] = out.dtype(direction[0])
        out[4] = settings.solver.step

    def change():
        nonlocal number, inner
        number = inner = table[0] = direction[0] = settings.solver.step = 9.0

    return read, change


@pytest.mark.parametrize("event", EVENTS)
def test_no_event_reads_globals_again(event, monkeypatch):
    read, change = kernel_and_change()
    assert launched(read) == [1] * 5
    change()
    EVENTS[event](monkeypatch)
    assert launched(read) == [1] * 5


def test_new_types_get_the_same_globals():
    read, change = kernel_and_change()
    launched(read)
    change()
    assert launched(read, wp.float64) == [1] * 5


def test_each_kernel_has_its_own_reading_of_a_helper():
    number = 1.0

    @wp.func
    def helper():
        return number

    def make():
        @wp.kernel
        def read(out: wp.array[float]):
            out[0] = helper()

        return read

    assert launched(make())[0] == 1
    number = 9.0
    assert launched(make())[0] == 9


def test_a_launch_that_does_not_compile_keeps_nothing():
    number = "one"

    @wp.kernel
    def read(out: wp.array[float]):
        out[0] = number

    with pytest.raises(wp.CompileError):
        launched(read)
    number = 1.0
    assert launched(read)[0] == 1


def test_an_unrelated_derivative_compiles_nothing():
    read, _ = kernel_and_change()
    launched(read)
    declare_unrelated_derivative()
    with wp.profile(print=False) as profile:
        launched(read)
    assert profile.compile_ms == {}


def test_a_helpers_new_derivative_is_used_with_the_old_globals():
    factor = 2.0

    @wp.func
    def helper(x: float):
        return x

    @wp.kernel
    def scale(x: wp.array[float], out: wp.array[float]):
        out[0] = factor * helper(x[0])

    x, out = wp.ones(1, requires_grad=True), wp.zeros(1, requires_grad=True)
    wp.launch(scale, 1, [x, out])
    factor = 9.0

    @wp.func_grad(helper)
    def _(x: float, seed: float):
        wp.adjoint[x] += 5.0 * seed

    with wp.Tape() as tape:
        wp.launch(scale, 1, [x, out])
    tape.backward(out)
    assert (out.list(), x.grad.list()) == ([2], [10])


@pytest.mark.skipif(jax.__version_info__ < (0, 8), reason="needs JAX 0.8 or later")
@pytest.mark.parametrize("event", ["func_grad", "check_bounds"])
def test_a_callable_keeps_its_trace(event, monkeypatch):
    number = 1.0

    def shift(x: wp.array[float], out: wp.array[float]):
        wp.map(wp.add, x, number, out=out)

    call = wp.jax_callable(shift)
    assert call(jnp.zeros(1))[0] == 1
    number = 9.0
    EVENTS[event](monkeypatch)
    assert call(jnp.zeros(1))[0] == 1
