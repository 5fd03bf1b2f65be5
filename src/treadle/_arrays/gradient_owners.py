"""Finds the gradient of a view that was not handed one: NumPy's, or one that is older than it."""

import weakref
from typing import Any

from treadle._arrays import holdings
from treadle._arrays.memory import Memory, address_of, bounds, may_overlap, view_at
from treadle._types.brain_float import kind_of

# By the id of their allocation, the arrays that have been given a `grad`.
_owners: dict[int, weakref.WeakSet[Any]] = {}


def note(owner: Any) -> None:
    allocation = holdings.allocation_of(owner._memory)
    if id(allocation) not in _owners:
        _owners[id(allocation)] = weakref.WeakSet()
        weakref.finalize(allocation, _owners.pop, id(allocation), None)
    _owners[id(allocation)].add(owner)


def has_had_grad(allocation: Memory) -> bool:
    """Views may still have one, although the array that they were made from has gone."""
    return id(allocation) in _owners


def owner_of(view: Any) -> Any:
    """The array that has all of this one's elements, and a `grad` that mirrors them; or None."""
    if view._grad is not None or view._is_detached or not view._memory.size:
        return None
    candidates = _owners.get(id(holdings.allocation_of(view._memory)), ())
    return max((x for x in candidates if _covers(x, view._memory)), key=_size, default=None)


def floats_under(memory: Memory) -> Any:
    """An array of floats that has a `grad`, and shares bytes with this memory; or None."""
    for owner in list(_owners.get(id(holdings.allocation_of(memory)), ())):
        if owner._grad is not None and kind_of(owner._memory.dtype) == "f":
            if may_overlap(owner._memory, memory):
                return owner
    return None


def _size(owner: Any) -> int:
    return int(owner._memory.nbytes)


def _covers(owner: Any, memory: Memory) -> bool:
    own = owner._memory
    if owner._grad is None or own.dtype != memory.dtype:
        return False
    (start, end), (low, high) = bounds(own), bounds(memory)
    is_mirrored = _is_dense(own) and own.strides == owner._grad._memory.strides
    return is_mirrored and start <= low and high <= end


def _is_dense(memory: Memory) -> bool:
    return bool(_in_memory_order(memory).flags.c_contiguous)


def _in_memory_order(memory: Memory) -> Memory:
    return memory.transpose(*sorted(range(memory.ndim), key=lambda axis: -memory.strides[axis]))


def gradient_of(view: Any, owner: Any) -> Any:
    """The part of `owner.grad` that goes with `view`."""
    offset = address_of(view._memory) - address_of(owner._memory)
    memory = view_at(_in_memory_order(owner._grad._memory), offset, view._memory)
    return view._over(memory, view.dtype)
