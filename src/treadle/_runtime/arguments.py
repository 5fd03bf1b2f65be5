"""The slow path for a launch's arguments: converts the unusual ones and explains the wrong ones.

Each function returns what the native launcher takes directly, or raises one of `COMPLAINTS`.
"""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from treadle._runtime.arrays import array, as_argument
from treadle._types import ArrayType, Composite
from treadle._types.conversion import as_value, describe, is_list, restated

_MAX_AXES = 4
_MAX_EXTENT = 2**31 - 1


def blame(kernel: str, error: Exception, parameter: str | None = None) -> Exception:
    """One of `COMPLAINTS`, with the kernel and the parameter named."""
    where = "" if parameter is None else f", parameter `{parameter}`"
    return restated(error, f"kernel `{kernel}`{where}")


def launch_extents(dim: Any) -> tuple[int, ...]:
    """The extents that `dim` stands for. No axes at all make one thread."""
    if type(dim) is int and 0 <= dim <= _MAX_EXTENT:
        return (dim,)
    try:
        extents = tuple(map(operator.index, dim if type(dim) is tuple or is_list(dim) else (dim,)))
    except TypeError:
        raise TypeError(
            f"`dim` must be an integer or a sequence of integers, not {describe(dim)}"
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
        if isinstance(values, array | np.ndarray | Composite) or not is_list(values):
            raise TypeError(
                f"`{option}` must be a list of arguments, not {describe(values)}; "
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
    return as_value(value, expected)


def _array(value: object, expected: ArrayType, written: bool) -> array:
    argument = as_argument(value, expected)
    if written and not argument._writable:
        raise ValueError("the kernel writes to it, but the array is read-only; pass a copy")
    return argument
