"""Struct instances as the records of a NumPy structured array, and back."""

import bisect
from collections.abc import Callable
from typing import Any

import numpy as np

from treadle._arrays import headers, holdings, layout, moves
from treadle._arrays.memory import (
    Memory,
    address_of,
    at_address,
    byte_range,
    device_of,
    made_read_only,
)
from treadle._arrays.storage import Storage
from treadle._devices.devices import Device
from treadle._types import ArrayType, Struct, is_struct_type, type_of
from treadle._types.conversion import describe
from treadle._types.structs import holds_arrays, record_of


def struct_type_in(data: object) -> Any:
    """The type of the structs in an array or in nested lists, or None if there are none."""
    while isinstance(data, list | tuple) and data:
        data = data[0]
    found = data.dtype if isinstance(data, Storage) else type_of(data)
    return found if is_struct_type(found) else None


def records(parameter: str, data: object, dtype: Any) -> Memory:
    """`data` in the layout of the struct `dtype`. May be a view of `data`."""
    if isinstance(data, Storage):
        if data.dtype is not dtype:
            raise TypeError(f"`{parameter}` must hold {dtype.__name__}, but is {data!r}")
        return data._memory if data.device.is_cpu else data.numpy()
    if isinstance(data, np.ndarray | np.void) and data.dtype != object:
        return _from_numpy(parameter, np.asarray(data), dtype)
    items = np.array(data, dtype=object)
    for item in items.flat:
        if type_of(item) is not dtype:
            raise TypeError(
                f"`{parameter}` must hold instances of {dtype.__name__}, not {describe(item)}"
            )
    targets = []

    def as_array(value: object, expected: ArrayType) -> Storage:
        target = Storage._shared(value, expected)
        targets.append(target._memory)
        return target

    made = np.zeros(items.size, dtype._numpy_)
    made[:] = [record_of(item, as_array) for item in items.flat]
    holdings.hold(made, targets)
    return made.reshape(items.shape)


def _from_numpy(parameter: str, data: Memory, dtype: Any) -> Memory:
    if data.dtype == dtype._numpy_:
        headers.adopt(data, dtype)
        return data
    if data.dtype.names != dtype._numpy_.names or not np.can_cast(data.dtype, dtype._numpy_):
        raise TypeError(
            f"`{parameter}` has the dtype {data.dtype}, which does not fit {dtype.__name__}; "
            f"make it with dtype={dtype.__name__}.numpy_dtype()"
        )
    made = np.zeros(data.shape, dtype._numpy_)
    made[...] = data
    holdings.hold(made, sources=[data])
    headers.adopt(made, dtype)
    return made


def instances(memory: Memory, dtype: Any, over: Callable[[Memory, Any], Storage]) -> list[Struct]:
    """Copies of the records, in row-major order. `over` makes the arrays that they point to."""
    owner = holdings.held_by(memory)
    elsewhere = [each for each in owner if device_of(each) is not device_of(memory)]

    read_only = holdings.read_only_boundaries([memory])

    guarded = [
        x for x in holdings.reachable_from([memory] if read_only else []) if not x.is_writable
    ]

    def device_at(address: int) -> Device:
        for each in elsewhere:
            low, high = byte_range(each.shape, each.strides, each.itemsize)
            if low <= address - address_of(each) < high:
                return device_of(each)
        return device_of(memory)

    def value(stored: Any, declared: Any) -> Any:
        if isinstance(declared, ArrayType):
            address, shape, strides = stored
            if not address:
                return None
            element, outer = declared.dtype, tuple(shape.tolist())
            strides = layout.memory_strides(strides, outer, element)
            target = at_address(
                address,
                outer + element._shape_,
                element._numpy_,
                strides,
                None,
                owner,
                device_at(address),
            )
            if bisect.bisect_right(read_only, address) % 2:
                target = made_read_only(target)
            if holds_arrays(element):
                holdings.keep(target, guarded)
            return over(target, element)
        if is_struct_type(declared):
            pairs = zip(declared._fields_.items(), stored, strict=True)
            return declared._from_fields_({name: value(x, type) for (name, (type, _)), x in pairs})
        return declared._from_components_(stored) if declared._shape_ else stored

    stored = moves.on_host(memory, "`.list()`").reshape(-1).tolist()
    return [value(record, dtype) for record in stored]
