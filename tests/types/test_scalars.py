import ctypes
import math
import operator
import pickle

import numpy as np
import pytest

import treadle as wp
from treadle._types import FLOAT_TYPES, INT_TYPES, SCALAR_TYPES, scalar_from_numpy, type_of


@pytest.mark.parametrize("scalar", SCALAR_TYPES)
def test_layout_agrees_with_numpy_and_ctypes(scalar):
    assert scalar_from_numpy(scalar._numpy_) is scalar
    assert scalar._size_ == ctypes.sizeof(scalar._type_) == np.dtype(scalar.__name__).itemsize
    assert np.stack([scalar(1), scalar(0)]).dtype == scalar._numpy_
    assert type(pickle.loads(pickle.dumps(scalar(1)))) is scalar


@pytest.mark.parametrize(
    ("scalar", "given", "expected"),
    [
        (wp.int8, 300, 44),
        (wp.uint32, -1, 2**32 - 1),
        (wp.int32, -1.7, -1),
        (wp.int32, 1e20, 2**31 - 1),
        (wp.uint8, -3.0, 0),
        (wp.int64, math.inf, 2**63 - 1),
        (wp.int64, math.nan, 0),
        (wp.float32, 0.1, 0.10000000149011612),
        (wp.float32, 2**60 + 2**36 + 1, 2.0**60 + 2**37),
        (wp.float16, 1e6, math.inf),
        (wp.float64, wp.float16(0.5), 0.5),
        (wp.uint64, np.int8(-1), 2**64 - 1),
        (wp.int32, True, 1),
        (wp.bool, 0.25, True),
    ],
)
def test_conversion_is_the_kernel_cast(scalar, given, expected):
    assert scalar(given).value == expected
    assert type(scalar(given).value) is type(expected)


@pytest.mark.parametrize(
    ("function", "a", "b", "expected"),
    [
        (operator.truediv, wp.int32(-7), 2, -3),
        (operator.truediv, 7, wp.int64(-2), -3),
        (operator.floordiv, wp.int32(-7), 2, -4),
        (operator.floordiv, wp.int32(-(2**31)), -1, -(2**31)),
        (operator.floordiv, wp.float32(-7.5), 2.0, -4.0),
        (operator.mod, wp.int32(-7), 2, -1),
        (operator.mod, 7, wp.int8(-2), 1),
        (operator.mod, wp.float64(-7.5), 2, -1.5),
        (operator.truediv, wp.float32(-1), 0, -math.inf),
        (operator.lshift, wp.int32(1), 33, 2),
        (operator.rshift, wp.int8(-128), 1, -64),
        (operator.pow, wp.uint8(3), 6, 729 % 256),
        (operator.pow, wp.int32(2), -1, 0),
        (operator.pow, wp.int32(-1), -3, -1),
        (operator.mul, wp.float64(3), 0.1, 3 * 0.1),
        (operator.xor, wp.bool(True), True, False),
    ],
)
def test_operators_have_the_kernel_meaning(function, a, b, expected):
    assert function(a, b) == expected


@pytest.mark.parametrize("scalar", INT_TYPES + FLOAT_TYPES)
def test_arithmetic_wraps_and_rounds_as_the_machine_does(scalar):
    rng = np.random.default_rng(0)
    a, b = rng.integers(0, 256, (2, 50 * scalar._size_), np.uint8).view(scalar._numpy_)
    functions = [operator.add, operator.sub, operator.mul]
    for function in functions + [operator.truediv] * (scalar in FLOAT_TYPES):
        results = [function(scalar(x), scalar(y)) for x, y in zip(a, b, strict=True)]
        assert {type_of(result) for result in results} == {scalar}
        with np.errstate(all="ignore"):
            np.testing.assert_array_equal(np.stack([scalar(x) for x in results]), function(a, b))


def test_types_do_not_mix_in_arithmetic():
    with pytest.raises(TypeError, match="cannot mix float32 and float64"):
        wp.float32(1) + wp.float64(1)
    with pytest.raises(TypeError, match="cannot mix int32 and 0.5"):
        wp.int32(1) * 0.5
    with pytest.raises(OverflowError, match="300 does not fit in uint8"):
        wp.uint8(1) + 300
    with pytest.raises(ZeroDivisionError):
        wp.int32(1) / 0
    with pytest.raises(TypeError, match="takes a number"):
        wp.float32("1")


def test_a_literal_is_compared_in_the_scalar_type():
    assert wp.float32(0.1) == 0.1
    assert wp.float32(0.1) != wp.float64(0.1)
    assert wp.int32(0) < 0.5
    assert wp.uint8(255) < 256


def test_scalars_stand_in_for_python_numbers():
    assert list(range(wp.int64(2))) == [0, 1]
    assert {1: "a"}[wp.uint8(1)] == "a"
    assert math.sqrt(wp.float64(4)) == 2
    assert f"{wp.float32(0.1)} {wp.float32(0.1):.2f} {wp.bool(2)!r}" == "0.1 0.10 bool(True)"
    assert (~wp.uint8(1), -wp.uint8(1), abs(wp.int8(-128))) == (254, 255, -128)
