"""Python and NumPy data as the components of an array. Floats may round; nothing else changes."""

import math
import sys
from typing import Any

import numpy as np

from treadle import _logs
from treadle._arrays import moves
from treadle._arrays.memory import Memory, borrow, on_gpu
from treadle._arrays.records import records
from treadle._types import (
    FLOAT_TYPES,
    INT_TYPES,
    ScalarType,
    bfloat16,
    brain_float,
    is_struct_type,
    plain_number,
    scalar_from_numpy,
    type_name,
)
from treadle._types.jax_values import refuse_tracer


def _exact_numbers(parameter: str, data: object) -> Memory:
    """Python's own numbers, for data that no one NumPy type holds."""
    items = np.array(data, dtype=object)
    numbers = [plain_number(item) for item in items.flat]
    if None in numbers:
        raise TypeError(f"`{parameter}` must hold numbers, not {items.flat[numbers.index(None)]!r}")
    return np.array(numbers, dtype=object).reshape(items.shape)


def _is_on_gpu(data: object) -> bool:
    try:
        return hasattr(data, "__cuda_array_interface__")
    except (RuntimeError, TypeError):  # NumPy's way to the elements will say what is wrong.
        return False


def _read(parameter: str, data: Any) -> Memory:
    refuse_tracer(data)
    is_remote = type(data) not in (np.ndarray, list, float, int) and _is_on_gpu(data)
    if (is_remote or not hasattr(data, "__array__")) and (shared := borrow(data)) is not None:
        return moves.on_host(shared, f"converting `{parameter}`") if on_gpu(shared) else shared
    try:
        numbers = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"`{parameter}` must be numbers in rows of equal length") from error
    except TypeError:  # NumPy finds the type of our `bfloat16` values, but cannot store them.
        return _exact_numbers(parameter, data).astype(bfloat16._numpy_)
    if numbers.dtype.kind in "OSU":
        return _exact_numbers(parameter, data)
    if isinstance(data, list | tuple) and numbers.dtype == float and (abs(numbers) >= 2**53).any():
        # NumPy makes floats of a list with both 1 and 2**63, or with 1.0 and any large integer.
        return _exact_numbers(parameter, data)
    return numbers


def _inferred(numbers: Memory) -> ScalarType:
    if numbers.dtype != object:
        return scalar_from_numpy(numbers.dtype.newbyteorder("="))
    if any(isinstance(number, float) for number in numbers.flat):
        return scalar_from_numpy(np.float64)
    return scalar_from_numpy(np.uint64 if (numbers >= 2**63).any() else np.int64)


def _to_floats(parameter: str, numbers: Memory, scalar: ScalarType) -> Memory:
    try:
        with np.errstate(all="ignore", over="raise"):
            if scalar is not bfloat16:
                return numbers.astype(scalar._numpy_)
            wide = numbers.astype(np.float64)
            if (np.isinf(narrow := brain_float.rounded(wide)) != np.isinf(wide)).any():
                raise OverflowError
            return narrow
    except (FloatingPointError, OverflowError):
        largest = max(
            (number for number in numbers.ravel().tolist() if abs(number) < math.inf), key=abs
        )
        raise OverflowError(
            f"`{parameter}` holds {largest}, which does not fit in {scalar.__name__}; "
            "use a wider dtype"
        ) from None


def _to_integers(parameter: str, numbers: Memory, scalar: ScalarType) -> Memory:
    if numbers.dtype.kind not in "iu":
        with np.errstate(invalid="ignore"):
            fractional = numbers[numbers % 1 != 0]
        if fractional.size:
            raise TypeError(
                f"`{parameter}` holds {fractional[0]}, which {scalar.__name__} cannot; "
                "round it first, or use a float dtype"
            )
    if numbers.size:
        for number in (int(numbers.min()), int(numbers.max())):
            if scalar(number).value != number:
                raise OverflowError(
                    f"`{parameter}` holds {number}, which does not fit in {scalar.__name__}; "
                    "use a wider dtype, or convert the data first"
                )
    return numbers.astype(scalar._numpy_)


def _wrapped(parameter: str, numbers: Memory, scalar: ScalarType) -> Memory:
    """Warp's libraries convert what `numpy.empty` gave them and never read it, so under `as_warp`
    this cannot be an error."""
    try:
        return _to_integers(parameter, numbers, scalar)
    except OverflowError as error:
        _logs.warn(f"{error}. It has wrapped round", RuntimeWarning, stacklevel=6)
        return numbers.astype(scalar._numpy_)


def components(parameter: str, data: object, scalar: ScalarType | None) -> Memory:
    """`data` as `scalar`, or in the type that NumPy finds for it. May be a view of `data`."""
    numbers = _read(parameter, data)
    scalar = scalar or _inferred(numbers)
    if np.can_cast(numbers.dtype, scalar._numpy_):
        return numbers.astype(scalar._numpy_, copy=False)
    if scalar is bfloat16 and numbers.dtype == np.uint16 and numbers.ndim:
        return numbers.view(brain_float.numpy_dtype())  # Warp's programs keep its bits so.
    if brain_float.is_bfloat16(numbers.dtype):
        numbers = numbers.astype(np.float32)
    is_narrowed = numbers is data and numbers.dtype.kind in "iu" and scalar in INT_TYPES
    if is_narrowed and sys.modules.get("warp") is sys.modules["treadle"]:
        return _wrapped(parameter, numbers, scalar)
    if numbers.dtype.kind not in "iufO":
        raise TypeError(f"`{parameter}` must hold real numbers, not {numbers.dtype}")
    convert = _to_floats if scalar in FLOAT_TYPES else _to_integers
    return convert(parameter, numbers, scalar)


def elements(parameter: str, data: object, dtype: Any) -> Memory:
    """The components or records for an array of `dtype`, which may be None."""
    if is_struct_type(dtype):
        return records(parameter, data, dtype)
    return components(parameter, data, dtype and dtype._wp_scalar_type_)


def one_element(value: object, dtype: Any) -> Memory:
    """A fill value: one number for every component, or the components of one element."""
    if is_struct_type(dtype) and plain_number(value) == 0:
        return np.zeros((), dtype._numpy_)
    numbers = elements("value", value, dtype)
    if numbers.ndim == 0:
        return numbers
    if not dtype._shape_ or numbers.shape not in (dtype._shape_, (dtype._length_,)):
        expected = f"a number or a {type_name(dtype)}" if dtype._shape_ else "a number"
        expected = f"one {type_name(dtype)}" if is_struct_type(dtype) else expected
        raise ValueError(f"`value` must be {expected}, but its shape is {numbers.shape}")
    return numbers.reshape(dtype._shape_).copy()
