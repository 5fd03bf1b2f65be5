"""The GPU's own operations, as builtins: raw memory, and what threads do together."""

from typing import Any

from treadle._frontend import builtin, intrinsic
from treadle._frontend.calls import Caller
from treadle._frontend.values import coerce, machine_type, scalar
from treadle._ir import arithmetic as op
from treadle._ir import blocks, ops
from treadle._ir.builder import ZERO
from treadle._ir.nodes import Buffer
from treadle._ir.ops import Place, Update
from treadle._ir.scalars import I32, I64, U32
from treadle._types import bool_, int32, int64, uint32

WARP = blocks.WARP
WHOLE_WARP = 2**WARP - 1
BLOCK = 256


def _place(caller: Caller, address: Any, size: int) -> Place:
    (cell,) = caller.builder.emit(ops.WRAP, (coerce(address, int64).value,), (Buffer(size, 0),))
    return Place(cell, ZERO, ())


@intrinsic
def read(caller: Caller, address: Any, dtype: Any) -> Any:
    type = machine_type(dtype)
    return scalar(caller.builder.load(_place(caller, address, type.size), type)[0])


@intrinsic
def write(caller: Caller, address: Any, value: Any) -> None:
    caller.builder.store(_place(caller, address, value.value.type.size), value.parts)


@intrinsic
def atomic(caller: Caller, update: str, address: Any, *values: Any) -> Any:
    """Gives the old value. "cas" takes the expected value, then the new one."""
    parts = [each.value for each in values]
    operands = (*_place(caller, address, parts[0].type.size).operands, *parts)
    return scalar(caller.builder.emit(ops.FETCH, operands, (parts[0].type,), Update(update))[0])


@intrinsic
def reinterpret(caller: Caller, value: Any, dtype: Any) -> Any:
    return scalar(caller.builder.convert(value.value, machine_type(dtype), op.BITCAST))


@intrinsic
def leading_zeros(caller: Caller, value: Any) -> Any:
    return scalar(caller.builder.convert(caller.builder.apply(op.CLZ, value.value), I64))


@intrinsic
def ones_in(caller: Caller, value: Any) -> Any:
    return scalar(caller.builder.convert(caller.builder.apply(op.POPCOUNT, value.value), I32))


def _device(name: str, result: Any, *parameters: Any) -> Any:
    """A builtin for one of the GPU's operations. `_gpu/instructions.py` has each name's LLVM."""

    def emit(caller: Caller, *arguments: Any) -> Any:
        values = [coerce(x, type).value for x, type in zip(arguments, parameters, strict=True)]
        results = caller.builder.emit(ops.DEVICE, values, (result,) if result else (), name)
        return scalar(results[0]) if results else None

    emit.__name__ = name
    return intrinsic(emit)


lane = _device("lane", I32)
thread_in_block = _device("thread_in_block", I32)
block_number = _device("block_number", I32)
block_count = _device("block_count", I32)
active_lanes = _device("active_lanes", U32)
barrier = _device("barrier", None)
# These three involve every lane of the warp.
ballot = _device("ballot", U32, bool_)
lanes_with_same = _device("lanes_with_same", U32, int32)
_shuffle = _device("shuffle", I32, int32, int32)
# A load that sees what other blocks have written since the last one.
peek = _device("peek", I64, int64)
# The address of a word for each of the block's warps.
shared_words = _device("shared_words", I64)


@builtin
def from_lane(value: Any, source: int32) -> Any:
    """Another lane's integer. Every lane of the warp must take part."""
    low = _shuffle(int32(value), source)
    if value.dtype is int64:
        return int64(_shuffle(int32(value >> 32), source)) << 32 | int64(uint32(low))
    else:
        return value.dtype(low)


@builtin
def lowest_lane(lanes: uint32) -> int32:
    return ones_in(~lanes & (lanes - 1))


@builtin
def share_of(count: int64, block: Any = BLOCK) -> Any:
    """This thread's first item, the end, and the step between its items."""
    first = int64(block_number()) * block + int64(thread_in_block())
    return first, count, int64(block_count()) * block
