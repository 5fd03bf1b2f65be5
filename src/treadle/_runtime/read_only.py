"""Stops a kernel from writing read-only memory that it reaches by address, as through a struct.

Which array such a store reaches is known only as it runs. So a launch that can reach read-only
memory runs a copy of its program in which each of those stores first looks its array up in a table.
Other launches run the program as it is.
"""

import bisect
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from treadle import _library
from treadle._analysis.effects import OUTSIDE, effects_of
from treadle._arrays import array, holdings
from treadle._arrays.memory import Memory, borrow, on_gpu
from treadle._devices.devices import Device
from treadle._frontend import builtin
from treadle._frontend.lowering import lower_call, room_to_recurse
from treadle._frontend.values import unknown
from treadle._ir import ops
from treadle._ir.builder import Builder
from treadle._ir.nodes import Function, Instr, Value
from treadle._ir.rewriter import Rewriter, fresh
from treadle._ir.scalars import I64
from treadle._library.prelude import PRELUDE
from treadle._passes.inline import with_accesses_inlined
from treadle._pipeline import Parameter, Program
from treadle._pipeline.memo import memoised
from treadle._pipeline.program import INDIRECT
from treadle._stacks import on_large_stack
from treadle._types import ArrayType, int64
from treadle._types.conversion import COMPLAINTS
from treadle._types.structs import holds_arrays

_Table: Any = ArrayType(int64, 1)
_WRITES = (ops.STORE, *ops.ATOMICS)
_REFUSAL = ops.Failure(
    "ValueError", "this writes to an array that is read-only; give its holder a copy of it"
)


@memoised
def exposed_parameters(program: Program) -> list[int]:
    """The arrays whose memory, or that of those which they hold, a write by address may reach."""
    if INDIRECT not in program.all_written:
        return []
    gives_addresses = ops.UNWRAP in program.function.ops
    return [
        k
        for k in program.used
        if isinstance(type := program.parameters[k].type, ArrayType)
        and (gives_addresses or holds_arrays(type.dtype))
    ]


def boundaries(arguments: Iterable[Any]) -> list[int]:
    """In order, the starts and ends of the read-only memory that `arguments` can reach."""
    memories = []
    for argument in arguments:
        if isinstance(argument, array):
            memories.append(argument._memory)
        elif on_gpu(argument):
            memories.append(argument)
        elif (memory := _borrowed(argument)) is not None:
            memories.append(memory)
    return holdings.read_only_boundaries(memories)


def _borrowed(argument: object) -> Memory | None:
    try:
        return borrow(argument)
    except COMPLAINTS:
        return None  # The launch says what is wrong, and names the parameter.


def is_within(inner: Sequence[int], outer: Sequence[int]) -> bool:
    """Whether one set of boundaries encloses nothing that another does not."""
    places = [bisect.bisect_right(outer, start) for start in inner[::2]]
    return all(k % 2 and end <= outer[k] for k, end in zip(places, inner[1::2], strict=True))


def table_of(boundaries: Sequence[int], device: Device) -> array:
    return array(np.array([*boundaries, 2**63 - 1]), int64, device=device)


@builtin
def _is_writable(table: _Table, address: int64) -> Any:
    return _library.lower_bound(table, address + 1) % 2 == 0


@memoised
@on_large_stack
def guarded(program: Program) -> Program:
    """It takes a table after its own parameters."""
    with room_to_recurse():
        kernel, table = with_accesses_inlined(program.function), unknown(_Table)
        builder = Builder([*fresh(kernel.body.params), table.value])
        guard = _Guard(
            builder, kernel, lower_call(PRELUDE, _is_writable, (unknown(_Table), unknown(int64)))
        )
        function = guard.function(kernel, builder.body.params[:-1])
        return program.remade([*program.parameters, Parameter("read-only", _Table)], function)


class _Guard(Rewriter):
    def __init__(self, builder: Builder, kernel: Function, is_writable: Function) -> None:
        super().__init__(builder)
        self._effects, self._is_writable = effects_of(kernel), is_writable

    def instruction(self, instr: Instr, args: list[Value]) -> Sequence[Value]:
        if instr.op in _WRITES and self._effects.roots_of(instr.args[0]) & OUTSIDE:
            builder, target = self.builder, args[0]
            address = builder.emit(ops.UNWRAP, (target,), (I64,) * (1 + target.type.ndim))[0]
            (holds,) = builder.call(self._is_writable, (builder.body.params[-1], address))
            builder.check(holds, _REFUSAL)
        return super().instruction(instr, args)
