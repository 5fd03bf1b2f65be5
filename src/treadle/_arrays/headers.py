"""Lets no numbers pass for a *header*: the address, shape and strides of an array in a struct."""

import bisect
import operator
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from treadle._arrays import holdings, layout
from treadle._arrays.memory import Memory, at_address, bounds, byte_range, on_gpu
from treadle._types import ArrayType, is_struct_type
from treadle._types.structs import holds_arrays, leaves


def places(type: Any, offset: int = 0) -> list[tuple[int, ArrayType]]:
    """Where a value has headers, and of which types."""
    if isinstance(type, ArrayType):
        return [(offset, type)]
    fields = type._fields_.values() if is_struct_type(type) and holds_arrays(type) else ()
    return [each for field in fields for each in places(field.type, offset + field.offset)]


def adopt(memory: Memory, dtype: Any) -> None:
    """For records from outside. Each array that they mention must lie in memory that Treadle has
    put in a struct and that is still alive. They then keep it alive."""
    if not holds_arrays(dtype) or on_gpu(memory):
        return
    nearby, anywhere = _TargetsByAddress(holdings.targets_of(memory)), None
    pending, seen, found = [(memory, dtype)], set(), []
    for records, element in pending:
        for name, type, address, shape, strides in _headers(records, element):
            if (header := (type, address, shape, strides)) in seen or 0 in shape:
                continue
            seen.add(header)
            target = nearby.containing(*header)
            if target is None:
                anywhere = anywhere or _TargetsByAddress(holdings.all_targets())
                if (target := anywhere.containing(*header)) is None:
                    raise ValueError(
                        f"the field `{name}` holds the address {address:#x} and the shape {shape}, "
                        "which are those of no array that is alive; make the elements from "
                        f"instances of {dtype.__name__}"
                    )
                found.append(target)
            if holds_arrays(type.dtype) and not on_gpu(target.allocation):
                inner = at_address(address, shape, type.dtype._numpy_, strides, None, target)
                pending.append((inner, type.dtype))
    holdings.keep(memory, found)


def _headers(records: Memory, dtype: Any) -> Iterator[tuple[Any, ...]]:
    for name, type in leaves(dtype, dtype.__name__):
        if isinstance(type, ArrayType):
            column = records
            for field in name.split(".")[1:]:
                column = column[field]
            addresses = column["data"].reshape(-1).tolist()
            axes = [column[x].reshape(-1, type.ndim or 0).tolist() for x in ("shape", "strides")]
            for address, shape, strides in zip(addresses, *axes, strict=True):
                yield name, type, address, tuple(shape), tuple(strides)


class _TargetsByAddress:
    """Allocations by address. Those of other libraries may overlap."""

    def __init__(self, targets: Iterable[holdings.Target]) -> None:
        ranges = [(*bounds(each.allocation), each) for each in targets]
        ranges.sort(key=operator.itemgetter(0))
        self._starts = [start for start, _, _ in ranges]
        self._furthest = ranges  # Of each and those before it, the one that ends last.
        for k in range(1, len(ranges)):
            ranges[k] = max(ranges[k - 1], ranges[k], key=operator.itemgetter(1))

    def containing(
        self, type: ArrayType, address: int, shape: tuple[int, ...], strides: tuple[int, ...]
    ) -> holdings.Target | None:
        alignment = np.dtype(type.dtype._numpy_).alignment
        if not 0 < min(shape) <= max(shape) <= layout.MAX_EXTENT:
            return None
        if any(distance % alignment for distance in (address, *strides)):
            return None
        low, high = byte_range(shape, strides, type.dtype._size_)
        if (before := bisect.bisect_right(self._starts, address + low)) == 0:
            return None
        _, end, target = self._furthest[before - 1]
        return target if address + high <= end else None
