"""Keeps what a tape's backward pass will read, as it was when the forward pass read it.

Memory is saved just before a recorded step overwrites it. Nothing sees other writes, such as those
after the tape's `with` block, so whatever they could reach is saved as a *precaution*.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from treadle._arrays import holdings, moves
from treadle._arrays.memory import Memory, bounds, made_writable
from treadle._devices import recording
from treadle._trace.addresses import Ranges, view_of
from treadle._trace.interpreter import bound_memory
from treadle._trace.nodes import Buffer, Rewind, Step, View, walk, writes
from treadle._types.brain_float import kind_of


class _Moment(NamedTuple):
    """A place among the steps of the capture that is active, if one is."""

    steps: list[Step] | None
    position: int


def _now() -> _Moment:
    steps = getattr(recording.capture(), "steps", None)
    return _Moment(steps, len(steps or ()))


def saved(view: View) -> Rewind:
    contents = moves.copied(memory := bound_memory(view))
    holdings.hold(contents, sources=[memory])
    return Rewind(view, view_of(contents))


def trimmed(rewind: Rewind) -> Rewind:
    """Without the unchanged rows at either end, as when a launch adds to a trajectory."""
    memory, contents = bound_memory(rewind.target), bound_memory(rewind.earlier)
    if memory.dtype.names or not moves.is_at_hand(memory):
        return rewind
    changed = np.flatnonzero(
        moves.differences(memory, contents).reshape(len(memory), -1).any(axis=1)
    )
    rows = slice(changed[0], changed[-1] + 1) if changed.size else slice(0)
    return Rewind(view_of(memory[rows], rewind.target.buffer), view_of(contents[rows].copy()))


def _is_surely_unchanged(rewind: Rewind) -> bool:
    now, then = bound_memory(rewind.target), bound_memory(rewind.earlier)
    return moves.is_at_hand(now) and moves.have_same_bits(now, then)


class Reads:
    """What derivatives may read, of the steps since the tape's block began."""

    def __init__(self) -> None:
        self._ranges, self._views = Ranges(), dict[object, View]()
        self.holders: dict[object, Memory] = {}  # Through which they may read any other array.

    def add(self, views: Iterable[View]) -> None:
        for view in views:
            if view.size and self._views.setdefault(view.place, view) is view:
                self._ranges.add(*bounds(bound_memory(view)))

    def meet(self, memory: Memory) -> bool:
        if self.holders and kind_of(memory.dtype) != "f":
            return True
        is_held = self.holders and holdings.holds_any_of(self.holders.values(), *bounds(memory))
        return is_held or self._ranges.meets(memory)

    def everything(self) -> Iterable[View]:
        """Largest first, so that views of one array are mostly saved as one."""
        held = {id(x): x for x, _ in holdings.reachable_from(self.holders.values())}
        covered = Ranges()
        for view in sorted(self._views.values(), key=lambda each: -each.size):
            start, end = bounds(memory := bound_memory(view))
            met = covered.met_by(start, end)
            if not (
                met.start < met.stop
                and covered.starts[met.start] <= start
                and end <= covered.ends[met.start]
            ):
                yield view
                if memory.flags.c_contiguous:
                    covered.add(start, end)
        yield from (view_of(memory) for memory in held.values() if memory.size)


class Precautions:
    def __init__(self) -> None:
        self._latest: dict[object, Rewind] = {}
        self._moments: dict[Buffer, _Moment] = {}  # By the buffer of the copy.

    def take(self, view: View) -> Rewind:
        """One copy serves until the memory changes."""
        if (rewind := self._latest.get(view.place)) is None or not _is_surely_unchanged(rewind):
            rewind = self._latest[view.place] = saved(view)
        self._moments[rewind.earlier.buffer] = _now()
        return rewind

    def without_needless(self, steps: Sequence[Step]) -> list[Step]:
        """A capture knows what it has written since. Otherwise only the contents can tell."""
        kept, changed, is_same = list[Step](), Ranges(), dict[Buffer, bool]()
        captured, scanned = _now()
        for step in reversed(steps):
            if type(step) is Rewind and step.target.size:
                memory, copy = bound_memory(step.target), step.earlier.buffer
                moment = self._moments.get(copy)
                if moment and captured is not None and moment.steps is captured:
                    for later in walk(captured[moment.position : scanned]):
                        for view in writes(later):
                            changed.add(*bounds(bound_memory(view)))
                    scanned, is_same[copy] = min(scanned, moment.position), True
                elif moment and copy not in is_same:
                    is_same[copy] = _is_surely_unchanged(step)
                if is_same.get(copy) and not (memory.flags.writeable and changed.meets(memory)):
                    continue
                if not memory.flags.writeable:
                    if not moves.is_at_hand(memory):
                        continue
                    # It has changed, so another view of it can be written.
                    step = Rewind(view_of(made_writable(memory)), step.earlier)
                changed.add(*bounds(memory))
            kept.append(step)
        return kept[::-1]
