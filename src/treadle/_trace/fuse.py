"""Joins neighbouring launches over the same threads, where each thread passes data only to itself.

    launch `kick` over [n] (%f, &%v)
    launch `drift` over [n] (%v, &%x)      ->      launch `kick + drift` over [n] (%f, &%v, &%x)

An array that they share then crosses the memory bus once. That pays only if it is large.
"""

import math
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from treadle._pipeline.fusion import LARGEST, Pointwise, joined, pointwise
from treadle._trace.nodes import Launch, Step, View

_FEWEST_THREADS = 1 << 16
_MOST_MEMBERS = 8
# More streams than this outrun the processor's prefetching.
_MOST_ARRAYS = 12


class _Member(NamedTuple):
    launch: Launch
    facts: Pointwise

    def key(self, position: int) -> Hashable:
        """Equal for parameters that one can stand for."""
        type = self.launch.program.parameters[position].type
        return self.launch.views[position].place, type.ndim, type.dtype._size_


def fused(steps: Sequence[Step], is_discarded_on_failure: bool) -> Iterator[Step]:
    """It does not enter branches or loops. Unless the results are discarded when a launch fails,
    it joins only launches that cannot fail, since joining changes what a failure leaves behind."""
    group: list[_Member] = []
    for position, step in enumerate(steps):
        member = (
            _member(step, is_discarded_on_failure)
            if _has_equal_neighbour(steps, position)
            else None
        )
        if group and not (member and _can_join(group, member)):
            yield _as_one(group)
            group = []
        if member:
            group.append(member)
        else:
            yield step
    if group:
        yield _as_one(group)


def _has_equal_neighbour(steps: Sequence[Step], position: int) -> bool:
    """Whether it is a large launch, beside another of the same extents."""
    step = steps[position]
    if type(step) is not Launch or math.prod(step.extents) < _FEWEST_THREADS:
        return False
    beside = [*steps[max(position - 1, 0) : position], *steps[position + 1 : position + 2]]
    return any(type(other) is Launch and other.extents == step.extents for other in beside)


def _member(launch: Step, may_fail: bool) -> _Member | None:
    assert type(launch) is Launch
    if launch.settings.check_races or launch.settings.verify_fp:
        return None
    rank, views = len(launch.extents), launch.views
    if not (facts := pointwise(launch.program, rank)) or (facts.may_fail and not may_fail):
        return None
    for position in facts.own:
        if position not in views or any(map(int.__lt__, views[position].shape, launch.extents)):
            return None
    for position in launch.program.written & views.keys():
        others = [view for k, view in views.items() if k != position]
        if views[position].repeats_cells or any(map(views[position].overlaps, others)):
            return None
    return _Member(launch, facts)


def _can_join(group: Sequence[_Member], new: _Member) -> bool:
    members, first = [*group, new], group[0].launch
    arrays = {x.key(k) for x in members for k, view in x.launch.views.items() if view.size > 16}
    return (
        (new.launch.extents, new.launch.settings) == (first.extents, first.settings)
        and len(members) <= _MOST_MEMBERS
        and len(arrays) <= _MOST_ARRAYS
        and sum(member.facts.size for member in members) <= LARGEST
        # An error names the kernel that it is in.
        and sum(member.facts.may_fail for member in members) <= 1
        and all(_keep_apart(old, new) for old in group)
        and any({*map(old.key, old.facts.own)} & {*map(new.key, new.facts.own)} for old in group)
    )


def _keep_apart(a: _Member, b: _Member) -> bool:
    """Whether no thread of one writes what another thread of the other reaches."""
    for i, ours in a.launch.views.items():
        for k, theirs in b.launch.views.items():
            if i in a.launch.program.written or k in b.launch.program.written:
                is_pointwise = i in a.facts.own and k in b.facts.own and a.key(i) == b.key(k)
                if not is_pointwise and ours.overlaps(theirs):
                    return False
    return True


def _as_one(group: Sequence[_Member]) -> Launch:
    first = group[0].launch
    if len(group) == 1:
        return first
    arguments: list[Any] = []
    known: dict[Hashable, int] = {}
    members = []
    for member in group:
        positions = []
        for k, argument in enumerate(member.launch.arguments):
            is_shared = type(argument) is View and k in member.facts.own
            positions.append(
                known.setdefault(member.key(k) if is_shared else object(), len(arguments))
            )
            if positions[-1] == len(arguments):
                arguments.append(argument)
        members.append((member.launch.program, tuple(positions)))
    names = [x.launch.program.name for x in [x for x in group if x.facts.may_fail] or group]
    program = joined(first.program, " + ".join(dict.fromkeys(names)), tuple(members))
    return Launch(program, first.extents, arguments, first.device, first.settings)
