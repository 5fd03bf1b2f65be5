"""Keeps a tensor's `grad` on the memory that it shares with an array's.

An optimiser's `zero_grad` sets `grad` to None, and autograd may then put a new tensor there. Either
way, a tape would go on adding to memory that PyTorch no longer reads. So just before Treadle writes
there, the memory takes the tensor's present gradient, and becomes its `grad` again.
"""

import functools
import sys
import weakref
from typing import Any

import numpy as np

from treadle._arrays import moves
from treadle._arrays.memory import Memory, borrow, bounds, device_of
from treadle._devices import recording
from treadle._devices.loans import Loan

# By the id of the tensor.
_links: dict[int, "_Link"] = {}


class _Link:
    def __init__(self, tensor: Any) -> None:
        self._tensor = weakref.ref(tensor, lambda _, key=id(tensor): _links.pop(key, None))  # type: ignore[misc]
        self._grad = tensor.grad
        self._memory = _memory_of(self._grad)
        self.users = 0
        mend = functools.partial(mend_gradient, id(tensor))
        self._loan = Loan([bounds(self._memory)], mend)

    def mend(self) -> None:
        tensor = self._tensor()
        if tensor is None or not tensor.is_leaf or (present := tensor.grad) is self._grad:
            return
        # In PyTorch's own backward pass, a `Function` returns the gradient, and autograd adds it.
        if (
            sys.modules["torch"]._C._current_graph_task_id() != -1
            or device_of(self._memory).is_capturing
        ):
            return
        if any(getattr(tensor, x) != getattr(self._grad, x) for x in ("shape", "dtype", "device")):
            return  # Its data has been replaced, so the array no longer stands for it.
        tensor.grad = self._grad
        with recording.replaced_by(None):
            if present is None:
                moves.fill(self._memory, np.zeros((), self._memory.dtype))
            else:
                moves.copy(self._memory, _memory_of(present.to_dense()))


def _memory_of(tensor: Any) -> Memory:
    memory = borrow(tensor.detach())
    assert memory is not None
    return memory


def mend_gradient(tensor_id: int) -> None:
    if link := _links.get(tensor_id):
        link.mend()


def link_gradient(tensor: Any, user: object) -> None:
    """It lasts until the tensor, or else every `user`, is gone."""
    key = id(tensor)
    if (link := _links.get(key)) is None or link._grad is not tensor.grad:
        link = _links[key] = _Link(tensor)
    link.users += 1
    weakref.finalize(user, _release, key, weakref.ref(link)).atexit = False


def _release(key: int, reference: "weakref.ref[_Link]") -> None:
    if (link := reference()) is not None:
        link.users -= 1
        if not link.users and _links.get(key) is link:
            del _links[key]
