"""Moves the allocation of an array that leaves a branch to just before that branch.

    %t = if(%c):                       %a = allocate()
      %a = allocate()          ->      %t = if(%c):
      ...; yield %a                      ...; yield %a

A transpose runs the branch again, and the array must then be the one that later code has used.
"""

from collections.abc import Iterator, Sequence

from treadle._analysis.aliases import Aliases, is_array
from treadle._ir import ops
from treadle._ir.nodes import Function, Instr, Value
from treadle._ir.rewriter import Rewriter, builder_like


def with_allocations_hoisted(function: Function) -> Function:
    if not any(x.op is ops.IF and any(map(is_array, x.results)) for x in function.body.walk()):
        return function
    return _Hoister(function).function(function)


def _allocations_in(branch: Instr) -> Iterator[Instr]:
    """Not those in its loops, which give new zeros on each trip."""
    for instr in (x for arm in branch.regions for x in arm.instrs):
        if instr.op is ops.ALLOCATE:
            yield instr
        elif instr.op is ops.IF:
            yield from _allocations_in(instr)


class _Hoister(Rewriter):
    def __init__(self, function: Function) -> None:
        super().__init__(builder_like(function))
        self._aliases, self._hoisted = Aliases(function), dict[Instr, Sequence[Value]]()

    def instruction(self, instr: Instr, args: list[Value]) -> Sequence[Value]:
        if instr.op is ops.IF and (
            leaving := set(map(self._aliases.of, filter(is_array, instr.results)))
        ):
            for inner in _allocations_in(instr):
                if inner not in self._hoisted and self._aliases.of(inner.results[0]) in leaving:
                    self._hoisted[inner] = super().instruction(inner, [])
        return self._hoisted.get(instr) or super().instruction(instr, args)
