import numpy as np

import treadle as wp
from support.builtin_cases import INTEGERS, NUMBERS, Case, drawn, mat, quat, scalar, vec

X, DIVISOR = scalar(-4, 4), scalar(0.5, 2)
EACH_SHAPE = (X, vec(3), mat(2, 3))


def shift_count(argument):
    return drawn(argument, lambda rng: rng.integers(0, 7, np.shape(argument.draw(rng))))


def away_from_multiples(rng):
    """A dividend that is not near a multiple of any `NEAR_TWO`, where quotients jump."""
    return 2 * rng.integers(-3, 3) + rng.uniform(0.5, 1.5)


DIVIDEND, NEAR_TWO = drawn(X, away_from_multiples), scalar(1.95, 2.05)

CASES = [
    *[Case(wp.add, np.add, each, each, dtypes=NUMBERS) for each in EACH_SHAPE],
    *[Case(wp.sub, np.subtract, each, each, dtypes=NUMBERS) for each in EACH_SHAPE],
    *[Case(wp.mul, np.multiply, X, each, dtypes=NUMBERS) for each in EACH_SHAPE],
    *[Case(wp.neg, np.negative, each, dtypes=NUMBERS) for each in EACH_SHAPE],
    Case(wp.pos, np.positive, vec(3), dtypes=NUMBERS),
    Case(wp.add, np.add, quat(), quat()),
    Case(wp.mul, np.matmul, mat(2, 3), mat(3, 4), dtypes=NUMBERS),
    Case(wp.mul, np.matmul, mat(2, 3), vec(3), dtypes=NUMBERS),
    Case(wp.mul, np.matmul, vec(2), mat(2, 3), dtypes=NUMBERS),
    *[Case(wp.div, np.divide, each, DIVISOR) for each in (*EACH_SHAPE, quat())],
    Case(wp.div, np.divide, X, vec(3, 0.5, 2)),
    Case(wp.div, lambda a, b: np.trunc(a / b), vec(3, -9, 9), DIVISOR, dtypes=INTEGERS),
    Case(wp.div_approx, np.divide, vec(3), DIVISOR),
    Case(wp.floordiv, np.floor_divide, DIVIDEND, NEAR_TWO, dtypes=NUMBERS),
    Case(wp.mod, np.fmod, DIVIDEND, NEAR_TWO, dtypes=NUMBERS),
    *[
        Case(builtin, reference, *arguments, dtypes=INTEGERS)
        for each in EACH_SHAPE
        for builtin, reference, *arguments in [
            (wp.bit_and, np.bitwise_and, each, each),
            (wp.bit_or, np.bitwise_or, each, each),
            (wp.bit_xor, np.bitwise_xor, each, each),
            (wp.lshift, np.left_shift, each, shift_count(each)),
            (wp.rshift, np.right_shift, each, shift_count(each)),
            (wp.invert, np.invert, each),
        ]
    ],
    Case(wp.unot, np.logical_not, drawn(X, lambda rng: rng.integers(3)), dtypes=INTEGERS),
]
