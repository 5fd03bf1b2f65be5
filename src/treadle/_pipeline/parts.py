"""The programs with which a device runs its part of a launch. Their parameters are all arrays."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from treadle._analysis.access.bounds import Sizes
from treadle._analysis.access.division import Division, divided
from treadle._analysis.access.reach import Obstacle, Reach, reach_of
from treadle._analysis.access.steering import steering_integers
from treadle._analysis.observation import observes
from treadle._autodiff.pruning import pruned
from treadle._frontend.lowering import room_to_recurse
from treadle._ir import ops
from treadle._ir.nodes import Function
from treadle._ir.scalars import Scalar
from treadle._passes import partial_sums
from treadle._passes.inline import inlined, with_accesses_inlined
from treadle._passes.localise import Column, localised
from treadle._pipeline.inspection import inspected
from treadle._pipeline.memo import memoised
from treadle._pipeline.program import Parameter, Program
from treadle._settings import Settings
from treadle._stacks import on_large_stack
from treadle._types import ArrayType, uint8, vector

# Helpers are inlined to show their accesses, unless that makes a kernel larger than this.
_LARGEST = 50_000


class Part(NamedTuple):
    """`program` has the launch's parameters, and then an int32 for each of `columns`."""

    program: Program
    reach: Reach
    division: Division
    columns: list[Column]

    def may_fail(self, settings: Settings) -> bool:
        checks = {ops.CHECK, ops.INDEX} if settings.check_bounds else {ops.CHECK}
        return settings.verify_fp or any(
            checks & (instr.attr.ops if instr.op is ops.CALL else {instr.op})
            for instr in self.reach.kernel.body.walk()
            if instr not in self.reach.safe
        )


@memoised
def _with_accesses_visible(program: Program) -> Function:
    kernel, sizes = inlined(program.function), dict[Function, int]()
    for function in kernel.reachable():
        inner = [sizes[callee] for callee in function.calls if callee.ops & ops.ACCESSES]
        sizes[function] = function.size + sum(inner)
    return with_accesses_inlined(kernel) if kernel.size < sizes[kernel] <= _LARGEST else kernel


@memoised
@on_large_stack
def steering(program: Program) -> frozenset[int]:
    """The integers passed by value that `reach_in` may need to know."""
    with room_to_recurse():
        return steering_integers(_with_accesses_visible(program))


@memoised
@on_large_stack
def reach_in(program: Program, sizes: Sizes) -> Reach:
    with room_to_recurse():
        reach = reach_of(kernel := _with_accesses_visible(program), sizes)
        for position in program.written:
            # Inlining may have removed the path that makes a sum inexact, and so changed its bits.
            if program.observes(frozenset([position])) and not observes(kernel, 1 << position):
                sums = [x for x in reach.arrays[position].accesses if x.op is ops.ACCUMULATE]
                why = [Obstacle(x, "its adds are in thread order", position) for x in sums[:1]]
                return reach._replace(axes=[], obstacles=why) if why else reach
        return reach


@on_large_stack
def part_of(program: Program, sizes: Sizes, counts: Mapping[int, int]) -> Part:
    """`counts` has the number of blocks along each launch axis that is divided."""
    reach = reach_in(program, sizes)
    with room_to_recurse():
        function, columns = localised(reach, division := divided(reach, counts))
        local = _remade(program, inspected("localised", function)).in_batch(program.batch_axes)
    return Part(local, reach, division, columns)


@on_large_stack
def with_wide_sums(program: Program, types: Mapping[int, Scalar]) -> Program:
    with room_to_recurse():
        function = inspected("wide sums", partial_sums.widened(program.function, types))
        return _remade(program, function).in_batch(program.batch_axes)


@on_large_stack
def only_sums(program: Program, types: Mapping[int, Scalar], digits: Any = None) -> Program:
    """Computes just those sums again: in float64, or in limbs if there are `digits`."""
    with room_to_recurse():
        function = pruned(program.function, types)
        if digits:
            return _remade(program, partial_sums.in_limbs(function, types, digits))
        return _remade(program, partial_sums.widened(function, types))


def _remade(program: Program, function: Function) -> Program:
    names = [parameter.name for parameter in program.parameters]
    names += ["added by the compiler"] * (len(function.body.params) - len(names))
    types = [
        ArrayType(vector(x.type.element_size, uint8), x.type.ndim) for x in function.body.params
    ]
    return program.remade(list(map(Parameter, names, types)), function)
