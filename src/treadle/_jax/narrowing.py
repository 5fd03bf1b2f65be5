"""Gives a weakly typed integer the type of its parameter, and fails the call if it does not fit.

`jit` turns a Python int into a traced int32 or int64. JAX's own conversion from there wraps around
in silence, and the value is unknown until the program runs, so a small kernel checks it then.
"""

import functools
from typing import Any

import jax
import numpy as np

from treadle import _settings
from treadle._jax import primitive
from treadle._jax.launch import JaxLaunch
from treadle._jax.signature import Role
from treadle._kernel import Kernel, kernel
from treadle._types import ArrayType, scalar_from_numpy


def narrow(value: Any, dtype: np.dtype[Any], blame: str) -> Any:
    if np.can_cast(value.dtype, dtype):
        return jax.lax.convert_element_type(value, dtype)
    if value.ndim:
        return jax.vmap(lambda part: narrow(part, dtype, blame))(value)
    program = _checked_copy(value.dtype, dtype, blame)._program()
    launch = JaxLaunch(program, (Role.INPUT, Role.OUTPUT), (1,), ((1,),), _settings.in_force)
    (narrowed,) = primitive.bind(launch, [value.reshape(1)])
    return narrowed.reshape(())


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
