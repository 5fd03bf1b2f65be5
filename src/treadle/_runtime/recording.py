"""Tells a thread's tape, if it has one, about the work that is not a kernel launch."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from treadle._runtime.arrays.memory import Memory
    from treadle._runtime.arrays.storage import Storage
    from treadle._runtime.tape.recorder import Recorder

# By thread. It is nearly always empty, which is all that an ordinary launch asks.
recorders: dict[int, "Recorder"] = {}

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
    return recorders.get(threading.get_ident()) if recorders else None


def operation(*fields: Any, **named: Any) -> AbstractContextManager[None]:
    """Records what happens inside as one `Operation`."""
    recorder = current()
    return _UNRECORDED if recorder is None else recorder.operating(Operation(*fields, **named))


@contextlib.contextmanager
def paused() -> Iterator[None]:
    recorder = recorders.pop(threading.get_ident(), None)
    try:
        yield
    finally:
        if recorder is not None:
            recorders[threading.get_ident()] = recorder
