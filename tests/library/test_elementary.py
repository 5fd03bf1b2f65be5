import inspect
import itertools
import math

import numpy as np
import pytest

import treadle as wp
from support.elementary import (
    BINARY,
    ORACLES,
    any_float,
    evaluate,
    nearest_to_quarter_turns,
    sample,
    ulp_errors,
)
from treadle._library import elementary

MAX_ULP = 4.0
UNARY = [name for name in ORACLES if name not in BINARY]
ODD = ("sin", "tan", "asin", "atan", "sinh", "tanh", "asinh", "atanh", "cbrt", "erf", "erfinv")

each_width = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def assert_accurate(name, *arguments, limit=MAX_ULP):
    errors = ulp_errors(name, *arguments)
    worst = errors.argmax()
    assert errors[worst] <= limit, f"{name}{tuple(column[worst] for column in arguments)}"


def assert_identical(got, expected):
    """Equal, with the same signs of zero; all NaNs count as one."""
    expected = np.asarray(expected).astype(got.dtype)
    np.testing.assert_array_equal(got, expected)
    np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(expected[got == 0]))


def special_values(dtype):
    info = np.finfo(dtype)
    last_odd = 2.0 ** (info.nmant + 1) - 1
    sizes = [0, info.smallest_subnormal, info.smallest_normal, 0.5, 1, 2, 2.5, 3]
    sizes = np.array([*sizes, last_odd, last_odd + 1, info.max, np.inf, np.nan], dtype)
    return np.concatenate([sizes, -sizes])


def special_arguments(dtype, arity):
    rows = itertools.product(special_values(dtype), repeat=arity)
    return [np.array(column, dtype) for column in zip(*rows, strict=True)]


def around(values, dtype, reach=8):
    """The floats within `reach` steps of each value."""
    signed = f"i{np.dtype(dtype).itemsize}"
    steps = np.arange(-reach, reach + 1, dtype=signed)
    return (np.array(values, dtype).view(signed)[:, None] + steps).ravel().view(dtype)


def test_every_function_is_documented_and_has_an_oracle():
    assert set(elementary.__all__) == {*ORACLES, "float_remainder"}
    assert all(inspect.getdoc(getattr(elementary, name)) for name in elementary.__all__)


@pytest.mark.parametrize("name", ORACLES)
@pytest.mark.parametrize(("dtype", "count"), [(np.float32, 40_000), (np.float64, 600)])
def test_is_accurate_over_the_whole_range(name, dtype, count):
    assert_accurate(name, *sample(name, dtype, count))


@pytest.mark.parametrize("name", UNARY)
def test_every_float16_is_rounded_almost_correctly(name):
    assert_accurate(name, np.arange(2**16, dtype=np.uint16).view(np.float16), limit=0.501)


@pytest.mark.parametrize("name", BINARY)
def test_float16_pairs_are_rounded_almost_correctly(name):
    assert_accurate(name, *sample(name, np.float16, 40_000), limit=0.501)


@pytest.mark.parametrize("name", ORACLES)
@each_width
def test_zeros_infinities_and_nan_are_as_in_c(name, dtype):
    arguments = special_arguments(dtype, 2 if name in BINARY else 1)
    if name == "erfcinv":  # SciPy halves its argument, which loses the smallest float64.
        arguments = [arguments[0][arguments[0] != 5e-324]]
    got = evaluate(name, *arguments)
    with np.errstate(all="ignore"):
        expected = ORACLES[name].double(*(x.astype(float) for x in arguments)).astype(dtype)
    special = ~np.isfinite(expected) | (expected == 0)
    assert_identical(got[special], expected[special])
    info = np.finfo(dtype)
    np.testing.assert_allclose(
        got[~special], expected[~special], MAX_ULP * info.eps, info.smallest_subnormal
    )


@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
@each_width
def test_angles_next_to_a_quarter_turn_keep_their_digits(name, dtype):
    assert_accurate(name, nearest_to_quarter_turns(dtype))


@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
@each_width
def test_huge_angles_are_reduced_exactly(name, dtype):
    largest = 1e300 if dtype is np.float64 else 3e38
    assert_accurate(name, around([2.0**18, -(2.0**40), 1e22, largest], dtype))


@pytest.mark.parametrize("name", ["exp", "expm1", "sinh", "cosh"])
@each_width
def test_overflow_and_underflow_come_at_the_right_float(name, dtype):
    info = np.finfo(dtype)
    top, normal, bottom = map(math.log, (info.max, info.smallest_normal, info.smallest_subnormal))
    edges = [top, top + math.log(2), -top - math.log(2), normal, bottom, bottom - math.log(2)]
    assert_accurate(name, around(edges, dtype))


@pytest.mark.parametrize(
    "name", ["log", "log2", "log10", "log1p", "expm1", "lgamma", "cbrt", "erfcinv"]
)
@each_width
def test_subnormal_arguments_are_accurate(name, dtype):
    info = np.finfo(dtype)
    assert_accurate(name, around([9 * info.smallest_subnormal, info.smallest_normal], dtype))


