"""Warp's way of marking a global for use in kernels."""

from typing import TypeVar

from treadle._types import type_of, uint64

__all__ = ["constant", "handle"]

T = TypeVar("T")

handle = uint64
"""The type of an id such as `HashGrid.id`."""


def constant(x: T) -> T:
    """Check that `x` is a scalar, a vector, a matrix or the like, and return it.

    Kernels can use such globals whether or not they are marked.
    """
    if type_of(x) is None or hasattr(x, "_array_type_"):
        raise TypeError(
            f"`x` must be a number, a bool, a vector or a matrix, not {type(x).__name__}; "
            "pass arrays to a kernel as arguments"
        )
    return x
