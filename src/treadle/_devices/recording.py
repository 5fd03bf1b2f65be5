"""Finds what is recording a thread's work: a capture, which takes it, or a tape, which watches it.

`_trace` has the recorders. Memory is always a view of real memory, so its address, shape and
strides say which bytes are meant. While a capture is active, nothing reads or writes those bytes.
"""

import contextlib
import functools
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

import numpy as np

from treadle._scopes import Scope, Undo

_Memory = np.ndarray[Any, Any]
Body = Callable[[], object]  # Host code whose work is recorded, such as an arm of a branch.


class Capture(Protocol):
    """No memory that it is given, other than a launch's arguments, is empty."""

    is_tape: bool

    @property
    def is_symbolic(self) -> bool:
        """Whether its work will run on other memory, on a device that is chosen only later."""

    def launch(self, call: Any) -> None: ...

    def reserve(self, size: int) -> _Memory | None:
        """Bytes for a new array, if it wants to supply them."""

    def allocate(self, memory: _Memory, zeroed: bool) -> None: ...

    def copy(self, target: _Memory, source: _Memory) -> None:
        """They have one shape and dtype and any strides, and may overlap."""

    def fill(self, target: _Memory, values: _Memory) -> None:
        """`values` are constants of the target's dtype that broadcast to it, and never change."""

    def branch(self, condition: _Memory, on_true: Body, on_false: Body) -> None:
        """`condition` is one integer, with one axis. Calling an arm gives this capture its work."""

    def loop(self, condition: _Memory, body: Body) -> None: ...

    def custom(
        self,
        work: Body,
        rule: Body,
        sources: Sequence[Any],
        targets: Sequence[Any],
        tangents: Sequence[Any],
    ) -> None:
        """Takes the `work` and its derivative, if it is symbolic. The rest are arrays."""

    def host_access(self, what: str) -> None:
        """`what`, such as "`.numpy()`", needs values that do not exist yet. This raises."""

    def keep(self, owner: object) -> None:
        """The work depends on `owner` staying alive."""


class Tape(Protocol):
    """Each block that it gives is one step. The caller does the work in it, with the tape
    paused."""

    is_tape: bool
    outer: Any
    """The capture that the tape's `with` block is inside, or None."""

    def copying(
        self, dest: Any, src: Any, dest_offset: int, src_offset: int, count: int
    ) -> AbstractContextManager[None]: ...

    def filling(self, target: Any, values: _Memory) -> AbstractContextManager[None]: ...

    def operating(
        self,
        name: str,
        sources: Sequence[Any],
        targets: Sequence[Any],
        pullback: Callable[..., None] | None = None,
        is_linear: bool = True,
        changes: Sequence[_Memory] | None = None,
    ) -> AbstractContextManager[None]: ...

    def expose(self, memory: _Memory) -> None:
        """The user is about to get a NumPy view, and may write through it."""


# By thread. It is nearly always empty, which is all that an ordinary launch asks.
recorders: dict[int, Any] = {}

UNRECORDED = contextlib.nullcontext()


def tape() -> Tape | None:
    active = recorders.get(threading.get_ident()) if recorders else None
    return active if active is not None and active.is_tape else None


def capture() -> Capture | None:
    """The thread's capture, even if a tape has begun inside it. A GPU's belongs to its stream."""
    active = recorders.get(threading.get_ident()) if recorders else None
    found: Capture | None = active.outer if active is not None and active.is_tape else active
    return found


def is_symbolic() -> bool:
    return (active := capture()) is not None and active.is_symbolic


def needs_host(what: str) -> None:
    """Call it before reading or writing an array's elements other than through `_arrays.moves`."""
    if recorders and (active := capture()):
        active.host_access(what)


def operation(*fields: Any, **named: Any) -> AbstractContextManager[None]:
    """Shows a tape the work inside as one step, with the fields of a `HostCall`."""
    return UNRECORDED if (active := tape()) is None else active.operating(*fields, **named)


def paused() -> AbstractContextManager[None]:
    """Hides the work inside from a tape. A capture still takes it."""
    return UNRECORDED if (active := tape()) is None else replaced_by(active.outer)


def activate(recorder: Capture | Tape | None, thread: int) -> None:
    if recorder is None:
        recorders.pop(thread, None)
    else:
        recorders[thread] = recorder


class replaced_by(Scope[None]):
    """Gives the work inside to `capture`, or with None just runs it, whatever was active."""

    def __init__(self, capture: Capture | None) -> None:
        self._capture = capture

    def _undoing(self) -> Undo:
        thread = threading.get_ident()
        return functools.partial(activate, recorders.get(thread), thread)

    def _begin(self) -> None:
        activate(self._capture, threading.get_ident())
