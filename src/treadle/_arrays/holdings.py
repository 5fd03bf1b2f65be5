"""Keeps alive the arrays that stored structs point to.

An element holds only an address, so the memory behind it is held for the allocation that the
element is in, whichever view it was written through. Now and then the allocation is searched, as a
conservative garbage collector would, to let go of what it no longer mentions.
"""

import itertools
import weakref
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from treadle._arrays import moves
from treadle._arrays.gpu_memory import GpuMemory
from treadle._arrays.memory import Memory, address_of, bounds, device_of, on_gpu
from treadle._devices.devices import Device
from treadle._locks import holding

_WORD = 8
_SLACK = 8


class Target(NamedTuple):
    allocation: Memory
    is_writable: bool


class _HeldRanges(NamedTuple):
    starts: Memory
    ends: Memory
    holders: list[Memory]  # Those that are arrays of structs themselves.


class _Holdings:
    def __init__(self) -> None:
        self.allocations: dict[int, Memory] = {}
        self.read_only: set[int] = set()  # Those that no struct here has had a writable view of.
        self.index: _HeldRanges | None = None  # Made when it is first needed after a change.
        self.limit = _SLACK  # It doubles with what survives, so searching takes amortised time.


_holdings: dict[int, _Holdings] = {}
_with_read_only: set[int] = set()  # The keys of `_holdings` that have held any such allocation.
# What `numpy_value()` has described: by the allocation's id, and whether the view was writable.
_described: weakref.WeakValueDictionary[tuple[int, bool], Memory] = weakref.WeakValueDictionary()
_versions = itertools.count(1)
_version = 0


def version() -> int:
    """It differs after any change to what is held."""
    return _version


def _note_change() -> None:
    global _version
    _version = next(_versions)


def allocation_of(memory: Memory) -> Memory:
    while isinstance(memory.base, np.ndarray | GpuMemory):
        memory = memory.base
    return memory


def _target(memory: Memory) -> Target:
    return Target(allocation_of(memory), memory.flags.writeable)


def held_by(memory: Memory) -> list[Memory]:
    holdings = _holdings.get(id(allocation_of(memory)))
    return list(holdings.allocations.values()) if holdings else []


def targets_of(memory: Memory) -> list[Target]:
    return _targets_in(_holdings.get(id(allocation_of(memory))))


def _targets_in(holdings: _Holdings | None) -> list[Target]:
    if holdings is None:
        return []
    return [Target(x, k not in holdings.read_only) for k, x in list(holdings.allocations.items())]


def note_described(memory: Memory) -> None:
    """The user has got a record that points into `memory`, and may hand it back."""
    target = _target(memory)
    _described[id(target.allocation), target.is_writable] = target.allocation


def all_targets() -> list[Target]:
    """All that is alive, and that some struct has pointed to."""
    described = [Target(x, is_writable) for (_, is_writable), x in _described.items()]
    return [*described, *itertools.chain(*map(_targets_in, list(_holdings.values())))]


def hold(holder: Memory, targets: Iterable[Memory] = (), sources: Iterable[Memory] = ()) -> None:
    """Call it after writing structs that may point into `targets`, or be copied from `sources`."""
    if holder.dtype.names:
        own = allocation_of(holder)
        inherited = [targets_of(source) for source in sources if allocation_of(source) is not own]
        keep(holder, itertools.chain(map(_target, targets), *inherited))


def keep(holder: Memory, targets: Iterable[Target]) -> None:
    own = allocation_of(holder)
    if not (new := [each for each in targets if each.allocation is not own]):
        return
    with holding:
        if id(own) not in _holdings:
            _holdings[id(own)] = _Holdings()
            weakref.finalize(own, _forget, id(own))
        holdings = _holdings[id(own)]
        for allocation, is_writable in new:
            if is_writable:
                holdings.read_only.discard(id(allocation))
            elif id(allocation) not in holdings.allocations:
                holdings.read_only.add(id(allocation))
                _with_read_only.add(id(own))
            if id(allocation) not in holdings.allocations:
                holdings.allocations[id(allocation)], holdings.index = allocation, None
        if len(holdings.allocations) > holdings.limit:
            _collect(own, holdings)
        _note_change()


