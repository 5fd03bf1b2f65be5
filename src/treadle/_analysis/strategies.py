"""Chooses how each atomic is carried out, and how much of the launch must run in order.

If sums are to be exact, every choice gives the same bits, so this is only about speed. It needs a
kernel whose atomics have all been inlined.
"""

import enum
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from treadle._analysis.access.ownership import moves_on_each_trip
from treadle._analysis.access.scopes import Scopes
from treadle._analysis.access.targets import Group, WriteTarget, is_float_sum, targets_of
from treadle._ir import ops
from treadle._ir.nodes import Function, Instr, Region, Value
from treadle._ir.ops import Update
from treadle._ir.scalars import Scalar

OBSERVED = "the array is read or stored to after an atomic"
LOCAL_ARRAY = "the array is local"
_KEYED = "only the launch can tell whether threads share cells"


class Method(enum.Enum):
    IN_PLACE = "a plain update"
    IN_LANE_ORDER = "a plain update, lane after lane"
    PARTIALS = "gathered in registers, then merged"
    RECORDS = "gathered by each worker, then merged"
    ORDERED_SUM = "summed exactly until another atomic reaches the cell"


class Strategy(NamedTuple):
    method: Method
    reason: str
    # For partials: the loop during which the address holds still, or None for a whole row.
    scope: Instr | None = None
    # With no scope: how many leading launch axes the address follows, if that is known.
    axes: int | None = None
    # The types of the ordered sums that must be rounded into the cell first.
    settles: tuple[Scalar, ...] = ()


class LaunchFacts(NamedTuple):
    """What the choice depends on besides the kernel.

    Attributes:
        batch_axes: How many leading axes come from batching. Their members share no written cell.
        in_rows: Whether SIMD groups lie along the last axis, and not across rows.
        exact: Whether float sums must be exact.
        forced: A strategy that a test asks for: see `_settings.forcing`.
    """

    rank: int
    batch_axes: int
    in_rows: bool
    exact: bool
    forced: str | None = None


@dataclass
class Strategies:
    of: dict[Instr, Strategy] = field(default_factory=dict)
    # Trailing launch axes whose threads take effect one after another, and the atomics to blame.
    serial_axes: int = 0
    ordered: list[Instr] = field(default_factory=list)
    # Why threads cannot share a SIMD group, and why they cannot be counted ahead, if so.
    why_scalar: str | None = None
    why_uncounted: str | None = None


def choose_strategies(
    kernel: Function, groups: Sequence[Group], launch: LaunchFacts, keys: Collection[Value] = ()
) -> Strategies:
    """With `keys`, as in `owned_axes`, the order holds only if they differ as they are taken to.
    The code is right all the same if the whole launch runs in order."""
    chosen = Strategies(why_scalar=_KEYED, why_uncounted=_KEYED) if keys else Strategies()
    if not kernel.ops & ops.ATOMICS:
        return chosen
    scopes = Scopes(kernel, launch.rank - 1 if launch.in_rows else None)
    targets = targets_of(kernel, groups, launch.rank, launch.batch_axes, keys)
    private = Strategy(Method.IN_PLACE, LOCAL_ARRAY)
    chosen.of = {instr: private for instr in kernel.body.walk() if instr.op in ops.ATOMICS}
    ordered: list[tuple[WriteTarget, list[Instr]]] = []
    for target in targets:
        for atomics in target.classes:
            if reason := why_in_order(target, atomics, launch):
                chosen.of.update(_in_order(target, atomics, reason, launch))
                if target.owned_axes < launch.rank:
                    ordered.append((target, atomics))
            elif (
                target.owned_axes == launch.rank
                and not keys
                and not needs_merging(kernel, atomics, launch)
            ):
                alone = Strategy(Method.IN_PLACE, "each thread has its own cells")
                chosen.of.update(dict.fromkeys(atomics, alone))
            else:
                chosen.of.update({atomic: _deferred(atomic, scopes, launch) for atomic in atomics})
    if any(strategy.method is Method.ORDERED_SUM for strategy in chosen.of.values()):
        chosen.why_scalar = chosen.why_uncounted = "float sums meet other atomics in one array"
    if ordered:
        _order(chosen, ordered, targets, scopes, launch)
    return chosen


def strategies_for_helpers(kernel: Function) -> dict[Instr, Strategy]:
    """Strategies for the sums in the functions that a kernel calls.

    Only reordered steps have such helpers, and each sum's cell follows from the helper's arguments.
    """
    chosen = {}
    for function in kernel.reachable()[:-1]:
        for instr, loops in Scopes(function, None).loops_around.items():
            if instr.op is ops.ACCUMULATE:
                method, scope = (Method.PARTIALS, loops[0]) if loops else (Method.RECORDS, None)
                chosen[instr] = Strategy(method, "a sum in registers may have rounded", scope)
    return chosen


def strategies_for_copy(
    strategies: dict[Instr, Strategy], originals: dict[Instr, Instr]
) -> dict[Instr, Strategy]:
    """The strategies for a copy of a kernel, given what each atomic and loop was copied from."""
    copies = {original: copy for copy, original in originals.items()}
    return {
        copies[atomic]: strategy._replace(scope=strategy.scope and copies.get(strategy.scope))
        for atomic, strategy in strategies.items()
        if atomic in copies
    }


