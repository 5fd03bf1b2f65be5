"""Finds a trace that serves for every call of a function, whatever the function leaves behind.

One recording is enough, unless something outlives it. Then a second shows what a later call does:

- An array that the function made and kept is a temporary still, if the later call writes it before
  reading it. If it holds only constants, it is given them and becomes an array from outside.
  Otherwise it carries state from call to call, which a pure function cannot.
- A NumPy array that the function did not write is read at each call, like any array from outside.
"""

import contextlib
import gc
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from treadle._arrays import array, holdings, hollow
from treadle._arrays.memory import Memory
from treadle._devices import recording
from treadle._functional.callables.tracer import Recording, record
from treadle._functional.signature import Role, Signature
from treadle._trace.interpreter import interpret
from treadle._trace.nodes import Allocate, Buffer, written_in
from treadle._trace.prune import pruned

# While a function is traced, every hollow array seems to be whole.
_tracing = threading.RLock()


def trace(function: Callable[..., object], signature: Signature, given: Sequence[Any]) -> Recording:
    with _tracing:
        attempts = _Attempts(function, signature, given)
        try:
            return attempts.settled()
        finally:
            attempts.hollow_out_leftovers()


def results_of(signature: Signature, made: Recording) -> list[Buffer]:
    pairs = zip(made.parameters, signature.roles, strict=True)
    return [buffer for buffers, role in pairs if role is not Role.INPUT for buffer in buffers]


class _Attempts:
    def __init__(
        self, function: Callable[..., object], signature: Signature, given: Sequence[Any]
    ) -> None:
        self._request, self._signature = (function, signature, given), signature
        self._notes = {note.allocation.address: note for note in hollow.restore_all()}

    def settled(self) -> Recording:
        chosen = first = self._record()
        has_leftovers = self._has_new_leftovers(first)
        if first.refusal:
            self._make_real(first, self._untouched(first))
            return first
        steady = [data for data in (each() for each in first.steady) if data is not None]
        later = self._record_without_writing(steady) if steady else None
        if later is not None:
            chosen = later
        elif has_leftovers:
            later, steady = self._record(), []
        if later is not None and (state := self._state_in(later)):
            self._initialise(first, later, state)
            chosen = later = self._record(steady)
        if self._state_in(chosen) or (later and self._state_in(later)):
            raise self._carries_state()
        for buffer in (later or chosen).leftovers & written_in((later or chosen).steps).keys():
            address = (later or chosen).imaginary[buffer].address
            self._notes[address] = self._notes[address]._replace(is_scratch=True)
        if later and later.refusal:
            return later
        chosen.steps[:0] = [
            Allocate(buffer, zeroed=True)
            for buffer in chosen.imaginary
            if buffer in chosen.leftovers
        ]
        return chosen

    def _record(self, steady: Sequence[Memory] = ()) -> Recording:
        alive = [x.allocation for x in self._notes.values() if x.allocation.root() is not None]
        made = record(*self._request, alive, steady)
        for buffer, allocation in made.imaginary.items():
            if buffer not in made.leftovers:
                self._notes[allocation.address] = hollow.Note(self._signature.name, allocation)
        return made

    def _has_new_leftovers(self, made: Recording) -> bool:
        roots = [x.root for buffer, x in made.imaginary.items() if buffer not in made.leftovers]
        if any(root() is not None for root in roots):
            gc.collect()
        return any(root() is not None for root in roots)

    def _record_without_writing(self, steady: Sequence[Memory]) -> Recording | None:
        """None if the function does write one of those arrays."""
        try:
            with _read_only(steady):
                return self._record(steady)
        except ValueError as error:
            if "read-only" not in str(error):
                raise
        return None

    def _state_in(self, made: Recording) -> set[Buffer]:
        """The leftovers whose contents it may see."""
        results = written_in(made.steps) if made.refusal else results_of(self._signature, made)
        return made.leftovers & pruned(made.steps, results)[1] if made.leftovers else set()

    def _initialise(self, first: Recording, later: Recording, state: set[Buffer]) -> None:
        """Runs the writes that only the first call makes, which come before the others."""
        by_address = {
            x.address: buffer
            for buffer, x in first.imaginary.items()
            if buffer not in first.leftovers
        }
        for leftover in state:
            if (buffer := by_address.get(later.imaginary[leftover].address)) is None:
                raise self._carries_state()
            positions = [k for k, step in enumerate(first.steps) if buffer in _changed_by(step)]
            count = len(positions) - sum(leftover in _changed_by(step) for step in later.steps)
            if count < 1:
                raise self._carries_state()
            steps, needed = pruned(first.steps[: positions[count - 1] + 1], [buffer])
            if not needed <= first.outside.keys():
                raise self._carries_state()
            with recording.replaced_by(None):
                interpret(steps, {**first.outside, buffer: first.imaginary[buffer].memory()})
            self._make_real(first, [buffer])

    def _untouched(self, made: Recording) -> list[Buffer]:
        """The temporaries that are still zeros, which is what imaginary memory holds."""
        written, given = written_in(made.steps), {x for each in made.parameters for x in each}
        allocated = [step.buffer for step in made.steps if type(step) is Allocate]
        return [buffer for buffer in allocated if buffer not in written and buffer not in given]

    def _make_real(self, made: Recording, buffers: Sequence[Buffer]) -> None:
        for buffer in buffers:
            self._notes.pop(made.imaginary[buffer].address, None)

    def _carries_state(self) -> RuntimeError:
        return RuntimeError(
            f"`{self._signature.name}` keeps an array that it made, and reads it in a later call, "
            "but nothing runs as it is traced; pass that array in and out as an argument, make it "
            "outside the function, or pass graph_mode=JaxCallableGraphMode.NONE"
        )

    def hollow_out_leftovers(self) -> None:
        notes = {
            id(root): x for x in self._notes.values() if (root := x.allocation.root()) is not None
        }
        for each in gc.get_objects() if notes else ():
            if type(each) is array and "_memory" in vars(each):
                if note := notes.get(id(holdings.allocation_of(each._memory))):
                    hollow.hollow_out(each, note)


def _changed_by(step: Any) -> Any:
    return [step.buffer] if type(step) is Allocate else written_in([step])


def _can_be_locked(memory: Memory) -> bool:
    """NumPy never unlocks memory whose owner does not say that it is writable, such as a tensor."""
    if not memory.flags.writeable:
        return False
    try:
        memory.flags.writeable = True
    except ValueError:
        return False
    return True


@contextlib.contextmanager
def _read_only(arrays: Sequence[Memory]) -> Iterator[None]:
    # A view can be made writable again only after its base.
    writable = sorted(
        filter(_can_be_locked, arrays), key=lambda x: x is not holdings.allocation_of(x)
    )
    try:
        for each in writable:
            each.flags.writeable = False
        yield
    finally:
        for each in writable:
            each.flags.writeable = True
