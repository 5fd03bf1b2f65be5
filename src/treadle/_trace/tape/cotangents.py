"""Where each array's cotangent is during one backward pass.

An array with a `grad` has it there, and so has any view of it. Any other gets a hidden one, if it
lies between such arrays. Hidden cotangents mirror whole regions of memory, so that views share them
as they share values.
"""

import functools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from treadle._arrays import array, gradient_owners, moves
from treadle._arrays.memory import ALIGNMENT, Memory, address_of, allocate, view_at
from treadle._arrays.storage import Storage
from treadle._arrays.transfers import float_fields
from treadle._trace.tape.ranges import Range, Ranges, range_of

_RETAINING = "a backward pass with `retain_grad`"


@functools.cache
def has_floats(dtype: Any) -> bool:
    return bool(list(float_fields(np.empty(0, dtype._numpy_))))


class Cotangents:
    """Steps say first, from last to first, which arrays *matter*: those that may affect one with a
    `grad`. Then they say, from first to last, which are *active*: those that may depend on one."""

    def __init__(self, arrays: Iterable[Storage]) -> None:
        regions, lacking = Ranges(), {x for x in set(arrays) if self._is_hidden(x)}
        self.owners = {
            x: owner for x in lacking if (owner := gradient_owners.owner_of(x)) is not None
        }
        ranges = {x: range_of(x) for x in lacking - self.owners.keys()}
        for start, end in ranges.values():
            regions.add(start, end)
        self._regions = {x: regions.around(start) for x, (start, _) in ranges.items()}
        self._mattering: set[Range] = set()
        self._active: set[Range] = set()
        self._hidden: dict[Range, Memory] = {}
        self._retained: list[tuple[Memory, Memory]] = []

    @staticmethod
    def _is_hidden(value: Storage) -> bool:
        return value._grad is None and value._memory.size > 0 and has_floats(value.dtype)

    def _is_among(self, value: Storage, regions: set[Range]) -> bool:
        if value in self._regions:
            return self._regions[value] in regions
        return value in self.owners or (value._grad is not None and has_floats(value.dtype))

    def _regions_of(self, arrays: Iterable[Storage]) -> set[Range]:
        return {self._regions[value] for value in arrays if value in self._regions}

    def matters(self, value: Storage) -> bool:
        return self._is_among(value, self._mattering)

    def make_matter(self, arrays: Iterable[Storage]) -> None:
        self._mattering |= self._regions_of(arrays)

    def is_active(self, value: Storage) -> bool:
        return self._is_among(value, self._active)

    def activate(self, arrays: Iterable[Storage]) -> set[Range]:
        """Gives the regions that were not active before. No earlier step has a use for them."""
        new = self._regions_of(arrays) - self._active
        self._active |= new
        return new

    def release(self, regions: Iterable[Range]) -> None:
        for region in regions:
            self._hidden.pop(region, None)

    def of(self, value: Storage) -> Any:
        if value in self.owners:
            return gradient_owners.gradient_of(value, self.owners[value])
        if value not in self._regions:
            return value._grad
        start, end = region = self._regions[value]
        start -= start % ALIGNMENT
        if region not in self._hidden:
            size = (end - start,)
            self._hidden[region] = allocate(size, np.dtype(np.uint8), None, True, value.device)
        memory = view_at(self._hidden[region], address_of(value._memory) - start, value._memory)
        return array._over(memory, value.dtype)

    def retaining(self, written: Iterable[Storage]) -> Iterator[tuple[Memory, Memory]]:
        """The gradients that a step may zero but should be kept, with their present values."""
        for value in written:
            if value.retain_grad and value._grad is not None:
                for field in float_fields(value._grad._memory):
                    yield field, moves.on_host(field, _RETAINING).copy()

    def retain(self, before: Iterable[tuple[Memory, Memory]]) -> None:
        """They are put back only at the end, or the steps before would pass them on again."""
        for field, old in before:
            self._retained.append((field, np.where(moves.on_host(field, _RETAINING) == 0, old, 0)))

    def finish(self) -> None:
        for field, kept in self._retained:
            with moves.changing_on_host(field, _RETAINING) as values:
                np.copyto(values, kept, where=values == 0)
