"""Which of a function's array parameters it reads, writes and updates.

A set of parameters is a bit mask over their positions. An array value's *roots* are the
parameters that it may be a view of. Two further bits stand for memory that is no parameter's.
"""

import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from treadle._ir import ops
from treadle._ir.nodes import Buffer, Function, Instr, Op, Region, Value

LOCAL = 1 << 4000
OUTSIDE = 1 << 4001


@dataclass
class Effects:
    roots: dict[Value, int] = field(default_factory=dict)
    accessed: dict[Op, int] = field(default_factory=lambda: dict.fromkeys(ops.ACCESSES, 0))

    def by(self, *kinds: Op) -> int:
        """The parameters that any of these operations may reach."""
        mask = 0
        for kind in kinds:
            mask |= self.accessed[kind]
        return mask

    def roots_of(self, value: Value) -> int:
        return self.roots.get(value, 0)

    def through(self, mask: int, arguments: Sequence[Value]) -> int:
        """A callee's set of parameters, as a set of ours."""
        ours = mask & (LOCAL | OUTSIDE)
        for position in positions(mask - ours):
            ours |= self.roots_of(arguments[position])
        return ours


def positions(mask: int) -> Iterator[int]:
    while mask:
        yield (mask & -mask).bit_length() - 1
        mask &= mask - 1


_known: weakref.WeakKeyDictionary[Function, Effects] = weakref.WeakKeyDictionary()


def effects_of(function: Function) -> Effects:
    if function not in _known:
        params = enumerate(function.body.params)
        effects = Effects({param: 1 << k for k, param in params if isinstance(param.type, Buffer)})
        _survey(function.body, effects)
        _known[function] = effects
    return _known[function]


def _survey(region: Region, effects: Effects) -> None:
    for instr in region.instrs:
        if instr.op in ops.ACCESSES:
            effects.accessed[instr.op] |= effects.roots_of(instr.args[0])
        elif instr.op in (ops.ALLOCATE, ops.WRAP):
            effects.roots[instr.results[0]] = LOCAL if instr.op is ops.ALLOCATE else OUTSIDE
        elif instr.op is ops.UNWRAP:
            # Whoever has the address may read it.
            effects.accessed[ops.LOAD] |= effects.roots_of(instr.args[0])
        elif instr.op is ops.CALL:
            _survey_call(instr, effects)
        elif instr.op is ops.IF:
            for arm in instr.regions:
                _survey(arm, effects)
                _flow(arm.yields, instr.results, effects)
        elif instr.op is ops.LOOP:
            (body,) = instr.regions
            _flow(instr.args[2:], body.params[1:], effects)
            _survey(body, effects)
            while _flow(body.yields[1:], body.params[1:], effects):
                _survey(body, effects)
            _flow(body.params[1:], instr.results, effects)
        elif instr.results and isinstance(instr.results[0].type, Buffer):
            _flow(instr.args, instr.results * len(instr.args), effects)


def _survey_call(call: Instr, effects: Effects) -> None:
    callee = effects_of(call.attr)
    for kind, mask in callee.accessed.items():
        effects.accessed[kind] |= effects.through(mask, call.args)
    for result, returned in zip(call.results, call.attr.body.yields, strict=True):
        if roots := callee.roots_of(returned):
            effects.roots[result] = effects.through(roots, call.args)


def _flow(sources: Sequence[Value], targets: Sequence[Value], effects: Effects) -> bool:
    """Says whether any target gained a root."""
    changed = False
    for source, target in zip(sources, targets, strict=True):
        if gained := effects.roots_of(source) & ~effects.roots_of(target):
            effects.roots[target] = effects.roots_of(target) | gained
            changed = True
    return changed
