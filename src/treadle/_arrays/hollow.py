"""Arrays that were made while a function was traced, and that it kept. They hold no values."""

import weakref
from typing import Any, NamedTuple, NoReturn

from treadle._arrays.constructor import array

_ELEMENTS = ("_memory", "_descriptor")

_all: weakref.WeakSet[Any] = weakref.WeakSet()


class Note(NamedTuple):
    maker: str
    allocation: Any  # For the tracer, to know the memory again.
    is_scratch: bool = False  # It is always written before it is read, so a write makes it real.


class _Hollow(array):
    """Every way to the elements starts from an attribute that this lacks."""

    _hidden: dict[str, Any]
    _note: Note

    def __getattr__(self, name: str) -> NoReturn:
        if name not in _ELEMENTS:
            raise AttributeError(name)
        raise RuntimeError(
            f"{self!r} was made while `{self._note.maker}` was traced for JAX, when nothing runs, "
            "so it holds no values; return it as an output, or make it outside the function"
        )

    def _before_writing(self) -> None:
        if self._note.is_scratch:
            _restore(self)


def hollow_out(kept: array, note: Note) -> None:
    vars(kept).update(_hidden={name: vars(kept).pop(name) for name in _ELEMENTS}, _note=note)
    kept.__class__ = _Hollow
    _all.add(kept)


def restore_all() -> list[Note]:
    """For a trace, which touches no elements, and hollows them out again afterwards."""
    return list(map(_restore, list(_all)))


def _restore(hollow: Any) -> Note:
    _all.discard(hollow)
    vars(hollow).update(vars(hollow).pop("_hidden"))
    hollow.__class__ = array
    note: Note = vars(hollow).pop("_note")
    return note
