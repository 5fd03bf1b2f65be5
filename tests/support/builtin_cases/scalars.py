"""Scalar builtins. The accuracy of the elementary functions is measured in a test of its own."""

import numpy as np
from scipy import special

import treadle as wp
from support.builtin_cases import INTEGERS, NUMBERS, Case, drawn, fixed, mat, quat, scalar, vec

X, POSITIVE, WITHIN_ONE = scalar(), scalar(0.3, 3.0), scalar(-0.9, 0.9)
BOOL = fixed(wp.bool, lambda rng: rng.random() < 0.5)
SPECIAL = drawn(vec(2), lambda rng: rng.choice([1.5, -2.0, 0.0, np.inf, -np.inf, np.nan], 2))


def smoothstep(a, b, x):
    t = np.clip((x - a) / (b - a), 0, 1)
    return 3 * t**2 - 2 * t**3


def lerp(a, b, t):
    return a + t * (b - a)


CASES = [
    *[
        Case(builtin, reference, argument, ulps=4)
        for builtin, reference, argument in [
            (wp.sin, np.sin, X),
            (wp.cos, np.cos, X),
            (wp.tan, np.tan, WITHIN_ONE),
            (wp.asin, np.arcsin, WITHIN_ONE),
            (wp.acos, np.arccos, WITHIN_ONE),
            (wp.atan, np.arctan, X),
            (wp.sinh, np.sinh, X),
            (wp.cosh, np.cosh, X),
            (wp.tanh, np.tanh, X),
            (wp.asinh, np.arcsinh, X),
            (wp.acosh, np.arccosh, scalar(1.2, 5)),
            (wp.atanh, np.arctanh, WITHIN_ONE),
            (wp.expm1, np.expm1, X),
            (wp.log1p, np.log1p, POSITIVE),
            (wp.lgamma, special.gammaln, scalar(2.5, 12)),
            (wp.exp, np.exp, X),
            (wp.log, np.log, POSITIVE),
            (wp.log2, np.log2, POSITIVE),
            (wp.log10, np.log10, POSITIVE),
            (wp.sqrt, np.sqrt, POSITIVE),
            (wp.cbrt, np.cbrt, POSITIVE),
            (wp.erf, special.erf, X),
            (wp.erfc, special.erfc, X),
            (wp.erfinv, special.erfinv, WITHIN_ONE),
            (wp.erfcinv, special.erfcinv, scalar(0.1, 1.9)),
            (wp.degrees, np.degrees, X),
            (wp.radians, np.radians, scalar(-200, 200)),
            (wp.floor, np.floor, X),
            (wp.ceil, np.ceil, X),
            (wp.trunc, np.trunc, X),
            (wp.rint, np.rint, X),
            (wp.round, lambda x: np.trunc(x + np.copysign(0.5, x)), X),
            (wp.frac, lambda x: np.modf(x)[0], X),
        ]
    ],
    Case(wp.hypot, np.hypot, X, X, ulps=4),
    Case(wp.atan2, np.arctan2, X, X, ulps=4),
    Case(wp.pow, np.power, POSITIVE, X, ulps=4),
    Case(wp.copysign, np.copysign, X, X),
    Case(wp.smoothstep, smoothstep, scalar(-2, -1), scalar(1, 2), X),
    *[Case(wp.lerp, lerp, each, each, X) for each in (X, vec(3), mat(2, 3), quat())],
    *[Case(wp.abs, np.abs, each, dtypes=NUMBERS) for each in (X, vec(3))],
    *[Case(wp.sign, np.sign, each, dtypes=NUMBERS) for each in (X, vec(3))],
    *[Case(wp.min, np.minimum, each, each, dtypes=NUMBERS) for each in (X, vec(3))],
    *[Case(wp.max, np.maximum, each, each, dtypes=NUMBERS) for each in (X, vec(3))],
    Case(wp.min, np.min, vec(5), dtypes=NUMBERS),
    Case(wp.max, np.max, vec(5), dtypes=NUMBERS),
    Case(wp.clamp, np.clip, X, scalar(-1, 0), scalar(0, 1), dtypes=NUMBERS),
    Case(wp.clamp, np.clip, vec(3), scalar(-1, 0), scalar(0, 1), dtypes=NUMBERS),
    Case(wp.clamp, np.clip, vec(3), vec(3, -1, 0), vec(3, 0, 1), dtypes=NUMBERS),
    Case(wp.step, lambda x: np.heaviside(-x, 0), X, dtypes=NUMBERS),
    Case(
        wp.nonzero,
        np.count_nonzero,
        drawn(X, lambda rng: rng.choice([0.0, 1.5, -1.0])),
        dtypes=NUMBERS,
        differentiable=False,
    ),
    Case(wp.block_dim, lambda: 1, dtypes=(wp.float32,)),
    Case(wp.where, np.where, BOOL, vec(2), vec(2), dtypes=NUMBERS),
    Case(wp.isnan, lambda a: np.isnan(a).any(), SPECIAL, differentiable=False),
    Case(wp.isinf, lambda a: np.isinf(a).any(), SPECIAL, differentiable=False),
    Case(wp.isfinite, lambda a: np.isfinite(a).all(), SPECIAL, differentiable=False),
    Case(wp.bit_count, lambda x: np.binary_repr(x).count("1"), scalar(0, 60), dtypes=INTEGERS),
    Case(wp.cast, lambda x, _: np.float32(x).view(np.int32), X, wp.int32, dtypes=(wp.float32,)),
]
