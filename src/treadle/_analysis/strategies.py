"""Chooses how each atomic is carried out, and how much of the launch must run in order.

Every choice gives the same bits, so this is only about speed. It needs a kernel whose atomics
have all been inlined.
"""

import enum
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from treadle._analysis.effects import effects_of, positions
from treadle._analysis.ownership import owned_axes
from treadle._ir import ops
from treadle._ir.nodes import Const, Effect, Function, Instr, Region, Value
from treadle._ir.ops import Update


class Method(enum.Enum):
    IN_PLACE = "updated in place"
    PARTIALS = "combined in registers"
    RECORDS = "combined in private copies"


class Strategy(NamedTuple):
    method: Method
    reason: str
    # For partials: the loop during which the address holds still, or None for a whole row.
    scope: Instr | None = None


class Group(NamedTuple):
    """Parameters that share memory, as a mask over the kernel's IR parameters."""

    arrays: int
    is_observed: bool
    overlaps: bool


@dataclass
class Strategies:
    of: dict[Instr, Strategy] = field(default_factory=dict)
    # Trailing launch axes whose threads must run one after another, and the atomics to blame.
    serial_axes: int = 0
    ordered: list[Instr] = field(default_factory=list)


def choose_strategies(
    kernel: Function, groups: Sequence[Group], rank: int, batch_axes: int, in_rows: bool
) -> Strategies:
    chosen = Strategies()
    if not kernel.ops & ops.ATOMICS:
        return chosen
    scopes = _Scopes(kernel, rank - 1 if in_rows else None)
    for group, accesses in _accesses_by_group(kernel, groups):
        atomics = [access for access in accesses if access.op in ops.ATOMICS]
        owned = batch_axes
        if not group.overlaps and group.arrays.bit_count() == 1:
            array = kernel.body.params[group.arrays.bit_length() - 1]
            owned = max(owned, owned_axes(accesses, array, rank))
        if reason := _why_in_order(group, atomics):
            chosen.of.update(dict.fromkeys(atomics, Strategy(Method.IN_PLACE, reason)))
            if owned < rank:
                chosen.serial_axes = max(chosen.serial_axes, rank - owned)
                chosen.ordered += atomics
        elif owned == rank and not _can_round_twice(kernel.body, atomics):
            alone = Strategy(Method.IN_PLACE, "each thread has its own cells")
            chosen.of.update(dict.fromkeys(atomics, alone))
        else:
            chosen.of.update({atomic: scopes.strategy(atomic) for atomic in atomics})
    return chosen


def _accesses_by_group(
    kernel: Function, groups: Sequence[Group]
) -> list[tuple[Group, list[Instr]]]:
    """An access that may reach several groups joins them into one."""
    effects = effects_of(kernel)
    group_of = {position: group for group in groups for position in positions(group.arrays)}
    reached: list[tuple[int, Instr]] = []
    for instr in kernel.body.walk():
        if instr.op is ops.CALL:
            roots = effects.through(effects_of(instr.attr).by(*ops.ACCESSES), instr.args)
            reached += [(position, instr) for position in positions(roots)]
        elif instr.op in ops.ACCESSES:
            members = list(positions(effects.roots_of(instr.args[0]))) or [-1]
            reached += [(position, instr) for position in members]
            if instr.op in ops.ATOMICS:
                parts = {group_of[position] for position in members if position in group_of}
                if len(parts) != 1:
                    arrays = sum(part.arrays for part in parts)
                    joined = Group(arrays, any(part.is_observed for part in parts), True)
                    group_of.update(dict.fromkeys([*positions(arrays), *members], joined))
    accesses: dict[Group, list[Instr]] = {}
    for position, instr in reached:
        if position in group_of:
            accesses.setdefault(group_of[position], []).append(instr)
    return list(accesses.items())


def _why_in_order(group: Group, atomics: Sequence[Instr]) -> str | None:
    if any(atomic.op is ops.FETCH for atomic in atomics):
        return "the result of an atomic on this array is used"
    if group.is_observed:
        return "the array is read or stored to after an atomic"
    if len({(atomic.attr, ops.moved_type(atomic)) for atomic in atomics}) > 1:
        return "the array gets several kinds of atomic"
    return None


def _can_round_twice(body: Region, atomics: Sequence[Instr]) -> bool:
    """Whether one thread may add floats to the same array more than once."""
    sums = {a for a in atomics if a.attr is Update.ADD and ops.moved_type(a).is_float}

    def most(region: Region) -> int:
        total = 0
        for instr in region.instrs:
            inner = max(map(most, instr.regions), default=0)
            total += (instr in sums) + inner * (2 if instr.op is ops.LOOP else 1)
        return total

    return bool(sums) and most(body) > 1


class _Scopes:
    """Finds how long each atomic's address stays the same.

    A value's level is the innermost scope in which it changes: 0 between rows, 1 between threads,
    2 and up in nested loops.
    """

    def __init__(self, kernel: Function, row_axis: int | None) -> None:
        self._row_axis = row_axis
        self._levels: dict[Value, int] = dict.fromkeys(kernel.body.params, 0)
        self._loops: dict[Instr, tuple[Instr, ...]] = {}
        self._survey(kernel.body, ())

    def _level(self, values: Sequence[Value]) -> int:
        return max((self._levels[v] for v in values if not isinstance(v, Const)), default=0)

    def _survey(self, region: Region, loops: tuple[Instr, ...]) -> None:
        here = len(loops) + 1
        self._levels.update(dict.fromkeys(region.params if loops else (), here))
        for instr in region.instrs:
            op = instr.op
            for inner in instr.regions:
                self._survey(inner, (*loops, instr) if op is ops.LOOP else loops)
            if op in ops.ATOMICS:
                self._loops[instr] = loops
            if op is ops.TID:
                level = int(self._row_axis in (None, instr.attr))
            elif op is ops.INDEX or (op.effect is Effect.PURE and not instr.regions):
                level = here if op is ops.CALL else self._level(instr.args)
            else:
                level = here
            self._levels.update(dict.fromkeys(instr.results, level))

    def strategy(self, atomic: Instr) -> Strategy:
        level, loops = self._level(ops.place_of(atomic).operands), self._loops[atomic]
        if level == 0:
            return Strategy(Method.PARTIALS, "neighbouring threads share the cell")
        if level <= len(loops):
            return Strategy(
                Method.PARTIALS, "the cell is the same throughout a loop", loops[level - 1]
            )
        return Strategy(Method.RECORDS, "threads may share cells")
