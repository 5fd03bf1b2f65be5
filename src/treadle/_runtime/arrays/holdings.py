"""Keeps alive the arrays that stored structs point to.

An element holds only an address, so the memory behind it is held for the allocation that the
element is in, whichever view it was written through. Now and then the allocation is searched, as a
conservative garbage collector would, to let go of what it no longer mentions.
"""

import itertools
import weakref
from collections.abc import Iterable

import numpy as np

from treadle._locks import holding
from treadle._runtime.arrays import moves
from treadle._runtime.arrays.gpu_memory import GpuMemory
from treadle._runtime.arrays.memory import Memory, address_of, byte_range, device_of, on_gpu
from treadle._runtime.devices import Device

_WORD = 8
_SLACK = 8


class _Holdings:
    def __init__(self) -> None:
        self.allocations: dict[int, Memory] = {}
        self.limit = _SLACK  # It doubles with what survives, so searching takes amortised time.


_holdings: dict[int, _Holdings] = {}


def _allocation(memory: Memory) -> Memory:
    while isinstance(memory.base, np.ndarray | GpuMemory):
        memory = memory.base
    return memory


def held_by(memory: Memory) -> list[Memory]:
    holdings = _holdings.get(id(_allocation(memory)))
    return list(holdings.allocations.values()) if holdings else []


def hold(holder: Memory, targets: Iterable[Memory] = (), sources: Iterable[Memory] = ()) -> None:
    """Call it after writing structs that may point into `targets`, or be copied from `sources`."""
    if not holder.dtype.names:
        return
    own = _allocation(holder)
    inherited = [held_by(source) for source in sources if _allocation(source) is not own]
    targets = itertools.chain(targets, *inherited)
    new = {id(each): each for each in map(_allocation, targets) if each is not own}
    if not new:
        return
    with holding:
        if id(own) not in _holdings:
            _holdings[id(own)] = _Holdings()
            weakref.finalize(own, _holdings.pop, id(own))
        holdings = _holdings[id(own)]
        holdings.allocations.update(new)
        if len(holdings.allocations) > holdings.limit:
            _collect(own, holdings)


def stray_device(holder: Memory, device: Device) -> Device | None:
    """Some other device that the structs in `holder` point to, directly or through others."""
    pending, seen = [_allocation(holder)], set()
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
        holdings.limit = 2 * len(holdings.allocations) + _SLACK


def _sorted_words(allocation: Memory) -> Memory:
    data = allocation.reshape(-1).view(np.uint8)[-address_of(allocation) % _WORD :]
    if on_gpu(data):
        data = moves.on_host(data, "storing arrays in structs")
    return np.sort(data[: data.size - data.size % _WORD].view(np.int64))


def _mentions(words: Memory, target: Memory) -> bool:
    low, high = byte_range(target.shape, target.strides, target.itemsize)
    start, end = words.searchsorted([address_of(target) + low, address_of(target) + high])
    return bool(start < end)
