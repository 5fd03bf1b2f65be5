"""Checks on the arguments of the algorithms, and the views of memory that their kernels take.

The kinds of exception are those that Warp raises, since programs catch them.
"""

import contextlib
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from treadle._arrays import array, moves, runs
from treadle._arrays.memory import Memory, address_of
from treadle._types import type_name


def require_arrays(**arguments: object) -> None:
    for name, value in arguments.items():
        if not isinstance(value, array):
            raise TypeError(
                f"`{name}` must be a Treadle array, not {type(value).__name__}; "
                "wrap it with wp.array(..., copy=False)"
            )


def require_writable(**arguments: array) -> None:
    require_arrays(**arguments)
    for name, value in arguments.items():
        if not value._writable:
            raise ValueError(f"`{name}` is read-only; pass a wp.clone() of it")


def require_one_device(**arguments: array | None) -> None:
    (first, device), *others = [(name, x.device) for name, x in arguments.items() if x is not None]
    for name, other in others:
        if other is not device:
            raise RuntimeError(
                f"`{first}` and `{name}` must be on one device, not on {device} and {other}; "
                "move one with .to()"
            )


def require_type(name: str, type: Any, allowed: Sequence[Any]) -> None:
    if type not in allowed:
        names = " or ".join(map(type_name, allowed))
        raise RuntimeError(f"Unsupported data type: `{name}` holds {type_name(type)}, not {names}")


def scalar_of(type: Any) -> Any:
    return getattr(type, "_wp_scalar_type_", type)


def integer(name: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"`{name}` must be an integer, not {value!r}") from None


def count_within_int32(count: int) -> int:
    if not 0 <= (count := integer("count", count)) < 2**31:
        raise ValueError(f"`count` must be from 0 to 2**31 - 1, but it is {count}")
    return count


def checked_count(name: str, count: int | None, available: int) -> int:
    """How many elements to process: by default, all."""
    count = available if count is None else integer(name, count)
    if not 0 <= count <= available:
        raise RuntimeError(f"`{name}` must be from 0 to {available}, but it is {count}")
    return count


@contextlib.contextmanager
def writing(memory: Memory, shape: tuple[int, ...]) -> Iterator[Memory]:
    """`memory` with another shape. If that takes a copy, it is written back."""
    reshaped = moves.reshaped(memory, shape)
    yield reshaped
    if not np.may_share_memory(reshaped, memory):
        moves.copy(memory, reshaped.reshape(memory.shape))


def leading(memory: Memory, count: int) -> Memory:
    """The first scalars in row-major order, along one axis. It may be a copy."""
    return runs.read(memory, memory.ndim, 0, count)


@contextlib.contextmanager
def writing_leading(memory: Memory, count: int) -> Iterator[Memory]:
    """As `leading`, but a copy is written back."""
    run = leading(memory, count)
    yield run
    if not np.may_share_memory(run, memory):
        runs.write(memory, memory.ndim, 0, run)


def safe_from(source: Memory, target: Memory) -> Memory:
    """`source`, copied if writing an element of `target` could change any other of `source`."""
    if not np.may_share_memory(source, target):
        return source
    places = [(address_of(each), each.shape, each.strides) for each in (source, target)]
    return source if places[0] == places[1] else moves.copied(source)


def block_count(count: int, block: int) -> int:
    return -(-count // block)
