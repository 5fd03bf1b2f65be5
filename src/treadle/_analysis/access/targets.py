"""Sorts a kernel's accesses by the memory that they may reach."""

from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple

from treadle._analysis.access.forms import form_of, unchecked
from treadle._analysis.access.ownership import owned_axes
from treadle._analysis.effects import LOCAL, effects_of, positions
from treadle._ir import ops
from treadle._ir.nodes import Function, Instr, Value
from treadle._ir.ops import Update


class Group(NamedTuple):
    """Written parameters that share memory.

    Attributes:
        arrays: A mask over the kernel's IR parameters.
        is_observed: Whether a thread may load or store after accumulating: see `observation.py`.
        overlaps: Whether it has several arrays, or one that may overlap itself.
    """

    arrays: int
    is_observed: bool
    overlaps: bool


class WriteTarget(NamedTuple):
    """How a kernel uses one `Group`.

    Attributes:
        classes: Its atomics, in lists. Atomics in different lists never meet in one cell.
        owned_axes: How many leading launch axes keep threads in different cells.
        is_alone: Whether it is one parameter, which overlaps nothing.
        is_plainly_accessed: Whether it gets loads or stores, and not only atomics.
    """

    group: Group
    classes: list[list[Instr]]
    owned_axes: int
    is_alone: bool
    is_loaded: bool
    is_plainly_accessed: bool


def is_float_sum(atomic: Instr) -> bool:
    is_add = atomic.op is ops.ACCUMULATE and atomic.attr is Update.ADD
    return is_add and ops.moved_type(atomic).is_float


def targets_of(
    kernel: Function,
    groups: Sequence[Group],
    rank: int,
    batch_axes: int,
    keys: Collection[Value] = (),
) -> list[WriteTarget]:
    """One for each group that the kernel accesses. `keys` are as in `owned_axes`."""
    effects, targets = effects_of(kernel), []
    for group, accesses in _accesses_by_group(kernel, groups).items():
        atomics = list(dict.fromkeys(access for access in accesses if access.op in ops.ATOMICS))
        is_alone = not group.overlaps and group.arrays.bit_count() == 1
        classes, owned = [atomics] if atomics else [], batch_axes
        if is_alone:
            array = kernel.body.params[group.arrays.bit_length() - 1]
            owned = max(owned, owned_axes(accesses, array, rank, keys))
            if atomics and all(atomic.args[0] is array for atomic in atomics):
                classes = _apart(atomics)
        is_loaded = bool(effects.by(ops.LOAD) & group.arrays)
        is_plain = bool(effects.by(ops.LOAD, ops.STORE) & group.arrays)
        targets.append(WriteTarget(group, classes, owned, is_alone, is_loaded, is_plain))
    return targets


def _accesses_by_group(kernel: Function, groups: Sequence[Group]) -> dict[Group, list[Instr]]:
    """An atomic that may reach several groups joins them into one."""
    effects = effects_of(kernel)
    group_of = {position: group for group in groups for position in positions(group.arrays)}
    reached: list[tuple[int, Instr]] = []
    for instr in kernel.body.walk():
        if instr.op is ops.CALL:
            roots = effects.reached_by(instr, *ops.ACCESSES)
            reached += [(position, instr) for position in positions(roots)]
        elif instr.op in ops.ACCESSES and effects.roots_of(instr.args[0]) != LOCAL:
            members = list(positions(effects.roots_of(instr.args[0]))) or [-1]
            reached += [(position, instr) for position in members]
            parts = {group_of[position] for position in members if position in group_of}
            may_be_local = bool(effects.roots_of(instr.args[0]) & LOCAL)
            if instr.op in ops.ATOMICS and (len(parts) != 1 or may_be_local):
                arrays = sum(part.arrays for part in parts)
                joined = Group(
                    arrays, may_be_local or any(part.is_observed for part in parts), True
                )
                group_of.update(dict.fromkeys([*positions(arrays), *members], joined))
    accesses: dict[Group, list[Instr]] = {}
    for position, instr in reached:
        if position in group_of:
            accesses.setdefault(group_of[position], []).append(instr)
    return accesses


def _fixed_position(index: Value) -> int | None:
    form = form_of(unchecked(index))
    return form.constant if not form.terms and form.constant >= 0 else None


def _parts_of_element(atomics: list[Instr]) -> list[Hashable]:
    """For each atomic, where the run of overlapping bytes that it lies in starts, if known."""
    offsets = [_fixed_position(ops.place_of(atomic).offset) for atomic in atomics]
    spans = [
        (offset, offset + len(ops.values_of(atomic)) * ops.moved_type(atomic).size)
        for offset, atomic in zip(offsets, atomics, strict=True)
        if offset is not None
    ]
    if len(spans) < len(atomics):
        return [None] * len(atomics)
    starts, start, end = {}, 0, 0
    for low, high in sorted(spans):
        start, end = start if low < end else low, max(end, high)
        starts[low] = start
    return [starts[low] for low, _ in spans]


def _apart(atomics: list[Instr]) -> list[list[Instr]]:
    """Splits atomics on one array wherever constant indices or components keep them apart."""
    places = [ops.place_of(atomic) for atomic in atomics]
    columns: list[list[Hashable]] = [
        [_fixed_position(place.indices[axis]) for place in places]
        for axis in range(len(places[0].indices))
    ]
    columns.append(_parts_of_element(atomics))
    known = [column for column in columns if None not in column]
    classes: dict[Hashable, list[Instr]] = {}
    for atomic, *key in zip(atomics, *known, strict=True):
        classes.setdefault(tuple(key), []).append(atomic)
    return list(classes.values())
