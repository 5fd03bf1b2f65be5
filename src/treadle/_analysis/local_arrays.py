"""Facts about the arrays that a kernel allocates. Each has one fixed place on the stack."""

import math

from treadle._analysis.effects import LOCAL, effects_of
from treadle._diagnostics import CompileError
from treadle._ir import ops
from treadle._ir.nodes import Function, Instr

_STACK_BUDGET = 1 << 20


def _size(allocation: Instr) -> int:
    if allocation.attr == ops.UNBOUNDED:
        return 0
    return int(math.prod(allocation.attr) * allocation.results[0].type.element_size)


def local_bytes(kernel: Function) -> int:
    return sum(_size(instr) for instr in kernel.body.walk() if instr.op is ops.ALLOCATE)


def has_growing_arrays(kernel: Function) -> bool:
    return any(x.op is ops.ALLOCATE and x.attr == ops.UNBOUNDED for x in kernel.body.walk())


def check_lifetimes(kernel: Function) -> None:
    """Refuses local arrays that would not fit, or would outlive their place."""
    if ops.ALLOCATE not in kernel.ops:
        return
    effects, total = effects_of(kernel), 0
    for instr in kernel.body.walk():
        if instr.op is ops.ALLOCATE and (total := total + _size(instr)) > _STACK_BUDGET:
            raise CompileError(f"local arrays may take {_STACK_BUDGET} bytes in all", instr.span)
        if instr.op is ops.STORE and effects.roots_of(instr.args[0]) != LOCAL:
            source = ops.values_of(instr)[0].source
            is_descriptor = len(ops.values_of(instr)) > 1 and source and source.op is ops.UNWRAP
            if source and is_descriptor and effects.roots_of(source.args[0]) & LOCAL:
                raise CompileError("a local array cannot be stored in another array", instr.span)
        if instr.op is ops.LOOP and any(effects.roots_of(x) & LOCAL for x in instr.results):
            for inner in instr.regions[0].walk():
                if inner.op is ops.ALLOCATE:
                    raise CompileError(
                        "a local array that is made in a loop cannot outlive its iteration",
                        inner.span,
                        hint="make it before the loop",
                    )
