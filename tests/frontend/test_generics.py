from typing import Any

import numpy as np
import pytest

import treadle as wp
from support.oracle import floats, run, settings
from support.structs import Material


@wp.kernel
def fill(value: Any, out: wp.array[Any]):
    out[wp.tid()] = value


@wp.func
def triple(x: Any):
    return x * type(x)(3)


@wp.kernel
def scale(factor: wp.Float, x: wp.array[wp.Float]):
    x[wp.tid()] *= triple(factor)


@pytest.mark.parametrize(
    "value", [1.5, 7, True, wp.float64(0.1), np.uint8(200), wp.vec3(1, 2, 3), wp.mat22d(1, 2, 3, 4)]
)
def test_types_come_from_the_arguments(value):
    expected = wp.full(3, value)
    ours, from_numpy = wp.zeros_like(expected), np.zeros_like(expected.numpy())
    wp.launch(fill, 3, [value, ours])
    wp.launch(fill, 3, [value], [from_numpy])
    assert ours.numpy().tolist() == from_numpy.tolist() == expected.numpy().tolist()


def test_a_struct_is_a_type_like_any_other():
    out = wp.zeros(2, Material)
    wp.launch(fill, 2, [Material(0.5, 3), out])
    assert out.numpy().tolist() == [(0.5, 3)] * 2


@pytest.mark.parametrize("scalar", [wp.float16, wp.float32, wp.float64])
def test_each_overload_computes_in_its_own_type(scalar):
    real = wp.dtype_to_numpy(scalar)
    x = np.array([1, 7], real)
    special = wp.overload(scale, [scalar, wp.array[scalar]])
    assert run(special, 2, scalar(0.1), x).tolist() == (x * (real(0.1) * real(3))).tolist()


def test_an_integer_passes_for_a_generic_float():
    x = floats(1)
    wp.launch(scale, 1, [2, x])
    assert x.tolist() == [6]


def test_patterns_find_the_components_of_numpy_arrays():
    @wp.kernel
    def last(
        x: wp.array(dtype=wp.types.vector(Any, wp.Float), ndim=Any),
        q: wp.types.quaternion(Any),
        out: wp.array[Any],
    ):
        out[0] = x[1, 0][-1] + q.w

    out = np.zeros(1)
    wp.launch(last, 1, [np.arange(10.0).reshape(2, 1, 5), np.array([0, 0, 0, 0.5]), out])
    assert out.tolist() == [9.5]


def test_overloads_are_made_once_and_follow_the_settings():
    types = {"value": int, "out": wp.array[int]}
    assert wp.overload(fill, types) is wp.overload(fill, list(types.values()))
    out = wp.zeros(1, int)
    for lanes in 1, 4:
        with settings(lanes=lanes):
            wp.launch(fill, 1, [lanes, out])
        assert out.list() == [lanes]


@pytest.mark.parametrize(
    "arguments, text",
    [
        ([1.0, wp.zeros(1, int)], "parameter `x`: expected array.*Float.*int32"),
        ([1.0, wp.zeros((1, 1))], "parameter `x`: expected array.*array2d"),
        ([1.0, None], "parameter `x`: None does not say which type"),
        ([[1.0], wp.zeros(1)], "parameter `factor`"),
        ([1.0], "add `x`"),
    ],
)
def test_arguments_that_fit_no_type_are_refused(arguments, text):
    with pytest.raises(TypeError, match=f"kernel `scale`.*{text}"):
        wp.launch(scale, 1, arguments)


def test_types_that_do_not_mix_are_a_compile_error():
    with pytest.raises(wp.CompileError, match="float64"):
        wp.launch(fill, 1, [wp.float64(1), wp.zeros(1)])
