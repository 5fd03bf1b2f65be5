"""Which of a function's array parameters it reads, writes and updates.

A set of parameters is a bit mask over their positions. An array value's *roots* are the
parameters that it may be a view of. Two further bits stand for memory that is no parameter's.

An array that is made from an address has the roots of the arrays whose addresses went into that.
An address that is put in memory or passed on *escapes*, and may come back in any such array.
"""

import functools
import operator
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from treadle._ir import arithmetic, ops
from treadle._ir.nodes import Buffer, Const, Function, Instr, Op, Region, Value

LOCAL = 1 << 4000  # Any array that the kernel allocates.
OUTSIDE = 1 << 4001  # Any memory that is known only by its address.
PARAMETERS = LOCAL - 1  # The bits below those two, which stand for parameters by position.

_OFFSETTING = {arithmetic.ADD, arithmetic.SUB, arithmetic.AND, arithmetic.OR, arithmetic.CONVERT}


@dataclass
class Effects:
    """What one function does with memory. Each set of arrays is a bit mask."""

    roots: dict[Value, int] = field(default_factory=dict)
    accessed: dict[Op, int] = field(default_factory=lambda: dict.fromkeys(ops.ACCESSES, 0))
    # The arrays whose addresses are taken, and those among them whose addresses escape.
    exposed: int = 0
    escaped: int = 0
    # What the addresses of `array(ptr=…)` are computed from: parameters, which are arrays or
    # integers, and OUTSIDE if there is no telling.
    pointers: int = 0
    follows_held_arrays: bool = False
    follows_resources: bool = False
    wraps_holders: bool = False
    # As `pointers`, for each integer that may be an address.
    _origins: dict[Value, int] = field(default_factory=dict)
    _integer_parameters: int = 0
    _has_addresses: bool = False

    def by(self, *kinds: Op) -> int:
        """The parameters that any of these operations may reach."""
        mask = 0
        for kind in kinds:
            mask |= self.accessed[kind]
        return mask

    def roots_of(self, value: Value) -> int:
        return self.roots.get(value, 0)

    def may_point_into(self, integer: Value) -> int:
        """The arrays whose addresses went into an integer, unless they have escaped."""
        return self._origins.get(integer, 0)

    def through(self, mask: int, arguments: Sequence[Value]) -> int:
        """Turns a set of a callee's parameters into the set of ours that are passed to them."""
        ours = mask & (LOCAL | OUTSIDE)
        for position in positions(mask - ours):
            ours |= self.roots_of(arguments[position])
        return ours

    def reached_by(self, instr: Instr, *kinds: Op) -> int:
        """The memory that one instruction, or what it calls, reaches with these accesses."""
        if instr.op is ops.CALL:
            return self.through(effects_of(instr.attr).by(*kinds), instr.args)
        return self.roots_of(instr.args[0]) if instr.op in kinds else 0


def positions(mask: int) -> Iterator[int]:
    """The numbers of the bits that are set, from the lowest up."""
    while mask:
        yield (mask & -mask).bit_length() - 1
        mask &= mask - 1


_known: weakref.WeakKeyDictionary[Function, Effects] = weakref.WeakKeyDictionary()


def effects_of(function: Function) -> Effects:
    if function not in _known:
        effects = Effects(_has_addresses=not function.ops.isdisjoint((ops.WRAP, ops.UNWRAP)))
        for k, param in enumerate(function.body.params):
            if isinstance(param.type, Buffer):
                effects.roots[param] = 1 << k
            elif _is_wide_integer(param):
                effects._origins[param] = 1 << k
                effects._integer_parameters |= 1 << k
        _survey(function.body, effects)
        if effects.escaped and (effects.pointers or effects.follows_held_arrays):
            _add_to_outside(effects.roots, effects.escaped)
            _add_to_outside(effects.accessed, effects.escaped)
        _known[function] = effects
    return _known[function]


def _add_to_outside(masks: dict[Any, int], arrays: int) -> None:
    masks.update({key: mask | arrays for key, mask in masks.items() if mask & OUTSIDE})


def _survey(region: Region, effects: Effects) -> None:
    for instr in region.instrs:
        if effects._has_addresses and instr.op is not ops.WRAP:
            _follow_addresses(instr, effects)
        if instr.op in ops.ACCESSES:
            effects.accessed[instr.op] |= effects.roots_of(instr.args[0])
        elif instr.op is ops.ALLOCATE:
            effects.roots[instr.results[0]] = LOCAL
        elif instr.op is ops.WRAP:
            effects.roots[instr.results[0]] = _survey_wrap(instr, effects)
        elif instr.op is ops.UNWRAP:
            effects._origins[instr.results[0]] = roots = effects.roots_of(instr.args[0])
            effects.exposed |= roots
            effects.accessed[ops.LOAD] |= roots  # Whoever has the address may read it.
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
    _escape(region.yields, effects)


def _is_wide_integer(value: Value) -> bool:
    return not isinstance(value.type, Buffer) and value.type.is_integer and value.type.bits == 64


def _origin(value: Value, effects: Effects) -> int:
    """The arrays or parameters that an integer may be an address in.

    Zero for what can only be an offset, such as a product or a narrow integer.
    """
    if value in effects._origins or isinstance(value, Const) or not _is_wide_integer(value):
        return effects._origins.get(value, 0)
    return 0 if value.source and isinstance(value.source.op, arithmetic.Arithmetic) else OUTSIDE


def _escape(values: Sequence[Value], effects: Effects) -> None:
    for value in values:
        effects.escaped |= effects._origins.get(value, 0) & ~effects._integer_parameters


def _follow_addresses(instr: Instr, effects: Effects) -> None:
    if instr.op in _OFFSETTING and _is_wide_integer(instr.results[0]):
        origins = [_origin(arg, effects) for arg in instr.args]
        effects._origins[instr.results[0]] = functools.reduce(operator.or_, origins)
    elif not getattr(instr.op, "compares", False):
        _escape(instr.args, effects)


def _survey_wrap(wrap: Instr, effects: Effects) -> int:
    """Gives the array's roots."""
    effects.wraps_holders |= wrap.attr is ops.Source.HOLDER
    if wrap.attr not in (ops.Source.INTEGER, ops.Source.HOLDER):
        effects.follows_held_arrays |= wrap.attr is ops.Source.HELD
        effects.follows_resources |= wrap.attr is ops.Source.RESOURCE
        return OUTSIDE
    origin = _origin(wrap.args[0], effects) or OUTSIDE
    if origin == LOCAL:
        return LOCAL
    effects.pointers |= origin
    return OUTSIDE | origin & ~effects._integer_parameters


def _survey_call(call: Instr, effects: Effects) -> None:
    callee = effects_of(call.attr)
    effects.exposed |= effects.through(callee.exposed, call.args)
    effects.escaped |= effects.through(callee.escaped, call.args)
    effects.follows_held_arrays |= callee.follows_held_arrays
    effects.follows_resources |= callee.follows_resources
    effects.wraps_holders |= callee.wraps_holders
    effects.pointers |= effects.through(callee.pointers, call.args)
    for position in positions(callee.pointers & callee._integer_parameters):
        effects.pointers |= _origin(call.args[position], effects) or OUTSIDE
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
