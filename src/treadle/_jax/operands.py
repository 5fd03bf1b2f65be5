"""Turns the arguments of a call into operands of exactly their parameters' types.

An array must have the parameter's dtype, unless it is weakly typed. Values that are passed by value
and are not JAX arrays convert as they do in `launch`.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from treadle._functional.framework import wrong_value
from treadle._jax.narrowing import narrow
from treadle._runtime.arguments import convert_argument
from treadle._types import (
    int64,
    uint64,
    vector,
)
from treadle._types.brain_float import kind_of
from treadle._types.conversion import COMPLAINTS, restated
from treadle._types.pytrees import has_x64


def by_value(value: Any, declared: Any, blame: str) -> Any:
    """A JAX or NumPy array for a parameter that is no array. Errors start with `blame`."""
    if declared in (int64, uint64) and not has_x64():
        return _in_halves(value, declared, blame)
    check_x64(declared._numpy_, blame)
    return _by_value(value, declared, blame)


def _in_halves(value: Any, declared: Any, blame: str) -> Any:
    """A 64-bit integer as two 32-bit words, so that ids such as `HashGrid.id` need no x64."""
    if not isinstance(value, jax.Array):
        return _by_value(value, declared, blame).reshape(1).view(np.uint32)
    if value.shape:
        raise wrong_value(f"an array of shape {value.shape}", declared, blame)
    if value.dtype not in (np.int32, np.uint32):
        raise _wrong_dtype(value.dtype, np.dtype(f"{declared._numpy_.kind}4"), blame)
    if declared is uint64:
        value = narrow(value, np.dtype(np.uint32), blame)
    return jnp.stack([value, jnp.where(value < 0, ~jnp.zeros_like(value), 0)])


def check_x64(dtype: np.dtype[Any], blame: str) -> None:
    """Refuse a 64-bit type where JAX would quietly put a 32-bit one in its place."""
    if dtype.itemsize == 8 and jax.dtypes.canonicalize_dtype(dtype) != dtype:
        raise TypeError(
            f"{blame}: JAX has no {dtype} while its 64-bit types are off; call "
            "`jax.config.update('jax_enable_x64', True)` first, or declare a 32-bit type"
        )


def from_jax(value: Any, dtype: np.dtype[Any], blame: str) -> Any:
    if value.dtype == dtype:
        return value
    if jax.typeof(value).weak_type:
        if kind_of(dtype) in "bf" and kind_of(value.dtype) in "iuf":
            return jax.lax.convert_element_type(value, dtype)
        if value.dtype.kind in "iu":
            return narrow(value, dtype, blame)
    raise _wrong_dtype(value.dtype, dtype, blame)


def from_numpy(array: np.ndarray[Any, Any], dtype: np.dtype[Any], blame: str) -> Any:
    if array.dtype == dtype:
        return array
    # `jit` would turn the array into this type before we saw it, and an eager call must agree.
    if array.dtype.kind not in "iuf" or jax.dtypes.canonicalize_dtype(array.dtype) != dtype:
        raise _wrong_dtype(array.dtype, dtype, blame)
    converted = array.astype(dtype)
    if dtype.kind != "f" and (changed := array[converted != array]).size:
        raise OverflowError(
            f"{blame}: {changed[0]} does not fit in {dtype}; pass smaller values, or change the "
            "parameter's type"
        )
    return converted


def _by_value(value: Any, declared: Any, blame: str) -> Any:
    shape = declared._shape_
    if isinstance(value, jax.Array):
        if value.shape != shape:
            raise wrong_value(f"an array of shape {value.shape}", declared, blame)
        return from_jax(value, declared._numpy_, blame)
    if isinstance(value, list | tuple) and holds_jax_arrays(value):
        if (len(value),) != shape[:1]:
            raise wrong_value(f"a list of {len(value)}", declared, blame)
        scalar = declared._wp_scalar_type_
        item_type = vector(shape[1], scalar) if len(shape) == 2 else scalar
        return jnp.stack([_by_value(item, item_type, blame) for item in value])
    try:
        return np.array(convert_argument(value, declared, written=False))
    except COMPLAINTS as error:
        raise restated(error, blame) from None


def holds_jax_arrays(items: Any) -> bool:
    return any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(items))


def _wrong_dtype(actual: Any, dtype: np.dtype[Any], blame: str) -> TypeError:
    if jnp.issubdtype(actual, jax.dtypes.prng_key):
        return TypeError(
            f"{blame}: expected dtype {dtype}, but got {actual}; draw a seed for `rand_init` from "
            "a random key with `jax.random.randint(key, (), 0, 2**31 - 1)`"
        )
    return TypeError(
        f"{blame}: expected dtype {dtype}, but got {actual}; convert it with `.astype('{dtype}')`, "
        "or change the parameter's type"
    )
