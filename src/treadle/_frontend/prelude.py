"""The library as the front end sees it, and what Python's callables mean inside kernels."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")


class Prelude(NamedTuple):
    """The front end compiles the library, so it takes this as an argument and cannot import it."""

    names: Mapping[str, Any]
    """What a name means if nothing in scope defines it, and what operators call."""

    substitutes: Mapping[Any, Any]
    """The builtins for callables that cannot have `means_in_kernels`, such as `math.sin`."""

    def meaning(self, callee: Any) -> Any:
        """What a kernel calls when its source calls `callee`, which is usually `callee` itself."""
        if not callable(callee):
            return callee
        meaning = getattr(callee, "_in_kernels_", None)
        if isinstance(meaning, _Meaning) and meaning.owner is callee:
            return meaning.builtin
        return self.substitutes.get(callee, callee) if getattr(callee, "__hash__", None) else callee


class _Meaning(NamedTuple):
    # Subclasses and `functools.wraps` inherit attributes, but may do something else when called.
    owner: object
    builtin: object


def means_in_kernels(builtin: object) -> Callable[[T], T]:
    """Marks a Python function or class, so that a kernel that calls it gets `builtin` instead."""

    def mark(owner: T) -> T:
        owner._in_kernels_ = _Meaning(owner, builtin)  # type: ignore[attr-defined]
        return owner

    return mark
