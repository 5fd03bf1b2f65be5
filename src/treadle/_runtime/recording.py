"""Finds a thread's tape, which watches its work, or its capture, which takes the work instead."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, NamedTuple

from treadle._runtime.capturing import Capture

if TYPE_CHECKING:
    from treadle._runtime.arrays.memory import Memory
    from treadle._runtime.arrays.storage import Storage
    from treadle._runtime.tape.recorder import Recorder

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


@contextlib.contextmanager
def replaced_by(capture: Capture | None) -> Iterator[None]:
    """Gives the work inside to `capture`, or with None just runs it, whatever was active."""
    thread = threading.get_ident()
    before = recorders.pop(thread, None)
    if capture is not None:
        recorders[thread] = capture
    try:
        yield
    finally:
        recorders.pop(thread, None)
        if before is not None:
            recorders[thread] = before
