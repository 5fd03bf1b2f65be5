"""How kernels reach what an id such as `HashGrid.id` stands for.

An id is a generation times `RECORDS`, plus an index into the handle table. The record there starts
with the id of its present owner, so an id that is stale or made up matches nothing.

A record names its blocks of memory by their distance from itself. So a record that is followed by
its blocks, an *image*, can be moved like any array, which is how JAX carries one.
"""

from typing import Any

from treadle._frontend import builtin, intrinsic
from treadle._frontend.calls import Caller
from treadle._frontend.values import scalar
from treadle._ir import ops
from treadle._ir.ops import Failure
from treadle._ir.scalars import U64
from treadle._library.arrays import internal_array
from treadle._library.primitives import min, where
from treadle._types import int32, uint64

# A block is named by one word, so that no kernel can see one block's address with another's size.
# This many low bits hold the logarithm of its length, and the others where it lies.
_LOG_BITS = 6
_LONGEST_ARRAY = 2**31 - 1
_MOVED = (
    "the object with the id {0} was last built inside a `jax_callable`, which keeps that build to "
    "itself; use it in that function, or build it again"
)


def block_word(distance: int, length: int) -> int:
    """Names at least `length` int32 values that start `distance` bytes after their record."""
    return (distance << _LOG_BITS) % 2**64 + max(length - 1, 1).bit_length()


@intrinsic
def raise_unless(caller: Caller, holds: Any, exception: str, text: str, *values: Any) -> None:
    """Fail the launch with a builtin exception. In `text`, `{0}` stands for the first value."""
    caller.builder.check(holds.value, Failure(exception, text), *[each.value for each in values])


@intrinsic
def _address_of_record(caller: Caller, id: Any) -> Any:
    return scalar(caller.builder.emit(ops.RECORD, (id.value,), (U64,))[0])


@builtin
def record_of(id: uint64, layout: Any, complaint: Any) -> Any:
    """The record behind an id, as a struct whose first fields are `id` and `kind`."""
    record = internal_array(_address_of_record(id), 1, layout)[0]
    raise_unless((record.id != id) | (record.kind != -layout.KIND), "RuntimeError", _MOVED, id)
    raise_unless((record.id == id) & (record.kind == layout.KIND), "ValueError", complaint, id)
    return record


@builtin
def located(id: uint64, block: uint64) -> Any:
    """A word from the record of `id`, with an address in place of its distance."""
    return where(block == 0, 0, block + (_address_of_record(id) << _LOG_BITS))


@builtin
def integers_in(block: uint64) -> Any:
    """The int32 array that a `located` word names. Zero names an empty one."""
    length = min(uint64(1) << block, _LONGEST_ARRAY)  # A shift uses only the low bits of its count.
    return internal_array(block >> _LOG_BITS, where(block == 0, 0, int32(length)), int32)
