"""What has been made from a program, which lasts for as long as an equal program does."""

import functools
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar


class Memo(dict[Any, Any]):
    """Unlike a plain dict, it can be referred to weakly."""


_by_digest: weakref.WeakValueDictionary[str, Memo] = weakref.WeakValueDictionary()
# So a factory that makes the same few kernels again and again does not load them each time.
_newest: deque[Memo] = deque(maxlen=64)


def memo_for(digest: str) -> Memo:
    fresh = Memo()
    if (memo := _by_digest.setdefault(digest, fresh)) is fresh:
        _newest.append(memo)
    return memo


class _HasMemo(Protocol):
    @property
    def memo(self) -> Memo: ...


Owner = TypeVar("Owner", bound=_HasMemo)
Rest = ParamSpec("Rest")
Result = TypeVar("Result")


def memoised(
    make: Callable[Concatenate[Owner, Rest], Result],
) -> Callable[Concatenate[Owner, Rest], Result]:
    """As `functools.cache` for a function of a program, but it does not keep the program alive."""

    @functools.wraps(make)
    def lookup(program: Owner, /, *args: Rest.args, **keywords: Rest.kwargs) -> Result:
        memo, key = program.memo, (make, args, *keywords.items())
        result: Result | None = memo.get(key)
        if result is None:
            result = memo.setdefault(key, make(program, *args, **keywords))
        return result

    return lookup
