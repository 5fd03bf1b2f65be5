"""Converts an integer that is not known yet, and fails the call if it does not fit."""

import functools
from typing import Any

import numpy as np

from treadle import _settings
from treadle._functional.launch import PureLaunch
from treadle._functional.signature import Role
from treadle._kernel import Kernel, kernel
from treadle._types import ArrayType, scalar_from_numpy


def narrowing(source: np.dtype[Any], target: np.dtype[Any], blame: str) -> PureLaunch:
    """Its operand and its result have the shape (1,)."""
    program = _checked_copy(source, target, blame)._program()
    return PureLaunch(program, (Role.INPUT, Role.OUTPUT), (1,), ((1,),), _settings.in_force)


@functools.cache
def _checked_copy(source: np.dtype[Any], target: np.dtype[Any], blame: str) -> Kernel:
    low = max(np.iinfo(source).min, np.iinfo(target).min)
    high = min(np.iinfo(source).max, np.iinfo(target).max)
    message = f"{blame}: the value does not fit in {target}; declare a wider type"
    scalar: Any = scalar_from_numpy(target)
    Values: Any = ArrayType(scalar_from_numpy(source), 1)
    Narrowed: Any = ArrayType(scalar, 1)

    def narrow_integer(value: Values, narrowed: Narrowed) -> None:
        assert low <= value[0] and value[0] <= high, message
        narrowed[0] = scalar(value[0])

    return kernel(narrow_integer)
