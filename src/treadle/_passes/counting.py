"""Cuts out of a kernel the slice that says how many slots each thread will take.

    %slot = fetch(%count, 0, 0, 1) add             accumulate(%count, 0, 0, 1) add
    store(%kept, 0, %slot, %x)              ->

The runtime runs it on private copies of the counters, to learn where each part of the launch
starts; then the parts can run at once. It has no other effect, so nothing happens twice.
"""

from collections.abc import Collection

from treadle._analysis.effects import effects_of
from treadle._ir import ops
from treadle._ir.nodes import Function, Instr
from treadle._passes.dead_code import needed_by, reduced_to

_UNSAFE = {ops.FETCH, ops.STORE, ops.PRINT, ops.ALLOCATE}


def counting_slice(
    kernel: Function, reservations: Collection[Instr], written: int
) -> Function | None:
    """None if the amounts depend on an atomic's result, or on the `written` parameters."""
    attempts = [list(reservations)]
    if ops.LOOP in kernel.ops:
        # An assertion may be all that keeps a loop from running for ever.
        checks = [instr for instr in kernel.body.walk() if instr.op is ops.CHECK]
        attempts.insert(0, [*reservations, *checks])
    for roots in attempts:
        sliced = reduced_to(kernel, needed_by(kernel.body, roots), demote=True)
        effects = effects_of(sliced)
        if not (sliced.ops & _UNSAFE or effects.by(ops.LOAD) & written):
            return sliced
    return None
