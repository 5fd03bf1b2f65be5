"""What a launch accepts for each kind of parameter, and how it explains what it does not."""

import functools
from typing import Any

import numpy as np
import pytest

import treadle as wp


@functools.cache
def storing(kind):
    @wp.kernel
    def store(value: kind, out: wp.array(dtype=kind)):
        out[0] = value

    return store


def received(kind, value):
    out = wp.zeros(1, dtype=kind)
    wp.launch(storing(kind), 1, [value, out])
    return out.numpy()[0]


@pytest.mark.parametrize("name", [f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)])
def test_integers_arrive_exactly_or_are_refused(name):
    kind, limits = getattr(wp, name), np.iinfo(name)
    for value in limits.min, limits.max, 1:
        for form in int, kind, getattr(np, name), lambda n: np.array(n, name):
            assert received(kind, form(value)) == value
    assert received(kind, True) == received(kind, np.int16(1)) == received(kind, wp.uint8(1)) == 1
    for value in limits.min - 1, limits.max + 1, 2**70, -(2**70):
        with pytest.raises(OverflowError, match=f"`value`: {value} does not fit in {name}"):
            received(kind, value)


@pytest.mark.parametrize("name", ["float16", "float32", "float64"])
def test_floats_are_rounded_once(name):
    kind = getattr(wp, name)
    values = [0.1, -0.0, 1e-7, 1e-40, 65520.0, 1e300, -np.inf, 3, True, 2**60 + 2**36 + 1]
    for value in [*values, np.float32(0.1), np.float64(0.1), np.int64(7), np.array(0.1)]:
        with np.errstate(over="ignore"):
            expected = np.asarray(value).astype(name)
        assert received(kind, value).tobytes() == expected.tobytes()
        assert received(kind, kind(value)).tobytes() == expected.tobytes()
    assert np.isnan(received(kind, np.nan))


def test_a_bool_takes_the_truth_of_any_number():
    for value in True, False, 0, 1, 256, -1, 0.5, 0.0, np.True_, np.False_, wp.bool(True):
        assert received(wp.bool, value).view(np.uint8) == bool(value)


class Position(wp.vec3):
    pass


@pytest.mark.parametrize(
    "value",
    [
        wp.vec3(1, 2, 3),
        wp.vec3d(1, 2, 3),
        Position(1, 2, 3),
        (1, 2, 3),
        [1.0, np.float32(2), wp.float64(3)],
        range(1, 4),
        np.array([1, 2, 3]),
        np.array([3, 2, 1], np.float32)[::-1],
    ],
)
def test_forms_of_a_vector(value):
    assert received(wp.vec3, value).tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    "value",
    [
        wp.mat22(1, 2, 3, 4),
        [1, 2, 3, 4],
        [[1, 2], [3, 4]],
        [wp.vec2(1, 2), wp.vec2(3, 4)],
        np.array([[1, 3], [2, 4]], np.float32).T,
    ],
)
def test_forms_of_a_matrix(value):
    assert received(wp.mat22, value).tolist() == [[1, 2], [3, 4]]


def test_narrow_components_keep_their_sign():
    assert received(wp.vec3b, wp.vec3b(-1, 2, -128)).tolist() == [-1, 2, -128]
    assert received(wp.vec3b, (-1, 2, -128)).tolist() == [-1, 2, -128]