def _forget(key: int) -> None:
    _holdings.pop(key)
    _with_read_only.discard(key)
    _note_change()


def reachable_from(memories: Iterable[Memory]) -> list[Target]:
    """Themselves, and all that their structs point to, directly or through others."""
    found, seen = list(map(_target, memories)), set()
    for allocation, _ in found:
        if id(allocation) not in seen:
            seen.add(id(allocation))
            found += _targets_in(_holdings.get(id(allocation)))
    return found


def holds_any_of(holders: Iterable[Memory], low: int, high: int) -> bool:
    """Whether their structs may point between two addresses, directly or through others."""
    pending, seen = list(map(allocation_of, holders)), set()
    while pending:
        if (key := id(pending.pop())) in seen or (holdings := _holdings.get(key)) is None:
            continue
        seen.add(key)
        with holding:
            if (index := holdings.index) is None:
                held = list(holdings.allocations.values())
                starts, ends = np.array(list(map(bounds, held)), np.uint64).reshape(-1, 2).T
                index = holdings.index = _HeldRanges(
                    starts, ends, [x for x in held if x.dtype.names]
                )
        if ((index.starts < high) & (low < index.ends)).any():
            return True
        pending += index.holders
    return False


def read_only_boundaries(memories: Sequence[Memory]) -> list[int]:
    """In order, the starts and ends of what they can reach only through read-only views."""
    if not _with_read_only and all(each.flags.writeable for each in memories):
        return []
    reached = reachable_from(memories)
    if all(each.is_writable for each in reached):
        return []
    edges = sorted(
        (address, is_writable, step)
        for allocation, is_writable in reached
        for address, step in zip(bounds(allocation), (1, -1), strict=True)
    )
    views, boundaries = {True: 0, False: 0}, list[int]()
    for address, at_address in itertools.groupby(edges, key=lambda edge: edge[0]):
        for _, is_writable, step in at_address:
            views[is_writable] += step
        if bool(views[False] and not views[True]) != len(boundaries) % 2:
            boundaries.append(address)
    return boundaries


def stray_device(holder: Memory, device: Device) -> Device | None:
    """Some other device that the structs in `holder` point to, directly or through others."""
    pending, seen = [allocation_of(holder)], set()
    while pending:
        if id(own := pending.pop()) in seen or id(own) not in _holdings:
            continue
        seen.add(id(own))
        if any(device_of(each) is not device for each in held_by(own)):
            with holding:
                _collect(own, _holdings[id(own)])  # Those structs may have been overwritten.
        for each in held_by(own):
            if each.size and device_of(each) is not device:
                return device_of(each)
            pending.append(each)
    return None


def _collect(own: Memory, holdings: _Holdings) -> None:
    if own.flags.c_contiguous and not (on_gpu(own) and device_of(own).is_capturing):
        words = _sorted_words(own)
        everything = holdings.allocations.items()
        holdings.allocations = {k: x for k, x in everything if _mentions(words, x)}
        holdings.index = None
        holdings.read_only &= holdings.allocations.keys()
        holdings.limit = 2 * len(holdings.allocations) + _SLACK
        _note_change()


def _sorted_words(allocation: Memory) -> Memory:
    data = allocation.reshape(-1).view(np.uint8)[-address_of(allocation) % _WORD :]
    if on_gpu(data):
        data = moves.on_host(data, "storing arrays in structs")
    return np.sort(data[: data.size - data.size % _WORD].view(np.int64))


def _mentions(words: Memory, target: Memory) -> bool:
    start, end = words.searchsorted(bounds(target))
    return bool(start < end)
