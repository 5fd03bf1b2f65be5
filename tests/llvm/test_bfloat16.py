"""bfloat16 against exact arithmetic. LLVM sees only integers and float32."""

from fractions import Fraction
from typing import Any

import ml_dtypes
import numpy as np
import pytest

import treadle as wp
from support.oracle import LANES, settings

BF16 = np.dtype(ml_dtypes.bfloat16)
EVERY = np.arange(2**16, dtype=np.uint16).view(BF16)
RISING = EVERY[: 0x7F80 + 1].astype(np.float64)
RISING[-1] = 2.0**128  # Where the next number would be, had infinity not taken its place.


def nearest(exact):
    """By search, so that it shares nothing with the code."""
    size = abs(Fraction(exact))
    above = min(int(np.searchsorted(RISING, float(size))), 0x7F80)
    near = range(max(above - 1, 0), min(above + 1, 0x7F80) + 1)
    best = min(near, key=lambda k: (abs(Fraction(RISING[k]) - size), k & 1))
    return float(EVERY[best]) * (-1 if exact < 0 else 1)


def launched(kernel, size, *args):
    """The last argument, as floats, which every width must agree on."""
    results = []
    for lanes in LANES:
        out = args[-1].copy()
        with settings(lanes=lanes):
            wp.launch(kernel, size, [*args[:-1], out])
        with np.errstate(invalid="ignore"):
            results.append(out.astype(np.float64))
        np.testing.assert_array_equal(results[-1], results[0])
    return results[0]


@wp.kernel
def convert(a: wp.array[Any], out: wp.array[Any]):
    out[wp.tid()] = out.dtype(a[wp.tid()])


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64, np.uint64])
def test_conversions_round_once(dtype):
    ties = (RISING[:-1] + RISING[1:])[np.r_[0:40, 40:0x7F80:97, 0x7F7F]] / 2
    if np.dtype(dtype).kind == "f":
        ties = ties.astype(dtype)
        values = np.concatenate([ties, np.nextafter(ties, np.inf), -np.nextafter(ties, 0)])
    else:
        ties = ties[(ties > 256) & (ties < np.iinfo(dtype).max)].astype(dtype)
        values = np.concatenate([ties, ties + 1, ties - 1, ~ties, ~ties + 2])
    expected = list(map(nearest, values.tolist()))
    assert launched(convert, len(values), values, np.zeros(len(values), BF16)).tolist() == expected
    assert [wp.bfloat16(value).value for value in values.tolist()] == expected


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int32])
def test_conversions_to_other_types_are_those_of_float32(dtype):
    out = np.zeros(len(EVERY), dtype)
    expected = launched(convert, len(EVERY), EVERY.astype(np.float32), out)
    np.testing.assert_array_equal(launched(convert, len(EVERY), EVERY, out), expected)


def test_arithmetic_rounds_each_step():
    @wp.kernel
    def kernel(a: wp.array[wp.bfloat16], b: wp.array[wp.bfloat16], out: wp.array2d[wp.bfloat16]):
        i = wp.tid()
        out[i, 0], out[i, 1], out[i, 2] = a[i] - b[i], a[i] / b[i], a[i] * b[i] + 1.0
        out[i, 3] = wp.where(a[i] < b[i], wp.abs(-a[i]), wp.floor(b[i]))

    rng = np.random.default_rng(0)
    a, b = (rng.normal(size=(2, 300)) * 2.0 ** rng.choice([-66, 0, 3], (2, 300))).astype(BF16)
    pairs = zip(map(Fraction, a.tolist()), map(Fraction, b.tolist()), strict=True)
    expected = [
        [nearest(x - y), nearest(x / y), nearest(nearest(x * y) + 1), abs(x) if x < y else y // 1]
        for x, y in pairs
    ]
    assert launched(kernel, 300, a, b, np.zeros((300, 4), BF16)).tolist() == expected


def test_sums_are_exact_and_extrema_reach_past_float16():
    @wp.kernel
    def sums(a: wp.array[wp.bfloat16], out: wp.array[wp.bfloat16]):
        i = wp.tid()
        out[i * i % 3] += a[i]
        out[2] += a[i]

    @wp.kernel
    def greatest(a: wp.array[wp.bfloat16], out: wp.array[wp.bfloat16]):
        wp.atomic_max(out, wp.tid() * wp.tid() % 3, a[wp.tid()])

    a = np.random.default_rng(0).normal(size=3000).astype(BF16)
    a[[1, 2]] = 2.0**125, -(2.0**125)
    terms = list(map(Fraction, a.tolist()))
    thirds = sum(terms[::3])
    expected = list(map(nearest, [thirds, sum(terms) - thirds, sum(terms)]))
    assert launched(sums, 3000, a, np.zeros(3, BF16)).tolist() == expected
    assert launched(greatest, 3000, a, np.zeros(3, BF16)).tolist() == [max(terms[::3]), 2.0**125, 0]


@wp.kernel
def wave(x: wp.array[wp.bfloat16], scale: wp.bfloat16, y: wp.array[wp.bfloat16]):
    i = wp.tid()
    y[i] = scale * wp.sin(x[i]) * x[0]


def test_a_tape_differentiates_it():
    x = wp.array([1.0, 0.5, 0.25], wp.bfloat16, requires_grad=True)
    y = wp.zeros_like(x)
    with wp.Tape() as tape:
        wp.launch(wave, 3, [x, 2.0, y])
    tape.backward(grads={y: wp.ones_like(y)})
    expected = 2 * np.cos([1.0, 0.5, 0.25])
    expected[0] += 2 * np.sin([1.0, 0.5, 0.25]).sum()
    np.testing.assert_allclose(x.grad.numpy().astype(float), expected, rtol=2**-6)