@pytest.mark.parametrize(
    ("kind", "value", "error", "text"),
    [
        (wp.int32, 2**40 + 5, OverflowError, "1099511627781 does not fit in int32"),
        (wp.int32, np.int64(2**40), OverflowError, "does not fit in int32"),
        (wp.int32, 2.0, TypeError, r"the float 2.0; convert it with int\(\)"),
        (wp.int32, wp.float32(2), TypeError, "the float 2.0"),
        (wp.float32, "1", TypeError, "expected float32, but got '1'"),
        (wp.float32, None, TypeError, "expected float32, but got None"),
        (wp.float32, 1j, TypeError, "expected float32"),
        (wp.float32, np.ones(1), TypeError, r"NumPy array of shape \(1,\)"),
        (wp.float32, wp.zeros(1), TypeError, r"an array\(dtype=float32\)"),
        (wp.vec3, 1.0, TypeError, "expected vec3f, but got 1.0"),
        (wp.vec3, wp.vec2(), TypeError, r"numbers of shape \(3,\)"),
        (wp.vec3, [1, 2, 3, 4], TypeError, "expected vec3f"),
        (wp.vec3, [1, 2, "3"], TypeError, "but got '3'"),
        (wp.vec3, [1, 2, [3]], TypeError, "expected vec3f"),
        (wp.vec3, "abc", TypeError, "expected vec3f"),
        (wp.vec3b, (1, 2, 128), OverflowError, "128 does not fit in int8"),
        (wp.vec3b, wp.vec3(1.5), TypeError, "the float 1.5"),
        (wp.mat22, np.ones((4, 1)), TypeError, "expected mat22f"),
    ],
)
def test_a_wrong_value_names_kernel_and_parameter(kind, value, error, text):
    with pytest.raises(error, match=f"^kernel `\\w*store`, parameter `value`: .*{text}"):
        received(kind, value)


@wp.kernel
def shift(x: wp.array(dtype=float), by: float, y: wp.array(dtype=float)):
    y[wp.tid()] = x[wp.tid()] + by


X = np.zeros(4, np.float32)
FROZEN = np.frombuffer(bytes(16), np.float32)


@pytest.mark.parametrize(
    ("inputs", "error", "text"),
    [
        ([X], TypeError, r"takes 3 arguments \(x, by, y\).* hold 1; add `by`, `y`"),
        ([X, 1, X, X], TypeError, "hold 4; remove 1"),
        (X[:3], TypeError, "`inputs` must be a list"),
        (wp.zeros(3), TypeError, "`inputs` must be a list"),
        ({"x": X, "by": 1, "y": X}, TypeError, "`inputs` must be a list"),
        (None, TypeError, "`inputs` must be a list"),
        ([wp.zeros(4, dtype=int), 1, X], TypeError, "`x`: .*float32.*int32"),
        ([X, 1, np.zeros(4)], TypeError, "`y`: .*float64; convert it"),
        ([wp.zeros((2, 2)), 1, X], TypeError, "`x`: .*array2d.*reshape"),
        ([X.reshape(2, 2), 1, X], TypeError, r"`x`: .*\(2, 2\); reshape"),
        ([[0.0] * 4, 1, X], TypeError, "`x`: .*list; pass treadle.array"),
        ([wp.array[float], 1, X], TypeError, "`x`: "),
        ([X, 1, FROZEN], ValueError, "`y`: .*read-only; pass a copy"),
    ],
)
def test_wrong_arguments_say_what_to_do(inputs, error, text):
    with pytest.raises(error, match=f"^kernel `shift`.*{text}"):
        wp.launch(shift, 4, inputs)
    assert not X.any()


@wp.kernel
def second_components(x: wp.array(dtype=wp.vec3), y: wp.array(dtype=float)):
    y[wp.tid()] = x[wp.tid()][1]


def test_a_numpy_array_holds_vectors_in_its_last_axis():
    grid = np.arange(40, dtype=np.float32).reshape(8, 5)
    for x in grid[:, :3].copy(), grid[::-2, 1:4], grid[:1, :3]:
        y = np.zeros(len(x), np.float32)
        wp.launch(second_components, len(x), [x, y])
        assert (y == x[:, 1]).all()


