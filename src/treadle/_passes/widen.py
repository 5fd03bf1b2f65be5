"""Joins accumulates into neighbouring elements, so that the runtime finds their cells once.

    accumulate(%a, 0, index(%k), %x) add            if index(%k + 1) - index(%k) == 1:
    accumulate(%a, 0, index(%k + 1), %y) add   ->     accumulate(%a, 0, index(%k), %x, %y) add
                                                    else: as before, since a lane has wrapped

It is only for arrays whose last axis is dense, and whose contributions are all put off until the
launch ends, so that moving them changes nothing.
"""

from collections.abc import Collection, Hashable, Sequence

from treadle._analysis.access.forms import as_sum
from treadle._ir import arithmetic as op
from treadle._ir import ops
from treadle._ir.builder import ZERO
from treadle._ir.nodes import Const, Function, Instr, Region, Value
from treadle._ir.rewriter import Rewriter, builder_like
from treadle._ir.scalars import I32

_WIDEST = 16


def widened(kernel: Function, candidates: Collection[Instr]) -> Function:
    regions = [kernel.body, *[inner for instr in kernel.body.walk() for inner in instr.regions]]
    runs = [run for region in regions for run in _runs(region, candidates)]
    return _Widen(kernel, runs).function(kernel) if runs else kernel


def _split(index: Value) -> tuple[Value, int] | None:
    """An index as a value and a constant to add."""
    if not index.source or index.source.op is not ops.INDEX:
        return None
    return as_sum(index.source.args[0])


def _runs(region: Region, candidates: Collection[Instr]) -> list[list[Instr]]:
    rows: dict[Hashable, dict[int, Instr]] = {}
    for instr in region.instrs:
        if instr in candidates and instr.args[0].type.ndim:
            array, offset, (*leading, last) = ops.place_of(instr)
            size = len(ops.values_of(instr)) * ops.moved_type(instr).size
            if offset == ZERO and size == array.type.element_size and (parts := _split(last)):
                rows.setdefault((array, *leading, parts[0]), {}).setdefault(parts[1], instr)
    runs: list[list[Instr]] = []
    for row in rows.values():
        for position in sorted(row):
            width = len(ops.values_of(row[position]))
            if position - 1 not in row or (len(runs[-1]) + 1) * width > _WIDEST:
                runs.append([])
            runs[-1].append(row[position])
    return [run for run in runs if len(run) > 1]


class _Widen(Rewriter):
    def __init__(self, kernel: Function, runs: Sequence[list[Instr]]) -> None:
        super().__init__(builder_like(kernel))
        self._run_of = {instr: run for run in runs for instr in run}
        self._held: dict[Instr, list[Value]] = {}

    def instruction(self, instr: Instr, args: list[Value]) -> Sequence[Value]:
        if instr not in self._run_of:
            return super().instruction(instr, args)
        self._held[instr] = args
        builder, run = self.builder, self._run_of[instr]
        if all(member in self._held for member in run):
            each, start = [self._held[member] for member in run], 2 + args[0].type.ndim
            distance = builder.apply(op.SUB, each[-1][start - 1], each[0][start - 1])
            # Asked of the whole group, so that neither arm needs a mask.
            fits = builder.convert(builder.apply(op.EQ, distance, Const(I32, len(run) - 1)), I32)
            are_adjacent = builder.apply(
                op.NE, builder.emit(ops.LANE_MIN, (fits,), (I32,))[0], ZERO
            )
            with builder.region() as together:
                values = [value for operands in each for value in operands[start:]]
                builder.emit(ops.ACCUMULATE, [*each[0][:start], *values], (), instr.attr)
            with builder.region() as apart:
                for operands in each:
                    builder.emit(ops.ACCUMULATE, operands, (), instr.attr)
            builder.branch(are_adjacent, together, apart)
        return []
