"""Gives a weakly typed integer the type of its parameter, and fails the call if it does not fit.

`jit` turns a Python int into a traced int32 or int64. JAX's own conversion from there wraps around
in silence, and the value is unknown until the program runs, so a small kernel checks it then.
"""

from typing import Any

import jax
import numpy as np

from treadle._functional.narrowing import narrowing
from treadle._jax import primitive


def narrow(value: Any, dtype: np.dtype[Any], blame: str) -> Any:
    if np.can_cast(value.dtype, dtype):
        return jax.lax.convert_element_type(value, dtype)
    if value.ndim:
        return jax.vmap(lambda part: narrow(part, dtype, blame))(value)
    (narrowed,) = primitive.bind(narrowing(value.dtype, dtype, blame), [value.reshape(1)])
    return narrowed.reshape(())
