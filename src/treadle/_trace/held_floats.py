"""Lets a derivative read the floats that arrays of structs hold, where those are constants.

A kernel knows such an array only by its address, so it has nowhere to put a derivative. That does
not matter if no held array has a `grad`, or has been computed from one that has.
"""

import dataclasses
from collections.abc import Sequence

from treadle._analysis.aliases import ANY_ADDRESS, Aliases, is_array
from treadle._arrays import gradient_owners, holdings
from treadle._arrays.memory import Memory, bounds
from treadle._frontend.lowering import room_to_recurse
from treadle._ir import arithmetic as op
from treadle._ir import ops
from treadle._ir.nodes import Function, Instr, Value
from treadle._ir.rewriter import Rewriter, builder_like
from treadle._ir.scalars import scalar_type
from treadle._passes.inline import flattened
from treadle._pipeline import Program
from treadle._pipeline.memo import memoised
from treadle._stacks import on_large_stack
from treadle._trace.addresses import Ranges
from treadle._trace.cotangents import Cotangents, has_floats
from treadle._trace.interpreter import bound_memory
from treadle._trace.nodes import Derivative, Launch, Rewind, Step, View, writes


class HeldFloats:
    """All that the structs of one trace hold, or held before they were overwritten."""

    def __init__(self, steps: Sequence[Step]) -> None:
        holders = [view for step in steps for view in _holders(step)]
        if holders:
            holders += [x.earlier for x in steps if type(x) is Rewind and x.earlier.dtype.names]
        reached = holdings.reachable_from(map(bound_memory, holders))
        allocations: dict[int, Memory] = {id(x): x for x, _ in reached if x.size}
        self._has_grad = any(map(gradient_owners.has_had_grad, allocations.values()))
        self._ranges = Ranges()
        for allocation in allocations.values():
            self._ranges.add(*bounds(allocation))
        self.written = self._among(steps) if holders else []

    def _among(self, steps: Sequence[Step]) -> list[View]:
        views = dict.fromkeys(x for step in steps for x in writes(step) if has_floats(x.dtype))
        return [view for view in views if self._ranges.meets(bound_memory(view))]

    def simplified(self, launch: Launch, cotangents: Cotangents) -> Launch:
        """The launch to differentiate. As it is, one that loads held floats will be refused."""
        if not (holders := _holders(launch)) or self._has_grad or self._among([launch]):
            return launch
        if any(map(cotangents.is_active, (*self.written, *holders))):
            return launch
        program = _as_constants(launch.program, launch.derivative is Derivative.REPLAYED)
        return dataclasses.replace(launch, program=program)


def _holders(step: Step) -> list[View]:
    """A launch's arrays of structs that hold arrays.

    There are none if it also makes arrays from addresses, which could be anywhere.
    """
    if type(step) is not Launch or (indirection := step.program.indirection) is None:
        return []
    if indirection.anywhere or indirection.pointers:
        return []
    return [step.views[k] for k in indirection.holders if k in step.views]


@memoised
@on_large_stack
def _as_constants(program: Program, replay: bool) -> Program:
    """Held floats are loaded as integers, whose bits then become floats."""
    with room_to_recurse():
        function = flattened(program.function, replay=replay)
        rewriter = _LoadingBits(function)
        if any(is_array(x) and rewriter.is_held(x) for x in function.body.params):
            return program  # One variable holds either an argument or a held array.
        return program.remade(program.parameters, rewriter.function(function))


class _LoadingBits(Rewriter):
    def __init__(self, function: Function) -> None:
        super().__init__(builder_like(function))
        self._aliases = Aliases(function)

    def is_held(self, array: Value) -> bool:
        return bool(self._aliases.of(array) == self._aliases.of(ANY_ADDRESS))

    def instruction(self, instr: Instr, args: list[Value]) -> Sequence[Value]:
        if instr.op is not ops.LOAD or not self.is_held(instr.args[0]):
            return super().instruction(instr, args)
        if not (type := ops.moved_type(instr)).is_float:
            return super().instruction(instr, args)
        types = [scalar_type("i", 8 * type.size)] * len(instr.results)
        words = self.builder.emit(ops.LOAD, args, types, instr.attr)
        return [self.builder.convert(word, type, op.BITCAST) for word in words]
