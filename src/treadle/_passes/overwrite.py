"""Stores, where a thread adds once to its own cell of an array that starts as zeros.

    accumulate(%dx, %i, %t) add      ->      store(%dx, %i, add(0.0, %t))

The cell is no longer read. If every thread stores, the array need not be zeroed either.
"""

from collections.abc import Collection, Sequence

from treadle._analysis.access.nest import Nest
from treadle._analysis.access.ownership import owned_axes
from treadle._analysis.access.targets import is_float_sum
from treadle._ir import arithmetic as op
from treadle._ir import ops
from treadle._ir.nodes import Const, Function, Instr, Value
from treadle._ir.rewriter import Rewriter, builder_like


def with_lone_sums_stored(kernel: Function, zeroed: Collection[int], rank: int) -> Function:
    """`zeroed` holds the positions of parameters that are all zeros, and overlap no other."""
    nest, lone = Nest(kernel, rank), set()
    passed_on = {x for instr in nest.around for arm in instr.regions for x in arm.yields}
    for array in {kernel.body.params[k] for k in zeroed} - passed_on:
        uses = [x for x in nest.around if array in x.args and x.op is not ops.SHAPE]
        if len(uses) == 1 and is_float_sum(uses[0]) and not nest.loops_around(uses[0]):
            if owned_axes(uses, array, rank) == rank:
                lone.update(uses)
    return _Overwrite(kernel, lone).function(kernel) if lone else kernel


class _Overwrite(Rewriter):
    def __init__(self, kernel: Function, lone: Collection[Instr]) -> None:
        super().__init__(builder_like(kernel))
        self._lone = lone

    def instruction(self, instr: Instr, args: list[Value]) -> Sequence[Value]:
        if instr not in self._lone:
            return super().instruction(instr, args)
        start, zero = ops.place_length(instr), Const(ops.moved_type(instr), 0)
        sums = [self.builder.apply(op.ADD, zero, term) for term in args[start:]]
        return self.builder.emit(ops.STORE, [*args[:start], *sums])
