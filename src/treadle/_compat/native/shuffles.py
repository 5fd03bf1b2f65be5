"""CUDA's shuffles, by which the threads of a warp read each other's values."""

from collections.abc import Sequence

from treadle._compat.native.conversions import converted, is_number, promoted
from treadle._compat.native.memory import regrouped
from treadle._diagnostics import CompileError
from treadle._frontend import builtin
from treadle._frontend.calls import Caller
from treadle._frontend.values import Operand, Typed, scalar
from treadle._ir import blocks, ops
from treadle._ir.nodes import Const
from treadle._ir.scalars import I32
from treadle._types import int32


# Each gives the lane to read. A warp is divided into groups of `width` lanes.
@builtin
def _at(lane: int32, source: int32, width: int32) -> int32:
    return lane & -width | source & width - 1


@builtin
def _up(lane: int32, distance: int32, width: int32) -> int32:
    return lane - distance if lane & width - 1 >= distance else lane


@builtin
def _down(lane: int32, distance: int32, width: int32) -> int32:
    return lane + distance if (lane & width - 1) + distance < width else lane


@builtin
def _across(lane: int32, bits: int32, width: int32) -> int32:
    return lane ^ bits if lane ^ bits <= lane | width - 1 else lane


SHUFFLES = {
    "__shfl_sync": _at,
    "__shfl_up_sync": _up,
    "__shfl_down_sync": _down,
    "__shfl_xor_sync": _across,
}


@builtin
def _in_warp(number: int32) -> int32:
    return number & blocks.WARP - 1


def shuffled(caller: Caller, name: str, arguments: Sequence[Operand]) -> Typed:
    builder = caller.builder
    if len(arguments) not in (3, 4) or not all(map(is_number, arguments)):
        raise CompileError(f"`{name}` takes a mask, a number, a lane and perhaps a width")
    given = [*arguments, scalar(Const(I32, blocks.WARP))]
    lanes, other, width = (converted(builder, given[k], int32) for k in (0, 2, 3))
    lane, other = (caller.call(_in_warp, [x]) for x in (scalar(caller.team().rank()), other))
    source = caller.call(SHUFFLES[name], [lane, other, width])
    value = promoted(builder, arguments[1])
    if value.value.type.size < I32.size:
        raise CompileError(f"`{name}` takes a number of 32 or 64 bits")
    words = [
        builder.emit(ops.DEVICE, (lanes.value, word, source.value), [I32], blocks.SHUFFLE)[0]
        for word in regrouped(builder, value.parts, I32)
    ]
    return Typed(value.type, regrouped(builder, words, value.value.type))
