"""Searches in sorted arrays."""

from typing import TYPE_CHECKING, Any

from treadle._frontend import builtin
from treadle._library.primitives import where
from treadle._library.signatures import overload
from treadle._types import ArrayType, Scalar, int32

__all__ = ["lower_bound"]

if TYPE_CHECKING:
    Row = Any
else:
    Row = ArrayType(Scalar, 1)


@overload
@builtin
def lower_bound(arr: Row, value: Scalar) -> int32:
    """The index of the first element of a sorted array that is not below `value`.

    If every element is below it, the result is the last index, not the length. With `arr_begin`
    and `arr_end`, only `arr[arr_begin:arr_end]` is searched. An empty range gives its start.
    """
    return lower_bound(arr, 0, arr.shape[0], value)


@overload
@builtin
def lower_bound(arr: Row, arr_begin: int32, arr_end: int32, value: Scalar) -> int32:
    # The number of steps depends on the range alone, so threads that share it stay together.
    first, count = arr_begin, arr_end - arr_begin
    while count > 1:
        half = count >> 1
        first = where(arr[first + half - 1] < value, first + half, first)
        count -= half
    return first


@builtin
def end_of_lower(sorted: Any, low: Any, high: Any, value: Any, or_equal: Any) -> Any:
    """The first position from `low` whose element is not below `value`, or else `high`."""
    while low < high:
        middle = (low + high) >> 1
        is_below = sorted[middle] <= value if or_equal else sorted[middle] < value
        low, high = where(is_below, middle + 1, low), where(is_below, high, middle)
    return low
