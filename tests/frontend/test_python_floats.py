"""A Python float for a generic parameter keeps its digits wherever it becomes a float64."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import treadle as wp

ROUNDED = float(np.float32(0.3))


@wp.func
def like(x: Any, h: Any):
    return type(x)(h)


@wp.func
def half_like(x: Any, h: Any):
    return type(x)(0.5 * h)


@wp.kernel
def convert(h: Any, x: wp.array[Any]):
    x[0] = x.dtype(h)
    x[1] = x.dtype(0.1 * h)
    x[2] = like(x[0], h)


@wp.kernel
def both(h: Any, narrow: wp.array[float], wide: wp.array[wp.float64]):
    narrow[0] = narrow[0] * h
    wide[0] = wp.float64(h)
    wide[1] = like(wide[0], h)
    wide[2] = wp.vec2d(h)[1]
    wide[3] = wp.float64(wp.float32(h))


def test_conversions_and_arithmetic_before_them():
    x = wp.zeros(3, wp.float64)
    wp.launch(convert, 1, [0.3, x])
    assert x.list() == [0.3, 0.1 * 0.3, 0.3]


def test_with_float32_arrays_it_is_a_float32():
    x = wp.zeros(3)
    wp.launch(convert, 1, [0.3, x])
    assert x.list() == [ROUNDED, np.float32(0.1) * np.float32(0.3), ROUNDED]


def test_a_typed_value_is_what_it_says():
    x = wp.zeros(3, wp.float64)
    wp.launch(convert, 1, [wp.float32(0.3), x])
    assert x.list()[0] == ROUNDED
    wp.launch(wp.overload(convert, [float, wp.array[wp.float64]]), 1, [0.3, x])
    assert x.list()[0] == ROUNDED


def test_it_can_meet_both_precisions():
    narrow, wide = wp.full(1, 3.0), wp.zeros(4, wp.float64)
    wp.launch(both, 1, [0.3, narrow, wide])
    assert narrow.list() == [np.float32(3) * np.float32(0.3)]
    assert wide.list() == [0.3, 0.3, 0.3, ROUNDED]


def test_it_still_equals_the_float32_that_it_rounds_to():
    @wp.kernel
    def match(h: Any, narrow: wp.array[float], wide: wp.array[wp.float64]):
        if narrow[0] == h:
            wide[0] = wp.float64(h)

    wide = wp.zeros(1, wp.float64)
    wp.launch(match, 1, [0.3, wp.full(1, 0.3), wide])
    assert wide.list() == [0.3]


def test_it_meets_float64_as_a_literal_would():
    @wp.kernel
    def scale(g: Any, h: wp.Float, narrow: wp.array[float], wide: wp.array[wp.float64]):
        narrow[0] *= g
        wide[0] *= h

    narrow, wide = wp.ones(1), wp.ones(1, wp.float64)
    wp.launch(scale, 1, [0.3, 0.3, narrow, wide])
    assert (narrow.list(), wide.list()) == ([ROUNDED], [0.3])


def test_recorded_launches_graphs_and_tapes():
    x, y, z = (wp.zeros(3, wp.float64) for _ in range(3))
    recorded = wp.launch(convert, 1, [0.0, x], record_cmd=True)
    recorded.set_param_by_name("h", 0.3)
    recorded.launch()
    with wp.ScopedCapture() as capture:
        wp.launch(convert, 1, [0.3, y])
    wp.capture_launch(capture.graph)
    with wp.Tape():
        wp.launch(convert, 1, [0.3, z])
    assert x.list()[0] == y.list()[0] == z.list()[0] == 0.3


def test_a_literal_that_goes_to_a_helper():
    @wp.kernel
    def store(x: wp.array[wp.float64]):
        x[0] = like(x[0], 0.3)
        x[1] = half_like(x[0], 0.3)

    x = wp.zeros(2, wp.float64)
    wp.launch(store, 1, [x])
    assert x.list() == [0.3, 0.15]


def test_calls_from_python():
    assert float(like(wp.float64(0), 0.3)) == 0.3
    assert float(half_like(wp.float64(0), h=0.3)) == 0.15
    assert like(0.0, 0.3) == ROUNDED


def test_map():
    scaled = wp.map(lambda v, h: wp.float64(v) * wp.float64(h), wp.ones(1), 0.3)
    assert scaled.list() == [0.3]
    narrow, wide = wp.map(lambda v, h: (v * h, wp.float64(h)), wp.ones(1), 0.3)
    assert (narrow.list(), wide.list()) == ([ROUNDED], [0.3])


@pytest.mark.skipif(jax.__version_info__ < (0, 8), reason="needs JAX 0.8 or later")
def test_in_jax():
    def through_launch(h: float, x: wp.array[wp.float64]):
        wp.launch(convert, 1, [h, x])

    with jax.enable_x64():
        step, zeros = wp.jax_kernel(convert, in_out_argnames=["x"]), jnp.zeros(3, jnp.float64)
        for run in step, jax.jit(step), wp.jax_callable(through_launch, in_out_argnames=["x"]):
            assert run(0.3, zeros)[0].tolist() == [0.3, 0.1 * 0.3, 0.3]
        assert jax.grad(lambda h: step(h, zeros)[0][1])(0.3) == 0.1
        mixed = jax.jit(wp.jax_kernel(both, 2, output_dims=4, launch_dims=1))
        assert mixed(0.3)[1].tolist() == [0.3, 0.3, 0.3, ROUNDED]
