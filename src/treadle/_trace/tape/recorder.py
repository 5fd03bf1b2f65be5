"""Notes each step, and saves what it overwrites if the backward pass may read that."""

import math
from collections.abc import Callable, Iterable, Sequence

from treadle._arrays.memory import Memory, on_gpu
from treadle._arrays.storage import Storage
from treadle._devices import recording
from treadle._devices.capturing import Capture
from treadle._devices.recording import Operation
from treadle._trace.tape.calls import Call
from treadle._trace.tape.cotangents import has_floats
from treadle._trace.tape.ranges import Ranges, range_of
from treadle._trace.tape.snapshots import Snapshot, place_of
from treadle._trace.tape.steps import Callback, LaunchStep, OperationStep, Step

# A launch that has this many more elements than threads is likely to leave most of them alone.
_SPARSE = 4


class Recorder:
    def __init__(self) -> None:
        self.capture: Capture | None = None  # The one that the tape's `with` block is inside.
        self.tape: object = None  # While it is active.
        self.clear()

    def clear(self) -> None:
        self.steps: list[Step] = []
        self._read = Ranges()
        self._reads_anywhere = self._uses_handles = False
        self._watched: dict[object, Snapshot] = {}
        # The last step, if it is a launch for which the user may call `record_launch`.
        self._claimable: tuple[Step, Call] | None = None

    def _note_reads(self, arrays: Iterable[Storage]) -> None:
        for value in arrays:
            self._read.add(*range_of(value))

    def _is_needed(self, value: Memory | Storage) -> bool:
        if self._reads_anywhere:
            # A float that is reached by its address is refused anyway.
            if (value._memory if isinstance(value, Storage) else value).dtype.kind != "f":
                return True
        return self._read.meets(*range_of(value))

    def _watch(self, memory: Memory) -> Snapshot:
        """The contents of memory that may change unseen. One copy serves until it does."""
        if self.capture or on_gpu(memory):
            return Snapshot.of(memory)
        place = place_of(memory)
        if place not in self._watched or self._watched[place].changed_rows().size:
            self._watched[place] = Snapshot.of(memory)
        return self._watched[place]

    def _prepare(self, step: LaunchStep) -> None:
        call = step.call
        if step.is_enabled and any(has_floats(value.dtype) for value in step.targets):
            self._note_reads(call.read)
            self._reads_anywhere |= call.footprint.holds_arrays
            self._uses_handles |= call.footprint.has_handles
            # Other libraries write to their arrays without telling us.
            foreign = [x for k, x in call.arrays.items() if x is not call.given[k] and x._writable]
            step.saved += [self._watch(x._memory) for x in foreign if x in call.read]

    def launch(self, call: Call, is_recorded: bool, is_claimable: bool) -> None:
        step = LaunchStep(call, []) if is_recorded else Step([], call)
        if isinstance(step, LaunchStep):
            self._prepare(step)
        targets = [x for x in call.written if self._is_needed(x)]
        saved = [Snapshot.of(target._memory) for target in targets]
        try:
            if self.capture:
                self.capture.launch(call.kernel, call.extents, call.arguments, ())
            else:
                call.run()
        except BaseException:
            self.steps.append(Step(saved))
            raise
        for target, snapshot in zip(targets, saved, strict=True):
            can_compare = not self.capture and call.device.is_cpu
            is_sparse = can_compare and target.size > _SPARSE * math.prod(call.extents)
            step.saved.append(snapshot.trimmed() if is_sparse else snapshot)
        if is_recorded or step.saved:
            self.steps.append(step)
        self._claimable = (step, call) if is_claimable and is_recorded else None

    def add_launch(self, call: Call) -> None:
        """For one that has run already. If it was the last step, that must not count twice."""
        claimable, self._claimable = self._claimable, None
        if not (claimable and claimable[0] is self.steps[-1] and call.repeats(claimable[1])):
            step = LaunchStep(call, [], replay=True)
            self._prepare(step)
            self.steps.append(step)

    def add_callback(self, function: Callable[[], object], arrays: Sequence[Storage]) -> None:
        self._note_reads(arrays)
        self.steps.append(Callback(function, arrays))

    def operating(self, operation: Operation) -> "_Operating":
        if not operation.is_linear:
            self._note_reads(operation.sources)
        changes = operation.changes
        changes = [x._memory for x in operation.targets] if changes is None else changes
        saved = [Snapshot.of(memory) for memory in changes if self._is_needed(memory)]
        return _Operating(self, operation, saved)

    def expose(self, memory: Memory) -> None:
        """The user is about to get a NumPy view, and may write through it."""
        if memory.flags.writeable and self._read.meets(*range_of(memory)):
            self.steps.append(Step([self._watch(memory)]))

    def rebuild(self, owner: object, memories: Iterable[Memory]) -> None:
        """What a handle refers to is about to change."""
        saved = [Snapshot.of(memory) for memory in memories] if self._uses_handles else []
        self.steps.append(Step(saved, owner))


class _Operating(recording.replaced_by):
    """Pauses the tape for an operation, which becomes one step."""

    def __init__(self, recorder: Recorder, operation: Operation, saved: list[Snapshot]) -> None:
        super().__init__(recorder.capture)
        self._steps, self._operation, self._saved = recorder.steps, operation, saved

    def _end(self, has_failed: bool) -> None:
        targets = self._operation.targets
        if not has_failed and any(x._memory.size and has_floats(x.dtype) for x in targets):
            self._steps.append(OperationStep(self._operation, self._saved))
        elif self._saved:
            self._steps.append(Step(self._saved))
