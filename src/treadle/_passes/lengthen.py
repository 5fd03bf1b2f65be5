"""Shares a budget of memory among a kernel's elastic arrays, which hold the states of its loops.

    allocate() elastic (32,)      ->      allocate() uncleared (3072,)

The longer they are, the fewer trips a reversed loop must run again: see `_autodiff/reversal.py`.
"""

from collections.abc import Sequence

from treadle._ir import ops
from treadle._ir.nodes import Function, Instr, Value
from treadle._ir.rewriter import Rewriter, builder_like


def lengthened(kernel: Function, budget: int) -> Function:
    """`budget` is in bytes, for each thread."""
    elastic = [x for x in kernel.body.walk() if isinstance(x.attr, ops.Elastic)]
    if not elastic:
        return kernel
    length = budget // sum(instr.results[0].type.element_size for instr in elastic)
    return _Lengthen(kernel, length).function(kernel)


class _Lengthen(Rewriter):
    def __init__(self, kernel: Function, length: int) -> None:
        super().__init__(builder_like(kernel))
        self._length = length

    def instruction(self, instr: Instr, args: list[Value]) -> Sequence[Value]:
        if not isinstance(instr.attr, ops.Elastic):
            return super().instruction(instr, args)
        is_longer = self._length > instr.attr[0]
        shape = ops.Uncleared([self._length]) if is_longer else tuple(instr.attr)
        return self.builder.emit(ops.ALLOCATE, (), [instr.results[0].type], shape)
