"""What each builtin must compute, as tables that several tests read.

Each module in this package covers one topic, and is found by being here. It defines either or
both of:

    CASES = [Case(wp.dot, np.dot, vec(3), vec(3), dtypes=NUMBERS), ...]
    ELSEWHERE = {"tid": "frontend/test_arrays.py::test_name", ...}

`ELSEWHERE` is for builtins that are not functions of their arguments' values alone.
"""

import importlib
import pkgutil
import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import treadle as wp

FLOATS = (wp.float64, wp.float32, wp.float16)
INTEGERS = (wp.int64, wp.uint8)
NUMBERS = (*FLOATS, *INTEGERS)


@dataclass(frozen=True)
class Argument:
    """A run-time argument: `type(dtype)` is its type, and `draw(rng)` one sample of it."""

    type: Callable
    draw: Callable

    def sample(self, rng, dtype, count):
        component = np.dtype(wp.dtype_to_numpy(self.type(dtype)._wp_scalar_type_))
        values = np.array([self.draw(rng) for _ in range(count)])
        if values.dtype.kind == "f" and component.kind in "iu":
            # Spread out, and away from zero, so that they can divide.
            values = np.sign(values) * np.ceil(2 * np.abs(values))
            values = np.abs(values) if component.kind == "u" else values
        return values.astype(component)


def scalar(low=-2.0, high=2.0):
    return Argument(lambda dtype: dtype, lambda rng: rng.uniform(low, high))


def vec(length, low=-2.0, high=2.0):
    return Argument(
        lambda dtype: wp.types.vector(length, dtype), lambda rng: rng.uniform(low, high, length)
    )


def mat(rows, columns, low=-2.0, high=2.0):
    return Argument(
        lambda dtype: wp.types.matrix((rows, columns), dtype),
        lambda rng: rng.uniform(low, high, (rows, columns)),
    )


def unit(rng, length):
    direction = rng.normal(size=length)
    return direction / np.linalg.norm(direction)


def quat():
    """A unit quaternion."""
    return Argument(wp.types.quaternion, lambda rng: unit(rng, 4))


def transform():
    return Argument(wp.types.transformation, lambda rng: [*rng.uniform(-2, 2, 3), *unit(rng, 4)])


def drawn(argument, draw):
    """An argument of the same type, whose samples come from `draw(rng)`."""
    return Argument(argument.type, draw)


def fixed(type, draw):
    """An argument whose type does not follow the case's dtype."""
    return Argument(lambda _: type, draw)


DTYPE = object()
"""As an argument, stands for the dtype under test."""


class Case:
    """`builtin(*arguments)` must equal `reference(*arguments)`, for each of `dtypes`.

    An argument that is not an `Argument` is a compile-time constant. The reference gets one
    sample at a time, as NumPy float64 or int64 values, and returns an array, a number or a tuple
    of them. Samples keep away from points where the builtin is not smooth.

    `call` is a `@wp.func` to run instead of the builtin, such as one that returns what the builtin
    changes in place. Results may be `ulps` roundings from the reference, at the scale of the
    largest of them or of 1. `differentiable` is False where finite differences make no sense.
    """

    def __init__(
        self, builtin, reference, *arguments, dtypes=FLOATS, call=None, ulps=32, differentiable=True
    ):
        self.builtin, self.reference, self.arguments = builtin, reference, arguments
        self.dtypes, self.call, self.ulps = dtypes, call or builtin, ulps
        self.differentiable = differentiable

    @property
    def name(self):
        return self.builtin.__name__

    @property
    def inputs(self):
        return [each for each in self.arguments if isinstance(each, Argument)]

    def samples(self, dtype, count):
        """One array of `count` samples for each run-time argument."""
        rng = np.random.default_rng(zlib.crc32(self.name.encode()))
        return [each.sample(rng, dtype, count) for each in self.inputs]

    def filled(self, dtype, values):
        """All the arguments, given the run-time ones."""
        values = iter(values)
        return [
            next(values) if isinstance(each, Argument) else dtype if each is DTYPE else each
            for each in self.arguments
        ]


def topics():
    """Each table's module, by name."""
    names = [module.name for module in pkgutil.iter_modules(__path__)]
    return {name: importlib.import_module(f"{__name__}.{name}") for name in names}
