"""Arrays that were made while a function was traced, and that it kept. They hold no values."""

import weakref
from collections.abc import Iterable
from typing import Any, NoReturn

from treadle._arrays.constructor import array
from treadle._arrays.storage import Storage

_ELEMENTS = ("_memory", "_descriptor")

_all: weakref.WeakSet[Any] = weakref.WeakSet()


class _Hollow(array):
    """Every way to the elements starts from an attribute that this lacks."""

    _hidden: dict[str, Any]
    _maker: str
    _is_scratch: bool

    def __getattr__(self, name: str) -> NoReturn:
        if name not in _ELEMENTS:
            raise AttributeError(name)
        raise RuntimeError(
            f"{self!r} was made while `{self._maker}` was traced for JAX, when nothing runs, so it "
            "holds no values; return it as an output, or make it outside the function"
        )

    def _before_writing(self) -> None:
        if self._is_scratch:
            _restore(self)


def hollow_out(arrays: Iterable[Storage], maker: str, is_scratch: bool) -> None:
    """An array that is scratch is always written before it is read, so a write makes it real."""
    for each in arrays:
        hidden = {name: vars(each).pop(name) for name in _ELEMENTS}
        vars(each).update(_hidden=hidden, _maker=maker, _is_scratch=is_scratch)
        each.__class__ = _Hollow
        _all.add(each)


def restore_all() -> list[tuple[Storage, str, bool]]:
    """For a trace, which touches no elements. Gives what `hollow_out` needs afterwards."""
    return [(_restore(each), each._maker, each._is_scratch) for each in list(_all)]


def _restore(hollow: Any) -> Storage:
    _all.discard(hollow)
    vars(hollow).update(vars(hollow).pop("_hidden"))
    hollow.__class__ = array
    restored: Storage = hollow
    return restored
