"""The memory that resources share with their users, such as a mesh's points.

A kernel may reach it both through an id and as an argument, so launches ask what lies here.
"""

import bisect
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from treadle._arrays.memory import Memory, bounds


class _SharedRanges(NamedTuple):
    starts: list[int]
    reaches: list[int]  # The furthest end among the ranges up to each start.
    read_only: list[Memory]


_by_owner: dict[int, Sequence[Memory]] = {}
_versions = itertools.count(1)
_version = 0
# For each launch that is under way, what has ceased to be shared since it began.
_running: dict[int, list[Sequence[Memory]]] = {}


def share(owner: int, memories: Sequence[Memory]) -> None:
    """Replaces all that `owner` shares. Finalisers call it, so it takes no lock."""
    global _version
    for kept in list(_running.values()):
        kept.append(_by_owner.get(owner, ()))
    if memories:
        _by_owner[owner] = memories
    elif _by_owner.pop(owner, None) is None:
        return
    _version = next(_versions)
    _index.cache_clear()


def version() -> int:
    """It differs after any change to what is shared."""
    return _version


def run(launch: Callable[..., object], *arguments: Any) -> None:
    """Another thread may meanwhile drop an array that the kernel has found, so it is kept."""
    kept: list[Sequence[Memory]] = []
    try:
        _running[id(kept)] = kept
        launch(*arguments)
    finally:
        _running.pop(id(kept), None)


@functools.lru_cache(maxsize=1)
def _index(version: int) -> _SharedRanges:
    memories = [x for each in list(_by_owner.values()) for x in each if x.size]
    ranges = sorted(map(bounds, memories))
    reaches = itertools.accumulate((end for _, end in ranges), max)
    read_only = [x for x in memories if not x.flags.writeable]
    return _SharedRanges([start for start, _ in ranges], list(reaches), read_only)


def meets(low: int, high: int) -> bool:
    index = _index(_version)
    before = bisect.bisect_left(index.starts, high)
    return before > 0 and index.reaches[before - 1] > low


def read_only() -> list[Memory]:
    return _index(_version).read_only
