"""Where each view's cotangent is during one backward pass.

An array with a `grad` has it there, and so has any view of it. Any other gets a hidden one, if it
lies between such arrays. A hidden cotangent mirrors a whole buffer, so that views share it as they
share values.
"""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np

from treadle._arrays import array, gradient_owners
from treadle._trace.addresses import view_of
from treadle._trace.nodes import Allocate, Buffer, Step, View
from treadle._types.brain_float import kind_of

_WIDEST_NUMBER = 8


@functools.cache
def has_floats(dtype: np.dtype[Any]) -> bool:
    if dtype.names is None:
        return kind_of(dtype.base) == "f"
    return any(has_floats(dtype[name]) for name in dtype.names)


def _view_of_array(given: array) -> View:
    view = view_of(given._memory)
    view.array = given
    return view


class Cotangents:
    """Steps say first, from last to first, which views *matter*: those that may affect an array
    with a `grad`. Then they say, from first to last, which are *active*: those that may depend on
    one."""

    def __init__(self) -> None:
        self.owners: list[array] = []  # Whose `grad` was reached through a view that has none.
        self._visible: dict[View, View | None] = {}
        self._mattering: set[Buffer] = set()
        self._active: set[Buffer] = set()
        self._hidden: dict[Buffer, Buffer] = {}

    def give(self, view: View, cotangent: array) -> None:
        self._visible[view] = _view_of_array(cotangent)

    def seed(self, buffer: Buffer, cotangent: Buffer) -> None:
        """For a trace on no user's arrays: the buffer matters, and ends with this cotangent."""
        self._mattering.add(buffer)
        self._hidden[buffer] = cotangent

    def visible(self, view: View) -> View | None:
        """The cotangent, if the user has one."""
        if view not in self._visible:
            self._visible[view] = self._in_grad(view)
        return self._visible[view]

    def _in_grad(self, view: View) -> View | None:
        if (given := view.array) is None or not has_floats(view.dtype):
            return None
        if (grad := given._grad) is None:
            if (owner := gradient_owners.owner_of(given)) is None:
                return None
            self.owners.append(owner)
            grad = gradient_owners.gradient_of(given, owner)
        return view_of(view.select(grad._memory)) if view.select else _view_of_array(grad)

    def _is_among(self, view: View, buffers: set[Buffer]) -> bool:
        return self.visible(view) is not None or (view.buffer in buffers and has_floats(view.dtype))

    def _hidden_among(self, views: Iterable[View]) -> list[Buffer]:
        return [x.buffer for x in views if has_floats(x.dtype) and self.visible(x) is None]

    def matters(self, view: View) -> bool:
        return self._is_among(view, self._mattering)

    def make_matter(self, views: Iterable[View]) -> None:
        self._mattering.update(self._hidden_among(views))

    def is_active(self, view: View) -> bool:
        return self._is_among(view, self._active)

    def activate(self, views: Iterable[View]) -> None:
        self._active.update(self._hidden_among(views))

    def of(self, view: View, steps: list[Step]) -> View:
        """A hidden one is allocated by a step that is added to `steps` when it is first needed."""
        if (visible := self.visible(view)) is not None:
            return visible
        buffer = view.buffer
        # Plain bytes may start anywhere, and the numbers among them must stay aligned.
        padding = (buffer.address or 0) % _WIDEST_NUMBER if buffer.dtype.itemsize == 1 else 0
        if buffer not in self._hidden:
            shape = (buffer.size + padding,) if padding else buffer.shape
            self._hidden[buffer] = Buffer(shape, buffer.dtype, buffer.device)
            steps.append(Allocate(self._hidden[buffer], zeroed=True))
        return view.moved(self._hidden[buffer], padding)
