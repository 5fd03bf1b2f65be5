"""Cuts out of a kernel the slice that says how many slots each thread will take.

    %slot = fetch(%count, 0, 0, 1) add             accumulate(%count, 0, 0, 1) add
    store(%kept, 0, %slot, %x)              ->

The runtime runs it on private copies of the counters, to learn where each part of the launch
starts; then the parts can run at once. It has no other effect, so nothing happens twice.
"""

from collections.abc import Collection, Sequence

from treadle._analysis.effects import effects_of
from treadle._ir import ops
from treadle._ir.arithmetic import LT
from treadle._ir.nodes import Const, Function, Instr, Region, Value
from treadle._ir.rewriter import Rewriter, builder_like
from treadle._passes.dead_code import needed_by, reduced_to

_TRIPS = 1 << 20
_UNSAFE = {ops.FETCH, ops.STORE, ops.PRINT, ops.ALLOCATE}


def counting_slice(
    kernel: Function, reservations: Collection[Instr], written: int, trips: int = _TRIPS
) -> Function | None:
    """The kernel cut down to its `reservations`, which are the atomics that take slots.

    None if their amounts depend on an atomic's result, or on the `written` parameters.
    """
    roots = list(reservations)
    if ops.WRAP in reduced_to(kernel, needed_by(kernel.body, roots), demote=True).ops:
        # An assertion may be all that shows an address to be good.
        roots += [instr for instr in kernel.body.walk() if instr.op is ops.CHECK]
    sliced = reduced_to(kernel, needed_by(kernel.body, roots), demote=True)
    if sliced.ops & _UNSAFE or effects_of(sliced).by(ops.LOAD) & written:
        return None
    return _with_budget(sliced, trips, {})


def _with_budget(function: Function, trips: int, done: dict[Function, Function]) -> Function:
    """Makes each loop raise after `trips` trips.

    The slice leaves out checks, and one of those may be all that ends a loop. When the slice raises
    on the CPU, the launch runs in order, and raises whatever it should.
    """

    too_long = ops.Failure("RuntimeError", f"a loop that takes slots runs over {trips} times")

    class Budget(Rewriter):
        def splice(self, region: Region, arguments: Sequence[Value] = ()) -> list[Value]:
            if region is not function.body and arguments and arguments[0].type.bits >= 32:
                is_early = self.builder.apply(LT, arguments[0], Const(arguments[0].type, trips))
                self.builder.check(is_early, too_long)
            return super().splice(region, arguments)

        def instruction(self, instr: Instr, args: list[Value]) -> Sequence[Value]:
            if instr.op is ops.CALL:
                return self.builder.call(_with_budget(instr.attr, trips, done), args)
            return super().instruction(instr, args)

    if ops.LOOP in function.ops and function not in done:
        done[function] = Budget(builder_like(function)).function(function)
    return done.get(function, function)
