"""What of its arrays a launch may change, and what its derivative may depend on."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from treadle._analysis.access.forms import form_of, unchecked
from treadle._analysis.effects import OUTSIDE, PARAMETERS, effects_of, positions
from treadle._frontend.lowering import room_to_recurse
from treadle._ir import ops
from treadle._ir.nodes import Function, Instr, Value
from treadle._ir.ops import Update
from treadle._ir.scalars import I32
from treadle._pipeline.memo import memoised
from treadle._pipeline.program import Program, owners
from treadle._pipeline.stages import optimised
from treadle._stacks import on_large_stack
from treadle._types import ArrayType, int32
from treadle._types.structs import holds_arrays

# An index that all threads share: the position of an int32 parameter or None, plus a constant.
FixedIndex = tuple[int | None, int]


class Footprint(NamedTuple):
    read: frozenset[int]
    """The parameters whose contents a derivative may need. A sum does not need its target's."""
    follows_addresses: bool
    holds_arrays: bool
    """Whether it reads arrays of structs through which it may reach any other array."""


def takes_extrema(program: Program) -> bool:
    """Whether it has an `atomic_min` or an `atomic_max`, whose derivative must find the ties."""
    instrs = (x for function in program.function.reachable() for x in function.body.walk())
    return any(x.op is ops.ACCUMULATE and x.attr in (Update.MIN, Update.MAX) for x in instrs)


def reach_shared_arrays(programs: Iterable[Program]) -> bool:
    """Whether any may reach an array that a resource shares with its user."""
    return any(x.indirection and x.indirection.in_resources for x in programs)


@memoised
def footprint(program: Program) -> Footprint:
    effects = effects_of(program.function)
    instrs = [instr for function in program.function.reachable() for instr in function.body.walk()]
    mask = effects.by(ops.LOAD, ops.FETCH)
    if takes_extrema(program):
        mask |= effects.by(ops.ACCUMULATE)
    owner_of = owners(program.parameters)
    read = {owner_of[position] for position in positions(mask & PARAMETERS)}
    if any(x.op is ops.CALL and x.attr.rule and x.attr.rule.adjoint for x in instrs):
        read |= {k for k in program.used if isinstance(program.parameters[k].type, ArrayType)}
    is_followed = bool(effects.pointers or effects.follows_held_arrays)
    is_outside = bool(effects.by(*ops.ACCESSES) & OUTSIDE) and is_followed
    holds = any(holds_arrays(program.parameters[k].type.dtype) for k in read)
    return Footprint(frozenset(read), is_outside, holds)


@memoised
@on_large_stack
def written_indices(program: Program, position: int) -> dict[int, set[FixedIndex]]:
    """The axes of a parameter along which every write has a fixed index, as in `x[t + 1, i]`."""
    with room_to_recurse():
        kernel = optimised(program)
    owner_of = dict(zip(kernel.body.params, owners(program.parameters), strict=True))
    array = next(param for param, owner in owner_of.items() if owner == position)
    writes = list(_writes_to(kernel, array))
    if program.indirection or any(x.op is ops.CALL or x.args[0] is not array for x in writes):
        return {}

    def fixed(value: Value) -> FixedIndex | None:
        is_along_a_field = value.source and value.source.op is ops.INDEX and value.source.attr.along
        form = form_of(unchecked(value))
        if is_along_a_field or unchecked(value).type is not I32:
            return None
        if not form.terms:
            return None, form.constant
        owner = owner_of.get(form.lone_atom) if isinstance(form.lone_atom, Value) else None
        if owner is None or program.parameters[owner].type is not int32:
            return None
        return owner, form.constant

    columns = zip(*[map(fixed, ops.place_of(write).indices) for write in writes], strict=True)
    return {axis: {x for x in each if x} for axis, each in enumerate(columns) if all(each)}


def _writes_to(kernel: Function, array: Value) -> Iterator[Instr]:
    effects = effects_of(kernel)
    for instr in kernel.body.walk():
        if effects.reached_by(instr, ops.STORE, *ops.ATOMICS) & effects.roots_of(array):
            yield instr
