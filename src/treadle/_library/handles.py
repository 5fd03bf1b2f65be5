"""How kernels reach what an id such as `HashGrid.id` stands for.

An id is a generation times `RECORDS`, plus an index into the handle table. The record there starts
with the id of its present owner, so an id that is stale or made up matches nothing.
"""

from typing import Any

from treadle._frontend import builtin, intrinsic
from treadle._frontend.calls import Caller
from treadle._ir.handle_table import RECORD_SIZE, RECORDS
from treadle._ir.ops import Failure
from treadle._library.arrays import array, handle_table_address
from treadle._library.primitives import min, where
from treadle._types import int32, uint64

# A block is named by one word, so that no kernel can see one block's address with another's size.
# These bits hold the logarithm of its length. The others hold its address, which is page-aligned.
BLOCK_LOG_BITS = 63
_LONGEST_ARRAY = 2**31 - 1


@intrinsic
def raise_unless(caller: Caller, holds: Any, exception: str, text: str, *values: Any) -> None:
    """Fail the launch with a builtin exception. In `text`, `{0}` stands for the first value."""
    caller.builder.check(holds.value, Failure(exception, text), *[each.value for each in values])


@builtin
def record_of(id: uint64, layout: Any, complaint: Any) -> Any:
    """The record behind an id, as a struct whose first fields are `id` and `kind`."""
    address = handle_table_address() + id % RECORDS * RECORD_SIZE
    record = array(address, 1, layout)[0]
    raise_unless((record.id == id) & (record.kind == layout.KIND), "ValueError", complaint, id)
    return record


@builtin
def integers_in(block: uint64) -> Any:
    """The int32 array that a block's word names. Zero names an empty one."""
    length = min(uint64(1) << (block & BLOCK_LOG_BITS), _LONGEST_ARRAY)
    return array(block - (block & BLOCK_LOG_BITS), where(block == 0, 0, int32(length)), int32)
