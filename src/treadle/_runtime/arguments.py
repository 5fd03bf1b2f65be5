"""The slow path for a launch's arguments: converts the unusual ones and explains the wrong ones.

Each function returns what the native launcher takes directly, or raises one of `COMPLAINTS`.
"""

import operator
import reprlib
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

import numpy as np

from treadle._runtime.arrays import array, as_argument
from treadle._types import (
    INT_TYPES,
    ArrayType,
    Composite,
    ScalarType,
    ScalarValue,
    plain_number,
    type_name,
    type_of,
)

COMPLAINTS = TypeError, ValueError, OverflowError

_MAX_AXES = 4
_MAX_EXTENT = 2**31 - 1


def _is_list(value: object) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim > 0
    return np.iterable(value) and not isinstance(value, str | bytes | Mapping | Set)


def _describe(value: object) -> str:
    if isinstance(value, array):
        return f"an {type_name(type_of(value))}"
    if isinstance(value, np.ndarray):
        return f"a NumPy array of shape {value.shape}"
    return reprlib.repr(value)


def launch_extents(dim: Any) -> tuple[int, ...]:
    """The extents that `dim` stands for. No axes at all make one thread."""
    try:
        extents = tuple(map(operator.index, dim if _is_list(dim) else (dim,)))
    except TypeError:
        raise TypeError(
            f"`dim` must be an integer or a sequence of integers, not {_describe(dim)}"
        ) from None
    if len(extents) > _MAX_AXES:
        raise ValueError(
            f"`dim` has {len(extents)} axes, but a launch has at most {_MAX_AXES}; merge some"
        )
    if any(extent < 0 for extent in extents):
        raise ValueError(f"`dim` must not be negative, but is {dim}")
    if any(extent > _MAX_EXTENT for extent in extents):
        raise ValueError(
            f"`dim` is {dim}, but an axis has at most 2**31 - 1 threads; split it into two axes"
        )
    return extents or (1,)


def argument_list(names: Sequence[str], inputs: Any, outputs: Any) -> list[object]:
    """`inputs` and then `outputs`, which must hold one argument for each of the `names`."""
    arguments: list[object] = []
    for option, values in ("inputs", inputs), ("outputs", outputs):
        # Iterating over one of these would pass its elements as the arguments.
        if isinstance(values, array | np.ndarray | Composite) or not _is_list(values):
            raise TypeError(
                f"`{option}` must be a list of arguments, not {_describe(values)}; "
                f"write {option}=[…]"
            )
        arguments += values
    if len(arguments) != len(names):
        missing = ", ".join(f"`{name}`" for name in names[len(arguments) :])
        raise TypeError(
            f"it takes {len(names)} argument{'s' * (len(names) != 1)} ({', '.join(names)}), but "
            f"`inputs` and `outputs` hold {len(arguments)}; "
            + (f"add {missing}" if missing else f"remove {len(arguments) - len(names)}")
        )
    return arguments


def convert_argument(value: object, expected: Any, written: bool) -> object:
    """`value` as an argument of the `expected` type."""
    if isinstance(expected, ArrayType):
        return _array(value, expected, written)
    if issubclass(expected, Composite):
        return _composite(value, expected)
    return _scalar(value, expected)


def _array(value: object, expected: ArrayType, written: bool) -> array:
    argument = as_argument(value, expected)
    if written and not argument._writable:
        raise ValueError("the kernel writes to it, but the array is read-only; pass a copy")
    return argument


def _scalar(value: object, expected: ScalarType) -> ScalarValue:
    name = expected.__name__
    number = plain_number(value)
    if number is None:
        raise TypeError(f"expected {name}, but got {_describe(value)}; pass one number")
    if expected in INT_TYPES:
        if isinstance(number, float):
            raise TypeError(f"expected {name}, but got the float {number}; convert it with int()")
        limits = np.iinfo(expected._numpy_)
        if not limits.min <= number <= limits.max:
            raise OverflowError(
                f"{number} does not fit in {name}, which holds {limits.min} to {limits.max}; "
                "pass a value in that range, or change the parameter's type"
            )
    return expected(number)


def _leaves(value: Any) -> Iterable[object]:
    if isinstance(value, Composite):
        return list(value._data.ravel().tolist())
    if plain_number(value) is None and _is_list(value):
        return [leaf for part in value for leaf in _leaves(part)]
    return [value]


def _composite(value: Any, expected: type[Composite]) -> Composite:
    shape = None
    if _is_list(value) and not isinstance(value, array):
        try:
            shape = np.shape(value)
        except ValueError:
            pass  # Rows of different lengths.
    if shape not in (expected._shape_, (expected._length_,)):
        name = type_name(expected)
        raise TypeError(
            f"expected {name}, but got {_describe(value)}; "
            f"pass a {name}, or numbers of shape {expected._shape_}"
        )
    if isinstance(value, np.ndarray | Composite):
        numbers = np.asarray(value)
        if np.can_cast(numbers.dtype, expected._numpy_):
            return expected._from_components_(numbers)
        if numbers.dtype.kind in "iuf" and expected._numpy_.kind == "f":
            with np.errstate(over="ignore"):
                return expected._from_components_(numbers)
    scalar = expected._wp_scalar_type_
    return expected._from_components_([_scalar(leaf, scalar).value for leaf in _leaves(value)])
