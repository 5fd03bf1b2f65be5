"""Joins kernels into one, in which each thread runs them all in turn."""

from collections.abc import Sequence
from typing import NamedTuple

from treadle._analysis.access.ownership import tid_axis
from treadle._frontend.lowering import room_to_recurse
from treadle._ir import arithmetic as op
from treadle._ir import ops
from treadle._ir.builder import Builder
from treadle._ir.nodes import Buffer, Effect, Function, Instr, Value, own_effect
from treadle._ir.ops import Update
from treadle._ir.rewriter import Rewriter, fresh
from treadle._pipeline.memo import memoised
from treadle._pipeline.program import Parameter, Program, owners
from treadle._pipeline.stages import optimised
from treadle._stacks import on_large_stack

# With these, a kernel is not bound by memory, or its threads are not independent.
_UNSUITABLE = {ops.LOOP, ops.FETCH, ops.PRINT, ops.DEVICE, ops.ALLOCATE, ops.WRAP, ops.UNWRAP}
LARGEST = 400


class Pointwise(NamedTuple):
    """What decides whether a kernel can be joined with others. Parameters are positions."""

    size: int
    own: frozenset[int]  # The arrays in which each thread keeps to the element at its `tid`.
    may_fail: bool  # Even if those arrays are as large as the launch.


@memoised
@on_large_stack
def pointwise(program: Program, rank: int) -> Pointwise | None:
    """None for a kernel that is best left alone."""
    if program.batch_axes or program.first_thread or program.function.size > LARGEST:
        return None
    with room_to_recurse():
        kernel = optimised(program)
    instrs = list(kernel.body.walk())
    if kernel.size > LARGEST or any(x.op in _UNSUITABLE for x in instrs):
        return None
    if kernel.ops & _UNSUITABLE - {ops.LOOP}:
        return None
    passed_on = {x for instr in instrs for arm in instr.regions for x in arm.yields}
    uses: dict[Value, list[Instr]] = {
        x: [] for x in kernel.body.params if isinstance(x.type, Buffer) and x not in passed_on
    }
    for instr in instrs:
        if instr.op is not ops.SHAPE:
            for array in uses.keys() & instr.args:
                uses[array].append(instr)
    own = {array for array, each in uses.items() if all(_is_at_tid(x, rank) for x in each)}
    for atomic in (instr for instr in instrs if instr.op is ops.ACCUMULATE):
        # One add rounds as a load, an add and a store do. Several would be summed exactly.
        others = [x for x in uses.get(atomic.args[0], ()) if x.op is ops.ACCUMULATE]
        if atomic.attr is not Update.ADD or atomic.args[0] not in own or len(others) > 1:
            return None
    own = {array for array in own if uses[array]}
    safe = {x.source for array in own for use in uses[array] for x in ops.place_of(use).indices}
    may_fail = any(
        instr not in safe and (instr.op in (ops.INDEX, ops.CHECK) or _may_raise(instr))
        for instr in instrs
    )
    owner_of = dict(zip(kernel.body.params, owners(program.parameters), strict=True))
    return Pointwise(kernel.size, frozenset(owner_of[array] for array in own), may_fail)


def _is_at_tid(access: Instr, rank: int) -> bool:
    if access.op not in ops.ACCESSES:
        return False
    return list(map(tid_axis, ops.place_of(access).indices)) == list(range(rank))


def _may_raise(instr: Instr) -> bool:
    return instr.op is ops.CALL and own_effect(instr) >= Effect.RAISES


# A kernel, and for each of its parameters the joined kernel's.
Member = tuple[Program, tuple[int, ...]]


@memoised
@on_large_stack
def joined(first: Program, name: str, members: tuple[Member, ...]) -> Program:
    """`first` is the first member, with which the result is remembered."""
    parameters: dict[int, Parameter] = {}
    values: dict[int, list[Value]] = {}
    with room_to_recurse():
        for program, positions in members:
            pairs = list(
                zip(optimised(program).body.params, owners(program.parameters), strict=True)
            )
            for k, position in enumerate(positions):
                parameters.setdefault(position, program.parameters[k])
                values.setdefault(position, fresh(param for param, owner in pairs if owner == k))
        builder = Builder([value for parts in values.values() for value in parts])
        for program, positions in members:
            arguments = [value for position in positions for value in values[position]]
            _WithPlainAdds(builder).splice(optimised(program).body, arguments)
        return Program.of(name, list(parameters.values()), Function(name, builder.finish()))


class _WithPlainAdds(Rewriter):
    """So that each member still rounds its own add."""

    def instruction(self, instr: Instr, args: list[Value]) -> Sequence[Value]:
        if instr.op is not ops.ACCUMULATE:
            return super().instruction(instr, args)
        builder, start = self.builder, ops.place_length(instr)
        place, terms = args[:start], args[start:]
        olds = builder.emit(ops.LOAD, place, [term.type for term in terms])
        sums = [builder.apply(op.ADD, *pair) for pair in zip(olds, terms, strict=True)]
        return builder.emit(ops.STORE, [*place, *sums])
