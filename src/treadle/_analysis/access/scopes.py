"""How long each value stays the same.

A value's level is the innermost scope in which it changes: 0 between rows of the launch, 1 between
threads, 2 and up in nested loops.
"""

from collections.abc import Sequence

from treadle._analysis.access.nest import scalar_argument_loads
from treadle._ir import ops
from treadle._ir.nodes import Const, Effect, Function, Instr, Region, Value


class Scopes:
    def __init__(self, kernel: Function, row_axis: int | None) -> None:
        self._row_axis = row_axis
        self._levels: dict[Value, int] = dict.fromkeys(kernel.body.params, 0)
        self.loops_around: dict[Instr, tuple[Instr, ...]] = {}
        self._arguments = scalar_argument_loads(kernel)
        self._survey(kernel.body, ())

    def level(self, values: Sequence[Value]) -> int:
        return max((self._levels[v] for v in values if not isinstance(v, Const)), default=0)

    def leading_axes(self, values: Sequence[Value]) -> int:
        """For values of level 0: how many of the launch's first axes they can change with."""
        axes, seen, pending = 0, set(), list(values)
        while pending:
            if (instr := pending.pop().source) and instr not in seen:
                seen.add(instr)
                pending += instr.args
                if instr.op is ops.TID and instr.attr < (self._row_axis or 0):
                    axes = max(axes, instr.attr + 1)
        return axes

    def _survey(self, region: Region, loops: tuple[Instr, ...]) -> None:
        here = len(loops) + 1
        self._levels.update(dict.fromkeys(region.params if loops else (), here))
        for instr in region.instrs:
            op = instr.op
            self.loops_around[instr] = loops
            for inner in instr.regions:
                self._survey(inner, (*loops, instr) if op is ops.LOOP else loops)
            if op is ops.TID:
                level = int(self._row_axis in (None, instr.attr))
            elif instr in self._arguments:
                level = 0
            elif op is ops.INDEX or (op.effect is Effect.PURE and not instr.regions):
                level = here if op is ops.CALL else self.level(instr.args)
            else:
                level = here
            self._levels.update(dict.fromkeys(instr.results, level))
