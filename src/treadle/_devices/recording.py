"""Finds a thread's tape, which watches its work, or its capture, which takes the work instead."""

import contextlib
import functools
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, NamedTuple

from treadle._devices.capturing import Capture
from treadle._scopes import Scope, Undo

if TYPE_CHECKING:
    from treadle._arrays.memory import Memory
    from treadle._arrays.storage import Storage
    from treadle._trace.tape.recorder import Recorder

# By thread. It is nearly always empty, which is all that an ordinary launch asks.
recorders: dict[int, "Recorder | Capture"] = {}

_UNRECORDED = contextlib.nullcontext()


class Operation(NamedTuple):
    """Work on whole arrays.

    `pullback` takes the cotangents of `sources` and then of `targets`, with None for a source that
    needs none, and updates them in place. Without one, the targets must be set to constants.
    """

    name: str
    sources: Sequence["Storage"]
    targets: Sequence["Storage"]
    pullback: Callable[..., None] | None = None
    is_linear: bool = True
    changes: Sequence["Memory"] | None = None
    """The memory that it writes, if that is not just the targets."""


def current() -> "Recorder | None":
    """The active tape's recorder."""
    active = recorders.get(threading.get_ident()) if recorders else None
    return None if active is None or isinstance(active, Capture) else active


def capture() -> Capture | None:
    """The active capture, even if a tape has begun inside it."""
    active = recorders.get(threading.get_ident()) if recorders else None
    return active if active is None or isinstance(active, Capture) else active.capture


def needs_host(what: str) -> None:
    """Call it before reading or writing an array's elements other than through `arrays.moves`."""
    if recorders and (active := capture()):
        active.host_access(what)


def operation(*fields: Any, **named: Any) -> AbstractContextManager[None]:
    """Records what happens inside as one `Operation`."""
    recorder = current()
    return _UNRECORDED if recorder is None else recorder.operating(Operation(*fields, **named))


def paused() -> AbstractContextManager[None]:
    """Hides the work inside from a tape. A capture still takes it."""
    recorder = current()
    return _UNRECORDED if recorder is None else replaced_by(recorder.capture)


def activate(recorder: "Recorder | Capture | None", thread: int) -> None:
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
