"""Records for a tape: the work still runs, and what it overwrites is saved if a derivative may read
it. When a `with` block ends, so is all that they read, since nothing sees the writes after that."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np

from treadle._arrays import array, holdings, moves, runs
from treadle._arrays.layout import packed_strides
from treadle._arrays.memory import Memory, made_writable
from treadle._devices import recording
from treadle._options import options_of
from treadle._pipeline.footprint import footprint
from treadle._runtime import resolving
from treadle._runtime.calls import Call
from treadle._trace.addresses import AddressMap, view_of
from treadle._trace.adjoints import is_sparse, temporary, written_part
from treadle._trace.cotangents import has_floats
from treadle._trace.interpreter import bound_memory
from treadle._trace.nodes import (
    Copy,
    Derivative,
    Fill,
    HostCall,
    Launch,
    Rewind,
    Step,
    View,
    walk,
    writes,
)
from treadle._trace.recorder import Recorder


class _Precaution(NamedTuple):
    """About a `Rewind` of memory that may change unseen, and that mostly does not."""

    later_steps: list[Step] | None  # The capture's, if it was taken in one,
    position: int  # and where it came among them.


class TapeRecorder(Recorder):
    is_tape = True

    def __init__(self) -> None:
        super().__init__()
        self.tape: object = None  # While it is active.
        self.entries: list[Call | Callable[[], object]] = []  # Launches, and `record_func`s.
        self._precautions: dict[int, _Precaution] = {}  # By the id of the copy.
        self._watched: dict[object, Rewind] = {}
        # The number of steps, just after a launch for which the user may call `record_launch`.
        self._claimable: int | None = None
        self._forget_reads()

    def _forget_reads(self) -> None:
        self._read, self._dense_reads = AddressMap(), AddressMap()
        self._other_reads: dict[object, Memory] = {}
        self._holders: list[Memory] = []  # Through which derivatives may read any other array.

    def _note_reads(self, views: Iterable[View]) -> None:
        for view in views:
            if view.place not in self._other_reads:
                memory = bound_memory(view)
                self._read.add(memory)
                if memory.flags.c_contiguous and memory.flags.writeable and not view.dtype.names:
                    self._dense_reads.add(memory)
                else:
                    self._other_reads[view.place] = memory

    def _is_needed(self, view: View) -> bool:
        # A float that is reached by its address is refused anyway.
        return bool(self._holders and view.dtype.kind != "f") or self._read.meets(
            bound_memory(view)
        )

    def _saved(self, view: View) -> Rewind:
        memory = bound_memory(view)
        contents = moves.copied(memory)
        holdings.hold(contents, sources=[memory])
        return Rewind(view, view_of(contents))

    def _watch(self, memory: Memory) -> None:
        """Saves memory that may change unseen. One copy serves until it does."""
        view, capture = self.view(memory), self.outer
        rewind = self._watched.get(view.place)
        if rewind is None or not moves.is_at_hand(memory) or _changed_rows(rewind).size:
            rewind = self._watched[view.place] = self._saved(view)
        steps = capture.steps if capture else None
        self._precautions[id(rewind.earlier.memory)] = _Precaution(steps, len(steps or ()))
        self.emit(rewind)

    def expose(self, memory: Memory) -> None:
        if memory.flags.writeable and self._read.meets(memory):
            self._watch(memory)

    def seal(self) -> None:
        """No more writes will be seen."""
        held = [x.allocation for x in holdings.reachable_from(self._holders)]
        dense = [bound_memory(buffer.whole()) for buffer in self._dense_reads]
        memories = [*dense, *self._other_reads.values(), *[x for x in held if x.dtype.kind != "f"]]
        self._forget_reads()
        for memory in {id(each): each for each in memories if each.size}.values():
            self._watch(memory)

    def to_reverse(self) -> list[Step]:
        """The trace, without the precautions that have proved needless."""
        kept: list[Step] = []
        changed, capture = AddressMap(), recording.capture()
        current: list[Step] | None = getattr(capture, "steps", None)
        scanned, is_same = len(current or ()), dict[int, bool]()
        for step in reversed(self.trace()):
            if type(step) is Rewind:
                memory, key = bound_memory(step.target), id(step.earlier.memory)
                precaution = self._precautions.get(key)
                if precaution and current is not None and precaution.later_steps is current:
                    for later in walk(current[precaution.position : scanned]):
                        for view in writes(later):
                            changed.add(bound_memory(view))
                    scanned, is_same[key] = min(scanned, precaution.position), True
                elif precaution and key not in is_same:
                    is_same[key] = moves.is_at_hand(memory) and not _changed_rows(step).size
                if precaution and is_same[key] and not changed.meets(memory):
                    continue
                if not memory.flags.writeable:
                    if not moves.is_at_hand(memory) or is_same[key]:
                        continue
                    step = Rewind(
                        view_of(made_writable(memory)), step.earlier
                    )  # Others have written it.
                changed.add(memory)
            kept.append(step)
        return kept[::-1]

    def record(self, call: Call, is_differentiated: bool, is_claimable: bool) -> None:
        """Runs the launch."""
        call = self.with_host_data(call)
        resolved, step = (
            self._prepared(call, Derivative.SAVED)
            if is_differentiated
            else (call, self.step_for(call))
        )
        needed = [
            k for k, x in step.views().items() if k in step.program.written and self._is_needed(x)
        ]
        saves = [self._saved(written_part(step, k)) for k in needed]
        try:
            # Work that runs later must check that its resources still have the same arrays.
            (call if call.device.is_cpu and not self.outer else resolved).submit()
            saves = [self._trimmed(x) if is_sparse(step, x.target) else x for x in saves]
            if is_differentiated:
                self.entries.append(call)
                self.emit(step)
        finally:
            self.steps += saves
        if is_differentiated:
            self._watch_foreign_arrays(call, step)
        self._claimable = len(self.steps) if is_claimable and is_differentiated else None

    def record_afterwards(self, call: Call) -> None:
        """For a launch that has run already. If it was the last step, that must not count twice."""
        last, self._claimable = self._claimable, None
        if last != len(self.steps) or not _is_same_launch(call, self.entries[-1]):
            self.entries.append(call)
            self.emit(step := self._prepared(call, Derivative.REPLAYED)[1])
            self._watch_foreign_arrays(call, step)

    def _watch_foreign_arrays(self, call: Call, step: Launch) -> None:
        """Other libraries write to their arrays without telling us."""
        if step.derivative is not Derivative.DISABLED and not self.is_symbolic:
            for k in footprint(step.program).read & call.arrays.keys():
                if call.values[k]._is_foreign:
                    self._watch(call.values[k]._memory)

    def _prepared(self, call: Call, derivative: Derivative) -> tuple[Call, Launch]:
        """The launch with its resources as arguments. It notes what the derivative may read."""
        assert call.kernel
        resolved, chosen, left = resolving.for_derivative(call, self.bound, takes_all_named=True)
        self.kept += *chosen, *left
        step = self.step_for(resolved)
        in_table = [self.view_of_array(x) for each in left for x in each._current().present()]
        is_enabled = call.kernel._options.get("enable_backward")
        if is_enabled is None:
            is_enabled = options_of(call.kernel._module)["enable_backward"]
        step.derivative = derivative if is_enabled else Derivative.DISABLED
        if is_enabled and any(has_floats(view.dtype) for view in writes(step)):
            facts, views = footprint(step.program), step.views()
            read = [view for k, view in views.items() if k in facts.read or view.array is None]
            self._note_reads([*read, *in_table])
            if facts.holds_arrays:
                self._holders += [bound_memory(view) for view in read if view.dtype.names]
        return resolved, step

    def _trimmed(self, rewind: Rewind) -> Rewind:
        """Without the unchanged rows at either end, as when a launch adds to a trajectory."""
        if rewind.target.dtype.names or not moves.is_at_hand(bound_memory(rewind.target)):
            return rewind
        changed = _changed_rows(rewind)
        rows = slice(changed[0], changed[-1] + 1) if changed.size else slice(0)
        contents, memory = bound_memory(rewind.earlier), bound_memory(rewind.target)
        return Rewind(self.view(memory[rows]), view_of(contents[rows].copy()))

    def record_function(self, backward: Callable[[], object], arrays: Sequence[array]) -> None:
        self._note_reads(views := list(map(self.view_of_array, arrays)))
        self.kept.append(views)
        self.entries.append(backward)
        self.emit(HostCall("a `record_func`", (), (), pullback=backward))

    def operating(
        self,
        name: str,
        sources: Sequence[array],
        targets: Sequence[array],
        pullback: Callable[..., None] | None = None,
        is_linear: bool = True,
        changes: Sequence[Memory] | None = None,
    ) -> AbstractContextManager[None]:
        """`changes` is the memory that it writes, if that is not all of the targets."""
        read, written = [list(map(self.view_of_array, each)) for each in (sources, targets)]
        step = HostCall(name, read, written, pullback=pullback)
        if not is_linear:
            self._note_reads(step.sources)
        return self._doing([step], step.targets if changes is None else map(self.view, changes))

    def filling(self, target: array, values: Memory) -> AbstractContextManager[None]:
        return self._doing([Fill(view := self.view_of_array(target), values)], [view])

    def copying(
        self, dest: array, src: array, dest_offset: int, src_offset: int, count: int
    ) -> AbstractContextManager[None]:
        if count == src.size == dest.size and dest._memory.shape == src._memory.shape:
            targets, sources = [self.view_of_array(dest)], [self.view_of_array(src)]
        else:
            targets, sources = (
                self._boxes(dest, dest_offset, count),
                self._boxes(src, src_offset, count),
            )
        steps: list[Step] = []
        if len(targets) == len(sources) == 1 and targets[0].shape == sources[0].shape:
            steps.append(Copy(targets[0], sources[0]))
        elif count:
            # A `grad` may have other strides than its array, so only a temporary can be reshaped.
            run = temporary(
                dataclasses.replace(sources[0], shape=(sum(x.size for x in sources),)), steps
            )
            steps += [Copy(part, box) for box, part in _beside(sources, run)]
            steps += [Copy(box, part) for box, part in _beside(targets, run)]
        return self._doing(steps, targets)

    def _boxes(self, given: array, offset: int, count: int) -> list[View]:
        def box(position: int, memory: Memory) -> Memory:
            return list(runs.boxes(memory, given.ndim, offset, count))[position]

        boxes = map(self.view, runs.boxes(given._memory, given.ndim, offset, count))
        return [
            dataclasses.replace(x, array=given, select=functools.partial(box, k))
            for k, x in enumerate(boxes)
        ]

    def _doing(self, steps: list[Step], changes: Iterable[View]) -> AbstractContextManager[None]:
        views = [view for view in changes if view.size]
        saves = [self._saved(view) for view in views if self._is_needed(view)]
        return _Paused(self, steps if views else [], saves)


class _Paused(recording.replaced_by):
    """Hides some work from the tape, which gets other steps in its place if it succeeds."""

    def __init__(self, recorder: TapeRecorder, steps: list[Step], saves: list[Rewind]) -> None:
        super().__init__(recorder.outer)
        self._recorder, self._steps, self._saves = recorder, steps, saves

    def _end(self, has_failed: bool) -> None:
        if not has_failed:
            self._recorder.steps += self._steps
        self._recorder.steps += self._saves


def _beside(boxes: Sequence[View], run: View) -> Iterable[tuple[View, View]]:
    """Each box, and the part of a dense run that goes with it."""
    offset, size = 0, run.dtype.itemsize
    for box in boxes:
        yield box, View(run.buffer, offset, box.shape, packed_strides(box.shape, size), run.dtype)
        offset += box.size * size


def _is_same_launch(call: Call, other: Any) -> bool:
    if not isinstance(other, Call) or (call.program, call.extents) != (
        other.program,
        other.extents,
    ):
        return False
    theirs = other.arrays
    return all(k in theirs and x._words == theirs[k]._words for k, x in call.arrays.items())


def _changed_rows(rewind: Rewind) -> Memory:
    """The indices along the first axis at which some bits have changed since."""
    now, then = np.atleast_1d(bound_memory(rewind.target), bound_memory(rewind.earlier))
    bits = f"{'V' if now.dtype.kind == 'V' else 'u'}{now.itemsize}"
    differs = now.view(bits) != then.view(bits)
    return np.flatnonzero(differs.reshape(len(differs), -1).any(axis=1) if differs.any() else ())
