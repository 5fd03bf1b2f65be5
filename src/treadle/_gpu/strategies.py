"""Chooses what each atomic becomes on a GPU, where threads have no order.

Most atomics can take effect in any order, or be counted ahead. For the rest, the threads that may
share a cell *take turns* on one GPU thread.
"""

import enum
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn

from treadle._analysis import strategies as shared
from treadle._analysis.access.scopes import Scopes
from treadle._analysis.access.targets import Group, WriteTarget, is_float_sum, targets_of
from treadle._analysis.aliases import ANY_ADDRESS, Aliases
from treadle._analysis.effects import LOCAL, OUTSIDE, effects_of
from treadle._analysis.program_order import in_order
from treadle._diagnostics import CompileError
from treadle._ir import ops
from treadle._ir.nodes import Function, Instr, Value
from treadle._ir.ops import Update
from treadle._passes.counting import counting_slice
from treadle._passes.dead_code import needed_by
from treadle._passes.keys import key_slice, possible_keys

OPT_OUT = (
    "run it on the CPU, or let its results vary from run to run with "
    "`@wp.kernel(deterministic=False)` or `config.deterministic = DeterministicMode.NOT_GUARANTEED`"
)

# There is no launch in order to fall back on, so this only ends loops that would never end.
_LONGEST_COUNT = 1 << 30


class GpuMethod(enum.Enum):
    IN_PLACE = "a plain update"
    NATIVE = "an atomic instruction"
    SHARED = "an atomic instruction on a tile"
    LIMBS = "summed exactly in integer limbs"
    SLOTS = "counted, scanned, then handed out in thread order"
    LAST = "the last thread's value is put back at the end"


class Turns(NamedTuple):
    """Why threads take turns."""

    atomic: Instr
    reason: str
    # If a loaded index picks their cells: the slice that lists it, and the arrays that it indexes.
    listing: Function | None = None
    arrays: int = 0


class NeedsTurns(CompileError):
    """Raised where threads must take turns.

    It reaches the user only if they cannot, because a block's threads wait for each other.
    """

    def __init__(self, atomic: Instr, reason: str) -> None:
        problem = f"on a GPU, this atomic cannot take effect in thread order, because {reason}"
        super().__init__(problem, atomic.span, OPT_OUT)
        self.turns = Turns(atomic, reason)


@dataclass
class GpuStrategies:
    of: dict[Instr, GpuMethod] = field(default_factory=dict)
    groups: dict[Instr, Group] = field(default_factory=dict)
    # Atomics that gather in registers first, with the loop that this lasts for, or None for all.
    partials: dict[Instr, Instr | None] = field(default_factory=dict)
    # Plain updates of a thread's own cells, with the sums that must be rounded into those first.
    settling: dict[Instr, Sequence[Instr]] = field(default_factory=dict)
    # The leading launch axes along which threads never share a counter, or need not take turns.
    # With a listing, the first stands for the threads' keys.
    apart_axes: int = 0
    counting: Function | None = None
    turns: Turns | None = None

    def using(self, method: GpuMethod) -> list[Instr]:
        return [atomic for atomic, chosen in self.of.items() if chosen is method]


def choose_gpu_strategies(
    kernel: Function, groups: Sequence[Group], launch: shared.LaunchFacts, is_derivative: bool
) -> GpuStrategies:
    try:
        return _side_by_side(kernel, groups, launch, is_derivative)
    except NeedsTurns as need:
        if ops.DEVICE in kernel.ops:
            raise
        turns = need.turns
    plain = _in_turns(kernel, groups, launch, turns, frozenset())
    if plain.apart_axes:
        return plain
    written = sum(group.arrays for group in groups)
    for keys in possible_keys(kernel, turns.atomic, written):
        if (keyed := _in_turns(kernel, groups, launch, turns, keys)).apart_axes:
            assert keyed.turns
            keyed.turns = keyed.turns._replace(listing=key_slice(kernel, keys, written))
            return keyed
    return plain


