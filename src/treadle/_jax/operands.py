"""Turns the arguments of a call into operands of exactly their parameters' types.

An array must have the parameter's dtype, unless it is weakly typed. Values that are passed by value
and are not JAX arrays convert as they do in `launch`.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from treadle._fields.field import Field
from treadle._jax.narrowing import narrow
from treadle._runtime.arguments import convert_argument
from treadle._types import (
    ArrayType,
    Composite,
    ScalarValue,
    int64,
    type_name,
    type_of,
    uint64,
    vector,
)
from treadle._types.brain_float import kind_of
from treadle._types.conversion import COMPLAINTS, describe, restated
from treadle._types.jax_values import unpacking_remedy
from treadle._types.pytrees import has_x64


def to_operand(value: Any, declared: Any, blame: str) -> Any:
    """A JAX or NumPy array for a parameter of type `declared`. Errors start with `blame`."""
    if isinstance(value, Field):
        raise TypeError(f"{blame}: a field would lose its coordinates here; pass its `.ndarray`")
    is_array = isinstance(declared, ArrayType)
    dtype = (declared.dtype if is_array else declared)._numpy_
    if declared in (int64, uint64) and not has_x64():
        return _in_halves(value, declared, blame)
    if dtype.itemsize == 8:
        check_x64(dtype, blame)
    if not is_array:
        return _by_value(value, declared, blame)
    if isinstance(value, jax.Array):
        _check_array_shape(value.shape, declared, blame)
        return _from_jax(value, dtype, blame)
    if isinstance(value, Composite | ScalarValue) or not _is_host_array(value):
        remedy = unpacking_remedy(value) or "pass a JAX or NumPy array"
        raise TypeError(f"{blame}: expected an {declared}, but got {describe(value)}; {remedy}")
    # One of ours is copied, since JAX may read it after it has changed.
    array = np.array(value) if isinstance(type_of(value), ArrayType) else np.asarray(value)
    _check_array_shape(array.shape, declared, blame)
    return _from_numpy(array, dtype, blame)


def _in_halves(value: Any, declared: Any, blame: str) -> Any:
    """A 64-bit integer as two 32-bit words, so that ids such as `HashGrid.id` need no x64."""
    if not isinstance(value, jax.Array):
        return _by_value(value, declared, blame).reshape(1).view(np.uint32)
    if value.shape:
        raise _wrong_value(f"an array of shape {value.shape}", declared, blame)
    if value.dtype not in (np.int32, np.uint32):
        raise _wrong_dtype(value.dtype, np.dtype(f"{declared._numpy_.kind}4"), blame)
    if declared is uint64:
        value = narrow(value, np.dtype(np.uint32), blame)
    return jnp.stack([value, jnp.where(value < 0, ~jnp.zeros_like(value), 0)])


def check_x64(dtype: np.dtype[Any], blame: str) -> None:
    """Refuse a 64-bit type where JAX would quietly put a 32-bit one in its place."""
    if jax.dtypes.canonicalize_dtype(dtype) != dtype:
        raise TypeError(
            f"{blame}: JAX has no {dtype} while its 64-bit types are off; call "
            "`jax.config.update('jax_enable_x64', True)` first, or declare a 32-bit type"
        )


def _is_host_array(value: Any) -> bool:
    return hasattr(value, "__array__") or hasattr(value, "__array_interface__")


def _check_array_shape(shape: tuple[Any, ...], declared: ArrayType, blame: str) -> None:
    ndim, components = declared.ndim, declared.dtype._shape_
    assert ndim is not None
    if len(shape) >= ndim and shape[ndim:] == components:
        return
    expected = ", ".join([*"ijkl"[:ndim], *map(str, components)])
    remedy = "reshape it"
    if len(shape) > ndim + len(components):
        remedy += ", or map over the extra axes with `jax.vmap`"
    raise TypeError(
        f"{blame}: an {declared} is a {ndim + len(components)}-D JAX array of shape ({expected}), "
        f"but got shape {shape}; {remedy}"
    )


def _from_jax(value: Any, dtype: np.dtype[Any], blame: str) -> Any:
    if value.dtype == dtype:
        return value
    if jax.typeof(value).weak_type:
        if kind_of(dtype) in "bf" and kind_of(value.dtype) in "iuf":
            return jax.lax.convert_element_type(value, dtype)
        if value.dtype.kind in "iu":
            return narrow(value, dtype, blame)
    raise _wrong_dtype(value.dtype, dtype, blame)


def _from_numpy(array: np.ndarray[Any, Any], dtype: np.dtype[Any], blame: str) -> Any:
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
            raise _wrong_value(f"an array of shape {value.shape}", declared, blame)
        return _from_jax(value, declared._numpy_, blame)
    if isinstance(value, list | tuple) and _holds_jax_arrays(value):
        if (len(value),) != shape[:1]:
            raise _wrong_value(f"a list of {len(value)}", declared, blame)
        scalar = declared._wp_scalar_type_
        item_type = vector(shape[1], scalar) if len(shape) == 2 else scalar
        return jnp.stack([_by_value(item, item_type, blame) for item in value])
    try:
        return np.array(convert_argument(value, declared, written=False))
    except COMPLAINTS as error:
        raise restated(error, blame) from None


def _holds_jax_arrays(items: Any) -> bool:
    return any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(items))


def _wrong_value(actual: str, declared: Any, blame: str) -> TypeError:
    wanted = f"numbers of shape {declared._shape_}" if declared._shape_ else "one number"
    return TypeError(f"{blame}: expected {type_name(declared)}, but got {actual}; pass {wanted}")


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
