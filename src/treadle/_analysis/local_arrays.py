"""Facts about the arrays that a kernel allocates. Each has one fixed place on the stack."""

import math
from collections.abc import Sequence

from treadle._analysis.effects import LOCAL, effects_of
from treadle._diagnostics import CompileError
from treadle._ir import ops
from treadle._ir.nodes import Buffer, Effect, Function, Instr, Value

_STACK_BUDGET = 1 << 20


def _size(allocation: Instr) -> int:
    # An uncleared array was given its length by a budget of its own.
    if allocation.attr == ops.UNBOUNDED or isinstance(allocation.attr, ops.Uncleared):
        return 0
    return int(math.prod(allocation.attr) * allocation.results[0].type.element_size)


def local_bytes(kernel: Function) -> int:
    return sum(_size(instr) for instr in kernel.body.walk() if instr.op is ops.ALLOCATE)


def has_growing_arrays(kernel: Function) -> bool:
    return any(x.op is ops.ALLOCATE and x.attr == ops.UNBOUNDED for x in kernel.body.walk())


def _addressed(address: Value) -> list[Value]:
    """The arrays whose addresses go into an integer."""
    arrays, seen, pending = [], set(), [address]
    while pending:
        if (source := pending.pop().source) and source not in seen:
            seen.add(source)
            if source.op is ops.UNWRAP:
                arrays.append(source.args[0])
            elif source.op.effect is Effect.PURE:
                pending += source.args
    return arrays


def _makers(values: Sequence[Value]) -> set[Instr]:
    """The allocations that these values may be views of, leaving aside what loops pass round."""
    found, seen, pending = set(), set(), list(values)
    while pending:
        value = pending.pop()
        source = value.source
        if source is None or value in seen or not isinstance(value.type, Buffer):
            continue
        seen.add(value)
        if source.op is ops.ALLOCATE:
            found.add(source)
        elif source.op is ops.IF:
            pending += [arm.yields[source.results.index(value)] for arm in source.regions]
        elif source.op is ops.WRAP:
            pending += _addressed(source.args[0])
        else:
            pending += [*source.args, *[x for body in source.regions for x in body.yields]]
    return found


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
            kept = _makers(instr.regions[0].yields)
            for inner in instr.regions[0].walk():
                if inner in kept:
                    raise CompileError(
                        "a local array that is made in a loop cannot outlive its iteration",
                        inner.span,
                        hint="make it before the loop",
                    )