def _in_turns(
    kernel: Function,
    groups: Sequence[Group],
    launch: shared.LaunchFacts,
    turns: Turns,
    keys: frozenset[Value],
) -> GpuStrategies:
    chosen, scopes, arrays = GpuStrategies(apart_axes=launch.rank), Scopes(kernel, None), 0
    chosen.of = {x: GpuMethod.IN_PLACE for x in kernel.body.walk() if x.op in ops.ATOMICS}
    for target in targets_of(kernel, groups, launch.rank, launch.batch_axes, keys):
        for atomics in target.classes:
            chosen.groups.update(dict.fromkeys(atomics, target.group))
            is_own = target.owned_axes == launch.rank and not keys
            if shared.why_in_order(target, atomics, launch):
                _in_own_order(chosen, target, atomics, launch)
                chosen.apart_axes = min(chosen.apart_axes, target.owned_axes)
                arrays |= target.group.arrays
            elif not launch.exact:
                chosen.of.update(dict.fromkeys(atomics, GpuMethod.NATIVE))
            elif not is_own or shared.needs_merging(kernel, atomics, launch):
                _in_any_order(chosen, atomics, scopes)
    chosen.turns = turns._replace(arrays=arrays)
    return chosen


def _side_by_side(
    kernel: Function, groups: Sequence[Group], launch: shared.LaunchFacts, is_derivative: bool
) -> GpuStrategies:
    """The strategies with which all threads run at once. Raises `NeedsTurns` if there are none."""
    chosen = GpuStrategies(apart_axes=launch.rank)
    chosen.of = {x: GpuMethod.IN_PLACE for x in kernel.body.walk() if x.op in ops.ATOMICS}
    if not chosen.of:
        return chosen
    scopes = Scopes(kernel, None)
    consumed = {x for instr in kernel.body.walk() for x in instr.args}
    consumed.update(x for instr in kernel.body.walk() for arm in instr.regions for x in arm.yields)
    for target in targets_of(kernel, groups, launch.rank, launch.batch_axes):
        for atomics in target.classes:
            chosen.groups.update(dict.fromkeys(atomics, target.group))
            reason = shared.why_in_order(target, atomics, launch)
            observed = [atomic for atomic in atomics if not consumed.isdisjoint(atomic.results)]
            if target.owned_axes == launch.rank and reason:
                _in_own_order(chosen, target, atomics, launch)
            elif target.owned_axes == launch.rank and not shared.needs_merging(
                kernel, atomics, launch
            ):
                continue
            elif unsure := [x for x in atomics if effects_of(kernel).roots_of(x.args[0]) & LOCAL]:
                raise NeedsTurns(unsure[0], "its array may be local or shared")
            elif not launch.exact and not (is_derivative and reason):
                chosen.of.update(dict.fromkeys(atomics, GpuMethod.NATIVE))
            elif not launch.exact and observed:
                raise CompileError(
                    "on a GPU, a derivative cannot repeat this atomic without determinism",
                    observed[0].span,
                    "leave `deterministic` on, or differentiate it on the CPU",
                )
            elif not reason:
                _in_any_order(chosen, atomics, scopes)
            elif shared.is_counter(target) and not target.is_plainly_accessed:
                chosen.of.update(dict.fromkeys(atomics, GpuMethod.SLOTS))
                chosen.apart_axes = min(chosen.apart_axes, target.owned_axes)
            elif is_derivative and _is_read_back(kernel, target, atomics):
                # Where threads store equal values, each must still get its own tangent.
                _require_turns(target, atomics, shared.OBSERVED)
            elif not observed and _are_ordered_stores(kernel, target, atomics):
                chosen.of.update(dict.fromkeys(atomics, GpuMethod.LAST))
            else:
                _require_turns(target, observed or atomics, reason)
    if ops.DEVICE in kernel.ops:
        _in_cooperating_blocks(chosen, kernel, launch.exact)
    if slots := chosen.using(GpuMethod.SLOTS):
        chosen.counting = counting_slice(
            kernel, slots, _read_late(kernel, groups, slots), _LONGEST_COUNT
        )
        if chosen.counting is None:
            raise NeedsTurns(
                next(atomic for atomic in slots if atomic.results),
                "what a thread takes depends on an atomic's result, or on what the launch writes",
            )
    return chosen