@pytest.mark.parametrize(
    ("name", "seams"),
    [
        ("asin", [0.5]),
        ("acos", [-0.5, 0.5]),
        ("atan", [1.0]),
        ("sinh", [1.0]),
        ("tanh", [math.log(2) / 4, 0.55, 10.0, 20.0]),
        ("log", [math.sqrt(0.5), 1.0, math.sqrt(2)]),
        ("log1p", [math.sqrt(0.5) - 1, math.sqrt(2) - 1]),
        ("expm1", [-40.0, -20.0, -math.log(2) / 2, math.log(2) / 2]),
        ("asinh", [2.0**60]),
        ("acosh", [2.0**60]),
        ("lgamma", [-32.0, -2.4570247382208006, -0.5, 0.5, 1.0, 2.0, 8.0]),
        ("erf", [1.0, 4.0, 6.0]),
        ("erfc", [-0.5, 0.5, 10.0, 10.1, 27.2, 27.3]),
        ("erfinv", [0.75]),
        ("erfcinv", [0.25, 1.0, 1.75]),
    ],
)
@each_width
def test_is_accurate_where_the_method_changes(name, seams, dtype):
    assert_accurate(name, around(seams, dtype))


@pytest.mark.parametrize("name", [*ODD, "cos", "cosh"])
@each_width
def test_symmetry_is_exact(name, dtype):
    (x,) = sample(name, dtype, 2000)
    sign = -1 if name in ODD else 1
    assert_identical(evaluate(name, -x), sign * evaluate(name, x))


@pytest.mark.parametrize("name", ["sin", "log", "erf", "erfcinv", "lgamma", "pow"])
@each_width
def test_a_slow_path_in_one_lane_leaves_the_others_alone(name, dtype):
    arguments = sample(name, dtype, 2000)
    order = np.random.default_rng(0).permutation(2000)
    shuffled = evaluate(name, *(column[order] for column in arguments))
    assert_identical(shuffled, evaluate(name, *arguments)[order])


@each_width
def test_hypot_does_not_depend_on_the_order_or_the_signs_of_its_arguments(dtype):
    x, y = sample("hypot", dtype, 2000)
    assert_identical(evaluate("hypot", -y, x), evaluate("hypot", x, y))
    assert_identical(evaluate("hypot", x, np.zeros_like(x)), abs(x))


@each_width
def test_results_stay_in_range(dtype):
    peaks = around(np.arange(1, 9) * (np.pi / 2), dtype, reach=200)
    assert abs(evaluate("sin", peaks)).max() == abs(evaluate("cos", peaks)).max() == 1
    assert evaluate("cosh", np.geomspace(1e-12, 1e-2, 2000, dtype=dtype)).min() == 1
    for name in ("tanh", "erf"):
        rising = evaluate(name, np.linspace(3, 25, 2000, dtype=dtype))
        assert rising[-1] == 1
        assert (np.diff(rising) >= 0).all()


@each_width
def test_landmarks_are_the_nearest_float(dtype):
    def at(name, *columns):
        return evaluate(name, *(np.array(column, dtype) for column in columns))

    pi = math.pi
    assert_identical(at("cos", [0, pi]), [1, -1])
    assert_identical(at("exp", [0]), [1])
    assert_identical(at("asin", [1, -1, 7]), [pi / 2, -pi / 2, pi / 2])
    assert_identical(at("acos", [1, 0, -1, -7]), [0, pi / 2, pi, pi])
    assert_identical(at("atan", [1, math.inf]), [pi / 4, pi / 2])
    assert_identical(at("atan2", [0, 1, 1, 1], [-1, 0, 1, -1]), [pi, pi / 2, pi / 4, 3 * pi / 4])


@each_width
def test_results_that_are_floats_come_out_exact(dtype):
    info = np.finfo(dtype)
    exponents = np.arange(info.minexp - info.nmant, info.maxexp).astype(dtype)
    powers = np.ldexp(dtype(1), exponents.astype(int))
    assert_identical(evaluate("log2", powers), exponents)
    assert_identical(evaluate("pow", np.full_like(powers, 2), exponents), powers)

    decades = range(11 if dtype is np.float32 else 23)
    assert_identical(evaluate("log10", np.array([float(10**k) for k in decades], dtype)), decades)

    roots = np.arange(-255, 256).astype(dtype)
    assert_identical(evaluate("cbrt", roots * roots * roots), roots)
    assert_identical(evaluate("pow", roots * roots, np.full_like(roots, 0.5)), abs(roots))

    pairs = itertools.product(range(-40, 41), range(34))
    rows = [(x, y, x**y) for x, y in pairs if abs(x**y) <= 2 ** (info.nmant + 1)]
    x, y, expected = (np.array(column, dtype) for column in zip(*rows, strict=True))
    assert_identical(evaluate("pow", x, y), expected)

    x = any_float(np.random.default_rng(0), dtype, 2000)
    assert_identical(evaluate("pow", x, np.ones_like(x)), x)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_remainder_is_exact(dtype):
    rng = np.random.default_rng(0)
    divisors = rng.normal(0, 1, 2000).astype(dtype)
    multiples = np.rint(2 ** rng.uniform(0, np.finfo(dtype).nmant + 3, 2000)) * divisors
    groups = [
        special_arguments(dtype, 2),
        (any_float(rng, dtype, 2000), any_float(rng, dtype, 2000)),
        (multiples.astype(dtype), divisors),
    ]
    a, b = (np.concatenate(column) for column in zip(*groups, strict=True))
    with np.errstate(invalid="ignore"):
        expected = np.fmod(a, b)
    assert_identical(evaluate("float_remainder", a, b), expected)


@pytest.mark.parametrize("name", ORACLES)
@each_width
def test_calls_from_python_give_the_same_bits_as_kernels(name, dtype):
    arguments = sample(name, dtype, 16)
    function = getattr(elementary, name)
    scalar = getattr(wp, dtype.__name__)  # A bare np.float64 is a plain number, so a float32.
    interpreted = [float(function(*map(scalar, row))) for row in zip(*arguments, strict=True)]
    assert_identical(evaluate(name, *arguments), interpreted)
