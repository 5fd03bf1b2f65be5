"""Makes a kernel run for each member of a batch, in one launch.

The launch gains a leading axis, which picks the member's part of each batched array:

    kernel(%x: array<4, 1>):            kernel(%xs: array<4, 2>):
      %i = tid() 0               ->       %x = view(%xs, tid() 0)
                                          %i = tid() 1

The batch index is never checked, since the caller makes the axis and the arrays agree.
"""

from collections.abc import Collection, Sequence

from treadle._ir import ops
from treadle._ir.builder import ZERO, Builder
from treadle._ir.nodes import Buffer, Function, Instr, Value
from treadle._ir.ops import Place
from treadle._ir.rewriter import Rewriter, fresh


def batched(kernel: Function, mask: Sequence[bool]) -> Function:
    """`mask` says which of the kernel's IR parameters gain an axis."""
    params = [
        Value(param.type._replace(ndim=param.type.ndim + 1) if is_batched else param.type)
        for param, is_batched in zip(kernel.body.params, mask, strict=True)
    ]
    builder = Builder(params)
    member = [builder.tid(0)]
    arguments = [builder.view(p, member) if m else p for p, m in zip(params, mask, strict=True)]
    return _ShiftAxes(builder).function(kernel, arguments)


class _ShiftAxes(Rewriter):
    def instruction(self, instr: Instr, args: list[Value]) -> Sequence[Value]:
        if instr.op in ops.OF_THE_LAUNCH:
            return self.builder.emit(instr.op, (), [instr.results[0].type], instr.attr + 1)
        return super().instruction(instr, args)


def with_values_in_arrays(
    kernel: Function, lengths: Sequence[int], kept: Collection[int] = ()
) -> Function:
    """Passes each run of scalar parameters as an array with no axes, which can then be batched.

    `lengths` divides the IR parameters into those of the source, of which the `kept` ones stay.
    """
    builder = Builder()
    arguments: list[Value] = []
    for position, length in enumerate(lengths):
        first, *_ = parts = kernel.body.params[len(arguments) : len(arguments) + length]
        if isinstance(first.type, Buffer) or position in kept:
            builder.body.params += (same := fresh(parts))
            arguments += same
        else:
            builder.body.params.append(array := Value(Buffer(first.type.size * length, 0)))
            arguments += builder.load(Place(array, ZERO, ()), first.type, length)
    return Rewriter(builder).function(kernel, arguments)