def _in_cooperating_blocks(chosen: GpuStrategies, kernel: Function, exact: bool) -> None:
    chosen.partials.clear()  # A block need not be made of whole warps.
    if slots := chosen.using(GpuMethod.SLOTS):
        raise NeedsTurns(slots[0], "slots cannot be counted ahead in a kernel that uses tiles")
    aliases = Aliases(kernel)
    # A call that is left may hand back a tile that it was given.
    makers = [x for x in kernel.body.walk() if x.op is ops.CALL or isinstance(x.attr, ops.Shared)]
    tiles = {aliases.of(result) for maker in makers for result in maker.results}
    for atomic in chosen.using(GpuMethod.IN_PLACE):
        array = atomic.args[0]
        is_own = aliases.of(array) not in tiles and aliases.of(array) != aliases.of(ANY_ADDRESS)
        if effects_of(kernel).roots_of(array) & LOCAL and not is_own:
            if exact and (atomic.op is ops.FETCH or is_float_sum(atomic)):
                raise NeedsTurns(atomic, "all the threads of a block share the tile")
            chosen.of[atomic] = GpuMethod.SHARED


def _in_own_order(
    chosen: GpuStrategies, target: WriteTarget, atomics: Sequence[Instr], launch: shared.LaunchFacts
) -> None:
    """For cells whose atomics already run in order. Exact sums are settled before other kinds."""
    is_exact = launch.exact and not target.group.is_observed
    sums = [atomic for atomic in atomics if is_exact and is_float_sum(atomic)]
    chosen.of.update(dict.fromkeys(sums, GpuMethod.LIMBS))
    chosen.settling.update({atomic: sums for atomic in atomics if sums and atomic not in sums})


def _in_any_order(chosen: GpuStrategies, atomics: Sequence[Instr], scopes: Scopes) -> None:
    for atomic in atomics:
        chosen.of[atomic] = GpuMethod.LIMBS if is_float_sum(atomic) else GpuMethod.NATIVE
        level, loops = scopes.level(ops.place_of(atomic).operands), scopes.loops_around[atomic]
        if level <= len(loops):
            chosen.partials[atomic] = loops[level - 1] if level else None


def _are_ordered_stores(kernel: Function, target: WriteTarget, atomics: Sequence[Instr]) -> bool:
    is_stored_to = effects_of(kernel).by(ops.STORE) & target.group.arrays
    kinds = {(atomic.attr, ops.moved_type(atomic)) for atomic in atomics}
    is_known = not target.group.arrays & OUTSIDE
    return is_known and not is_stored_to and len(kinds) == 1 and atomics[0].attr is Update.EXCHANGE


def _require_turns(target: WriteTarget, atomics: Sequence[Instr], reason: str) -> NoReturn:
    culprit = next((atomic for atomic in atomics if atomic.op is ops.FETCH), atomics[0])
    if culprit.op is ops.FETCH and culprit.attr is Update.ADD and not target.group.is_observed:
        reason = (
            "only 32- or 64-bit integer adds, on an array that gets nothing else, can be counted"
        )
    raise NeedsTurns(culprit, reason)


def _is_read_back(kernel: Function, target: WriteTarget, atomics: Sequence[Instr]) -> bool:
    effects, is_written = effects_of(kernel), False
    for together in in_order(kernel.body):
        is_written |= not set(atomics).isdisjoint(together)
        if is_written and any(
            effects.reached_by(instr, ops.LOAD) & target.group.arrays for instr in together
        ):
            return True
    return False


def _read_late(kernel: Function, groups: Sequence[Group], slots: Sequence[Instr]) -> int:
    """The written arrays that the slots depend on, and that a thread may read after writing."""
    effects, needed = effects_of(kernel), needed_by(kernel.body, slots)
    written = late = 0
    for together in in_order(kernel.body):
        for instr in together:
            written |= effects.reached_by(instr, ops.STORE, *ops.ATOMICS)
        changed = sum(group.arrays for group in groups if group.arrays & written) | LOCAL
        for instr in together:
            if instr in needed:
                late |= effects.reached_by(instr, ops.LOAD) & changed
    return late
