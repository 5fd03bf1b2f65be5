"""The step that takes a kernel's loops outside its threads, so that a sum's cell holds still.

    for i, j: for k: w[k] += f(i, j, k)      ->      for block: for k: for i in block, j: ...

Neighbouring threads then share the cell, and sum it in registers.
"""

from treadle._analysis.access.nest import Variable
from treadle._ir import arithmetic as op
from treadle._ir.nodes import Function, Value
from treadle._passes.dead_code import without_dead_code
from treadle._passes.reorder.frames import PlannerFacts, StepFunction
from treadle._passes.reorder.jobs import TermSource
from treadle._passes.reorder.replay import Replay
from treadle._passes.reorder.slices import Slice


def sweep(
    facts: PlannerFacts, source: TermSource, slice: Slice, block: Value
) -> tuple[Function, tuple[int, ...]]:
    """The kernel and its axes, which are those of `Planner.sweep_over`."""
    frame, rank = StepFunction(facts), facts.nest.rank
    builder, split = frame.builder, max(rank - 2, 0)
    variables = facts.nest.variables_within(source.loops)
    order: list[Variable | None] = [
        *variables[:split],
        None,
        *variables[rank:],
        *variables[split:rank],
    ]
    point = {x: builder.tid(axis) for axis, x in enumerate(order) if x is not None}
    start = builder.apply(op.MUL, builder.tid(split), frame.fact(block))
    point[split] = builder.apply(op.ADD, start, point[split])
    exists = builder.apply(op.LT, point[split], frame.arguments.extents[split])
    with builder.only_if(builder.usually(exists)):
        Replay(frame, source, slice, point).terms()
    axes = tuple(x if isinstance(x, int) and x != split else -1 for x in order)
    return without_dead_code(frame.finish(facts.nest.kernel.name)), axes
