"""Records for a tape: the work still runs, and what it overwrites is saved if it may be read."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from treadle._arrays import array, runs
from treadle._arrays.layout import packed_strides
from treadle._arrays.memory import Memory
from treadle._devices import recording
from treadle._options import enables_backward
from treadle._pipeline.footprint import footprint
from treadle._runtime import blocks, resolving
from treadle._runtime.calls import Call
from treadle._trace import rewinds
from treadle._trace.adjoints import is_sparse, temporary, written_part
from treadle._trace.cotangents import has_floats
from treadle._trace.interpreter import bound_memory
from treadle._trace.nodes import (
    Allocate,
    Copy,
    Derivative,
    Fill,
    HostCall,
    Launch,
    Rewind,
    Step,
    View,
    writes,
)
from treadle._trace.recorder import Recorder
from treadle._trace.rule_checks import check_linear, check_rule


class TapeRecorder(Recorder):
    is_tape = True

    def __init__(self) -> None:
        super().__init__()
        self.tape: object = None  # While it is active.
        self.entries: list[Call | Callable[[], object]] = []  # Launches, and `record_func`s.
        self._reads, self._precautions = rewinds.Reads(), rewinds.Precautions()
        # The number of steps, just after a launch for which the user may call `record_launch`.
        self._claimable: int | None = None
        self._is_in_rule = False

    def _saved(self, views: Iterable[View]) -> list[Rewind]:
        return [rewinds.saved(x) for x in views if x.size and self._reads.meet(bound_memory(x))]

    def expose(self, memory: Memory) -> None:
        if self._is_in_rule:
            raise ValueError("the rule of a `custom_jvp` cannot read arrays in Python")
        if memory.flags.writeable and self._reads.meet(memory):
            self.emit(self._precautions.take(self.view(memory)))

    def seal(self) -> None:
        """No more writes will be seen."""
        reads, self._reads = self._reads, rewinds.Reads()
        self.steps += map(self._precautions.take, reads.everything())

    def to_reverse(self) -> list[Step]:
        return self._precautions.without_needless(self.trace())

    def record(self, call: Call, is_differentiated: bool, is_claimable: bool) -> None:
        """Runs the launch."""
        call = self.with_host_data(call)
        if is_differentiated:
            resolved, step = self._prepared(call, Derivative.SAVED)
        else:
            resolved = call
            if resolving.written_layouts(call.program):
                resolved, _, _ = resolving.for_derivative(call, self.bound, takes_all_named=True)
            step = self.step_for(resolved)
        written = [k for k in step.program.written if k in step.views]
        saves = self._saved(
            written_part(step, k) for k in written if self._reads.meet(resolved.values[k]._memory)
        )
        try:
            # Work that runs later must check that its resources still have the same arrays.
            (call if call.device.is_cpu and not self.outer else resolved).submit()
            saves = [rewinds.trimmed(x) if is_sparse(step, x.target) else x for x in saves]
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
            for k in footprint(call.program).read & step.views.keys():
                if call.values[k]._is_foreign:
                    self.emit(self._precautions.take(step.views[k]))

    def _prepared(self, call: Call, derivative: Derivative) -> tuple[Call, Launch]:
        """The launch with its resources as arguments. It notes what the derivative may read."""
        assert call.kernel
        resolved, chosen, left = resolving.for_derivative(call, self.bound, takes_all_named=True)
        self.kept += *chosen, *left
        for resource in chosen:
            resource._expect_same_arrays()
        derivable = resolved
        if (folded := blocks.to_differentiate(call)) is not call:
            derivable, _, _ = resolving.for_derivative(folded, self.bound, takes_all_named=True)
        step = self.step_for(derivable)
        in_table = [self.view_of_array(x) for each in left for x in each._current().present()]
        is_enabled = call.kernel._options.get(
            "enable_backward", enables_backward(call.kernel._module)
        )
        step.derivative = derivative if is_enabled else Derivative.DISABLED
        if is_enabled and any(has_floats(view.dtype) for view in writes(step)):
            facts, views = footprint(step.program), step.views
            read = [view for k, view in views.items() if k in facts.read or view.array is None]
            self._reads.add([*read, *in_table])
            if facts.holds_arrays:
                self._reads.holders |= {x.place: bound_memory(x) for x in read if x.dtype.names}
        return resolved, step

    def record_function(self, backward: Callable[[], object], arrays: Sequence[array]) -> None:
        self._reads.add(views := list(map(self.view_of_array, arrays)))
        self.kept.append(views)
        self.entries.append(backward)
        self.emit(HostCall("a `record_func`", (), (), pullback=backward))

    def record_custom(
        self,
        work: Callable[[], object],
        rule: Callable[[], object],
        sources: Sequence[array],
        targets: Sequence[array],
        tangents: Sequence[array],
    ) -> None:
        """The rule runs on zeros, between copies that only the tape believes in: from each source
        to its tangent, and from the other tangents to their targets. It is linear, so its
        derivative there is its transpose."""
        views = list(map(self.view_of_array, tangents))
        self.steps += map(Copy, views, map(self.view_of_array, sources))
        start = len(self.steps)
        work()
        self.steps[start:] = [
            step if type(step) in (Allocate, Rewind) else HostCall("`work`", (), writes(step))
            for step in self.steps[start:]
        ]
        stretch, start = self.steps[start:], len(self.steps)
        was_in_rule, self._is_in_rule = self._is_in_rule, True
        try:
            rule()
        finally:
            self._is_in_rule = was_in_rule
        seen = [x for step in stretch for x in writes(step)]
        seen += map(self.view_of_array, [*sources, *targets])
        check_rule(self.steps[start:], views, others={view.buffer for view in seen})
        check_linear(self.steps[start:], views[: len(sources)], views[len(sources) :])
        self.steps += map(Copy, map(self.view_of_array, targets), views[len(sources) :])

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
            self._reads.add(step.sources)
        return self._doing([step], step.targets if changes is None else map(self.view, changes))

    def filling(self, target: array, values: Memory) -> AbstractContextManager[None]:
        return self._doing([Fill(view := self.view_of_array(target), values)], [view])

    def copying(
        self, dest: array, src: array, dest_offset: int, src_offset: int, count: int
    ) -> AbstractContextManager[None]:
        if count and count == src.size == dest.size and dest._memory.shape == src._memory.shape:
            targets, sources = [self.view_of_array(dest)], [self.view_of_array(src)]
        else:
            targets = self._boxes(dest, dest_offset, count)
            sources = self._boxes(src, src_offset, count)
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
        return _Paused(self, steps, self._saved(changes))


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
    if (
        not isinstance(other, Call)
        or call.program != other.program
        or call.extents != other.extents
    ):
        return False
    theirs = other.arrays
    return all(k in theirs and x._words == theirs[k]._words for k, x in call.arrays.items())
