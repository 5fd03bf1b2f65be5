"""A quotient of integer constants is truncated among integers, and true where it meets a float."""

import numpy as np
import pytest

from support.oracle import load, run

SOURCE = """
    ONE, TWO = 1, 2

    @wp.struct
    class Body:
        mass: float

    @wp.func
    def same(x: float):
        return x

    @wp.func
    def half() -> float:
        return 1 / 2

    @wp.kernel
    def kernel(x: float, wide: wp.float64, n: int, out: wp.array[wp.float64]):
        named = ONE / TWO
        result = {}
        out[0] = wp.float64(result)
"""


def value_of(folder, expression):
    return run(load(folder, SOURCE.format(expression)).kernel, 1, 4.0, 3.0, 5, np.zeros(1))[0]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("1 / 2 * x * x", 8),
        ("named * x", 2),
        ("x * (ONE / TWO)", 2),
        ("-(1 / 2) * x", -2),
        ("-1 / 2 * x", -2),
        ("(1 + 1 / 2) * x", 6),
        ("1 / 2 / 2 * x", 1),
        ("1 / (1 / 2) * x", 8),
        ("(1 / 2) ** 2 * x", 1),
        ("16 ** (1 / 2) * x", 16),
        ("x ** (1 / 2)", 2),
        ("x / (1 / 2)", 8),
        ("x * x + 1 / 2", 16.5),
        ("x - 1 / 2 * x", 2),
        ("1 / 2 * 3.0", 1.5),
        ("3.0 * (1 / 2)", 1.5),
        ("1 / 3 * wide", 1 / 3 * 3.0),
        ("wide * 0.0 + 1 / 3", 1 / 3),
        ("wp.sqrt(9 / 4)", 1.5),
        ("wp.min(x, 3 / 2)", 1.5),
        ("wp.max(1 / 4, 1 / 2) * x", 2),
        ("wp.abs(-1 / 2) * x", 2),
        ("wp.lerp(0.0, x, 1 / 4)", 1),
        ("wp.where(n > 0, 1 / 2, x)", 0.5),
        ("1 / 2 if n > 0 else x", 0.5),
        ("1 / 2 if n > 0 else 1.0", 0.5),
        ("same(1 / 2)", 0.5),
        ("half()", 0.5),
        ("Body(3 / 2).mass", 1.5),
        ("wp.vec3(1 / 2, 3 / 2, 0)[1]", 1.5),
        ("wp.mat22(1 / 2)[1, 1]", 0.5),
        ("(wp.vec2(x) * (1 / 2))[0]", 2),
        ("(1 / 2, 3 / 2)[1] * x", 6),
        ("x < 9 / 2", 1),
        ("0.25 < 1 / 2", 1),
        ("wp.tile_arange(0.0, 2.0, 1 / 2)[1]", 0.5),
    ],
)
def test_it_is_true_where_it_meets_a_float(tmp_path, expression, expected):
    assert value_of(tmp_path, expression) == expected


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("7 / 2", 3),
        ("float(7 / 2)", 3),
        ("float(7 / 2) * x", 12),
        ("float(7 / 2 * 2)", 6),
        ("int(7 / 2) * 2", 6),
        ("7 // 2 * x", 12),
        ("7 / 2 * n", 15),
        ("n == 11 / 2", 1),
        ("7 / 2 == 3", 1),
        ("(7 / 2 << 1) * x", 24),
        ("wp.vec3i(7 / 2)[0]", 3),
        ("wp.vec4(1.0, 2.0, 3.0, 4.0)[7 / 2]", 4),
        ("len(wp.zeros(7 / 2, dtype=float))", 3),
        ("wp.tile_arange(7 / 2, dtype=int).shape[0]", 3),
        ("wp.tile_full(2, 7 / 2, dtype=float)[1]", 3),
        ("(2**62 + 2) / 2 - 2**61", 1),
    ],
)
def test_it_is_truncated_among_integers_and_in_a_cast(tmp_path, expression, expected):
    assert value_of(tmp_path, expression) == expected


def test_it_is_true_when_it_is_stored_or_added_to_a_float(tmp_path):
    source = """
        @wp.kernel
        def kernel(x: float, out: wp.array[float]):
            out[0] = 1 / 2
            out[1] += 3 / 2
            x *= 1 / 4
            out[2] = x
            x = 5 / 2
            out[3] = x
    """
    out = run(load(tmp_path, source).kernel, 1, 4.0, np.zeros(4, np.float32))
    assert out.tolist() == [0.5, 1.5, 1, 2.5]
