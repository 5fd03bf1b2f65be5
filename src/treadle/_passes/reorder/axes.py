"""Moves the launch axis along which a kernel walks memory to the end, where the lanes lie.

    i, j = tid(); out[j, i] = a[j, i]      ->      j, i = tid(); out[j, i] = a[j, i]

Neighbouring lanes then load and store neighbouring elements.
"""

from collections.abc import Collection, Sequence

from treadle._analysis.access.lanes import Lanes
from treadle._analysis.access.nest import Nest
from treadle._ir import ops
from treadle._ir.nodes import Function, Instr, Value
from treadle._ir.rewriter import Rewriter, builder_like

# What one level of loops is taken to multiply the work by.
_TRIPS = 8


def best_order(nest: Nest, dense: Collection[Value], batch_axes: int) -> tuple[int, ...]:
    """The launch's axes, outermost first. `dense` has the parameters whose last axis is dense."""
    axes = range(nest.rank)
    if nest.rank - batch_axes < 2 or not (present := _scattered(nest, dense, axes[-1])):
        return tuple(axes)
    cost, best = min((_scattered(nest, dense, axis), axis) for axis in axes[batch_axes:-1])
    return (*[axis for axis in axes if axis != best], best) if 2 * cost < present else tuple(axes)


def _scattered(nest: Nest, dense: Collection[Value], along: int) -> int:
    """The work of the accesses that would go lane by lane."""
    lanes, total = Lanes.in_rows(nest.kernel, nest.rank, along), 0
    for instr in nest.around:
        if instr.op in ops.ACCESSES and instr.args[0] in dense and instr.args[0].type.ndim:
            *outer, last = (lanes.of(index).step for index in ops.place_of(instr).indices)
            if last not in (0, 1) or any(step != 0 for step in outer):
                total += _TRIPS ** len(nest.loops_around(instr))
    return total


def renumbered(function: Function, numbers: Sequence[int]) -> Function:
    """What was axis `k` becomes axis `numbers[k]`."""
    return _Renumber(function, numbers).function(function)


class _Renumber(Rewriter):
    def __init__(self, function: Function, numbers: Sequence[int]) -> None:
        super().__init__(builder_like(function))
        self._numbers = numbers

    def instruction(self, instr: Instr, args: list[Value]) -> Sequence[Value]:
        if instr.op in ops.OF_THE_LAUNCH and instr.attr < len(self._numbers):
            types = [instr.results[0].type]
            return self.builder.emit(instr.op, (), types, self._numbers[instr.attr])
        return super().instruction(instr, args)
