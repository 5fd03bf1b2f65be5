"""A captured body is called once, so a swap of arrays in it would not repeat."""

import types

import jax
import jax.numpy as jnp
import pytest

import treadle as wp


@wp.kernel
def double(x: wp.array[float], out: wp.array[float], trips: wp.array[int]):
    out[0] = 2.0 * x[0]
    trips[0] -= 1


def step(state, trips):
    wp.launch(double, 1, [state.now, state.next, trips])
    state.now, state.next = state.next, state.now


def start():
    return types.SimpleNamespace(now=wp.ones(1), next=wp.zeros(1)), wp.full(1, 4)


@pytest.mark.parametrize("control", [wp.capture_while, wp.capture_if])
def test_a_graph_refuses_it(control):
    state, trips = start()
    with pytest.raises(RuntimeError, match="swapping arrays"), wp.ScopedCapture():
        control(trips, step, state=state, trips=trips)


def test_two_swaps_are_none():
    state, trips = start()
    with wp.ScopedCapture() as capture:
        wp.capture_while(trips, lambda: (step(state, trips), step(state, trips)))
    wp.capture_launch(capture.graph)
    assert state.now.list() == [16]


@pytest.mark.skipif(jax.__version_info__ < (0, 8), reason="needs JAX 0.8 or later")
def test_a_callable_gives_what_python_does():
    def power(x: wp.array[float], out: wp.array[float]):
        a, b, trips = wp.clone(x), wp.zeros(1), wp.full(1, 3)

        def body():
            nonlocal a, b
            wp.launch(double, 1, [a, b, trips])
            a, b = b, a

        wp.capture_while(trips, body)
        wp.copy(out, a)

    assert wp.jax_callable(power)(jnp.ones(1))[0].tolist() == [8]