def strategies_for_tails(
    strategies: dict[Instr, Strategy], originals: dict[Instr, Instr]
) -> dict[Instr, Strategy]:
    """The strategies for copies of atomics that have been taken out of their loops and their rows.

    Such a copy has nothing to gather partial sums over, so it makes records.
    """
    records = Strategy(Method.RECORDS, "a cell may get several contributions")
    own = {copy: strategies[original] for copy, original in originals.items()}
    return {copy: records if x.method is Method.PARTIALS else x for copy, x in own.items()}


def why_in_order(target: WriteTarget, atomics: Sequence[Instr], launch: LaunchFacts) -> str | None:
    """Why these atomics must take effect in thread order, or None if any order will do."""
    if target.group.is_observed:
        return OBSERVED
    if any(atomic.op is ops.FETCH for atomic in atomics):
        return "the result of an atomic on these cells is used, or it is an exchange"
    everything = [atomic for each in target.classes for atomic in each]
    if any(atomic.op is ops.FETCH for atomic in everything) and is_counter(target):
        return "the array holds a slot counter"
    if len({(atomic.attr, ops.moved_type(atomic)) for atomic in atomics}) > 1:
        return "these cells may get several kinds of atomic"
    return "a test forces it" if launch.forced == "ordered" else None


def _in_order(
    target: WriteTarget, atomics: Sequence[Instr], reason: str, launch: LaunchFacts
) -> dict[Instr, Strategy]:
    is_exact = launch.exact and not target.group.is_observed
    sums = [atomic for atomic in atomics if is_exact and is_float_sum(atomic)]
    types = tuple(dict.fromkeys(map(ops.moved_type, sums)))
    return {
        **dict.fromkeys(atomics, Strategy(Method.IN_PLACE, reason, settles=types)),
        **dict.fromkeys(sums, Strategy(Method.ORDERED_SUM, reason)),
    }


def needs_merging(kernel: Function, atomics: Sequence[Instr], launch: LaunchFacts) -> bool:
    """Whether a thread's own cell could be rounded twice if it were simply added to."""
    sums = set(filter(is_float_sum, atomics))

    def most(region: Region) -> int:
        """How many sums one thread may add to one cell. Anything over 1 just means several."""
        total = 0
        for instr in region.instrs:
            inner = max(map(most, instr.regions), default=0)
            if inner and instr.op is ops.LOOP:
                inside = sums.intersection(instr.regions[0].walk())
                if len(inside) > 1 or not moves_on_each_trip(inside.pop(), instr):
                    inner *= 2
            total += 1 if instr in sums else inner
        return total

    return launch.forced == "records" or (launch.exact and bool(sums) and most(kernel.body) > 1)


def _deferred(atomic: Instr, scopes: Scopes, launch: LaunchFacts) -> Strategy:
    """The strategy for an atomic that may take effect at any time before the launch ends."""
    level, loops = scopes.level(ops.place_of(atomic).operands), scopes.loops_around[atomic]
    if level > len(loops) or launch.forced == "records":
        return Strategy(Method.RECORDS, "a cell may get several contributions")
    if level == 0:
        axes = scopes.leading_axes(ops.place_of(atomic).operands)
        return Strategy(Method.PARTIALS, "neighbouring threads share the cell", None, axes)
    return Strategy(Method.PARTIALS, "the cell is the same throughout a loop", loops[level - 1])


def _order(
    chosen: Strategies,
    ordered: Sequence[tuple[WriteTarget, list[Instr]]],
    targets: Sequence[WriteTarget],
    scopes: Scopes,
    launch: LaunchFacts,
) -> None:
    """Updates `chosen` for atomics that must keep thread order, keeping what parallelism it can."""
    chosen.ordered = [atomic for _, atomics in ordered for atomic in atomics]
    chosen.serial_axes = launch.rank - min(target.owned_axes for target, _ in ordered)
    # Ordered threads may pass data to each other through memory, as under a lock.
    if any(target.is_loaded and target.owned_axes < launch.rank for target in targets):
        chosen.why_scalar = chosen.why_uncounted = "a thread may read what another writes"
    if any(target.is_plainly_accessed for target, _ in ordered) or launch.forced == "ordered":
        chosen.why_scalar = chosen.why_uncounted = "an ordered array is also read or stored to"
    if any(len(atomics) > 1 or scopes.loops_around[atomics[0]] for _, atomics in ordered):
        chosen.why_scalar = chosen.why_scalar or "a thread may take several turns at one cell"
    for target, _ in ordered:
        if not (is_counter(target) or chosen.why_uncounted):
            chosen.why_uncounted = "only integer adds to an unshared array can be counted ahead"
    if not chosen.why_scalar:
        for atomic in chosen.ordered:
            chosen.of[atomic] = chosen.of[atomic]._replace(method=Method.IN_LANE_ORDER)
    elif chosen.why_uncounted:
        in_turn = Strategy(Method.IN_PLACE, "the launch runs in order anyway")
        for target in targets:
            if target.owned_axes >= launch.rank - chosen.serial_axes:
                for atomics in target.classes:
                    if atomics[0] not in chosen.ordered and not any(map(is_float_sum, atomics)):
                        chosen.of.update(dict.fromkeys(atomics, in_turn))


def is_counter(target: WriteTarget) -> bool:
    """Whether the array only hands out slots: it shares no memory, and gets only integer adds."""
    atomics = [atomic for each in target.classes for atomic in each]
    types = {ops.moved_type(atomic) for atomic in atomics}
    are_adds = all(atomic.attr is Update.ADD for atomic in atomics)
    return (
        target.is_alone
        and are_adds
        and len(types) == 1
        and all(t.is_integer and t.bits >= 32 for t in types)
    )