@pytest.mark.parametrize(
    "x",
    [
        np.zeros((4, 4), np.float32),
        np.zeros((4, 6), np.float32)[:, ::2],
        np.zeros((4, 3), np.float32, order="F"),
        np.zeros((4, 3), ">f4"),
        np.zeros((4, 3), np.int32),
        np.ndarray((4, 3), np.float32, bytearray(64), offset=1),
        np.ndarray((4, 3), np.float32, bytearray(64), strides=(13, 4)),
        np.broadcast_to(np.zeros(3, np.float32), (2**31, 3)),
    ],
)
def test_a_numpy_array_that_a_kernel_cannot_address_is_refused(x):
    with pytest.raises((TypeError, ValueError), match="parameter `x`"):
        wp.launch(second_components, 4, [x, X])


@pytest.mark.parametrize(
    ("x", "remedy"),
    [
        (wp.zeros((4, 3), dtype=wp.float64), r"convert it with treadle.array\(.*dtype=vec3f\)"),
        (wp.zeros((4, 3), dtype=int), r"convert it with treadle.array\(.*dtype=vec3f\)"),
        (wp.zeros(4, dtype=wp.vec3d), r"convert it with treadle.array\(.*dtype=vec3f\)"),
        (wp.zeros((4, 3), dtype=float), r"regroup its numbers with .view\(vec3f\)"),
        (wp.zeros(4, dtype=wp.vec2), "make it with that dtype"),
    ],
)
def test_a_view_is_suggested_only_where_it_keeps_the_numbers(x, remedy):
    with pytest.raises(TypeError, match=f"{remedy}$"):
        wp.launch(second_components, 4, [x, X])


def test_a_read_only_array_may_be_read():
    y = wp.zeros(4)
    wp.launch(shift, 4, [FROZEN, 1.5, y])
    assert (y.numpy() == 1.5).all()


@pytest.mark.parametrize(
    ("dim", "error", "text"),
    [
        (-1, ValueError, "`dim` must not be negative"),
        ((0, -1), ValueError, "`dim` must not be negative"),
        (2**31, ValueError, r"`dim` .* at most 2\*\*31 - 1"),
        (2**64 + 4, ValueError, r"`dim` .* at most 2\*\*31 - 1"),
        ((2**30,) * 3, ValueError, r"2\*\*63 threads"),
        ((1,) * 5, ValueError, "`dim` has 5 axes"),
        (4.0, TypeError, "`dim` must be an integer"),
        ((2, 2.0), TypeError, "`dim` must be an integer"),
        ("", TypeError, "`dim` must be an integer"),
        (None, TypeError, "`dim` must be an integer"),
    ],
)
def test_a_bad_dim(dim, error, text):
    with pytest.raises(error, match=f"^kernel `shift`: .*{text}"):
        wp.launch(shift, dim, [X, 1, X])


@wp.kernel
def generic_shift(x: wp.array[Any], by: float, y: wp.array[Any]):
    y[wp.tid()] = x[wp.tid()] + by


@pytest.mark.parametrize("kernel", [shift, generic_shift])
@pytest.mark.parametrize("options", [{}, {"record_cmd": True}, {"adjoint": True}])
@pytest.mark.parametrize("x", [X, wp.zeros(4)])
def test_arguments_in_the_place_of_dim(kernel, options, x):
    with pytest.raises(TypeError, match=r"`dim` must be .* launch\(kernel, dim, inputs\)"):
        wp.launch(kernel, [x, 1.0, x], **options)


def test_only_a_kernel_can_be_launched():
    with pytest.raises(TypeError, match="`kernel` must be a kernel.*@treadle.kernel"):
        wp.launch(shift.func, 4, [X, 1, X])


@pytest.mark.parametrize(
    ("option", "error", "text"),
    [
        ({"device": "cuda:0"}, RuntimeError, 'device="cpu"'),
        ({"device": "tpu"}, ValueError, 'device="cpu"'),
    ],
)
def test_options_that_would_change_the_meaning_are_refused(option, error, text):
    with pytest.raises(error, match=text):
        wp.launch(shift, 4, [X, 1, X], **option)
    assert not X.any()
