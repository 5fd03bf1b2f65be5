"""Reads and updates a view of a JAX value, by the simplest operations that express it."""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from treadle._arrays import array
from treadle._arrays.layout import packed_strides
from treadle._arrays.memory import repeats_cells
from treadle._functional.callables.cells import Cells
from treadle._functional.launch import PureLaunch
from treadle._functional.signature import Role
from treadle._jax import primitive
from treadle._jax.carriers import is_narrowed
from treadle._kernel import Kernel, kernel
from treadle._library import tid
from treadle._settings import Settings
from treadle._types import float64


class _Box(NamedTuple):
    """Slices of a buffer, and how their axes become the view's long ones."""

    buffer_shape: tuple[int, ...]
    slices: tuple[slice, ...]
    axes: list[int]  # For each axis of the view with several elements, the buffer's.


def read(value: Any, view: Cells, settings: Settings) -> Any:
    """The numbers in order, in any shape."""
    if is_narrowed(value.dtype):
        return _moved(_gather, (Role.INPUT, Role.INPUT, Role.OUTPUT), view, settings, value)
    # A box comes first, as flattening a value would gather its shards.
    if (box := _box(view)) is None:
        return value.reshape(-1)[_run(view) if view.is_packed else _positions(view)]
    return jnp.moveaxis(value.reshape(box.buffer_shape)[box.slices], box.axes, range(len(box.axes)))


def updated(value: Any, view: Cells, part: Any, settings: Settings) -> Any:
    """The value's numbers in order, in any shape."""
    if is_narrowed(value.dtype):
        return _moved(_scatter, (Role.INPUT, Role.INPUT, Role.IN_OUT), view, settings, part, value)
    if (box := _box(view)) is None and view.is_packed:
        return lax.dynamic_update_slice(value.reshape(-1), part.reshape(-1), (view.offset,))
    if box is None:
        is_unique = not repeats_cells(view.shape, view.strides, 1)
        cells = value.reshape(-1).at[_positions(view)]
        return cells.set(part.reshape(view.shape), unique_indices=is_unique)
    extents = [extent for extent in view.shape if extent > 1]
    part = part.reshape(extents + [1] * (len(box.slices) - len(extents)))
    part = jnp.moveaxis(part, range(len(box.axes)), box.axes)
    value = value.reshape(box.buffer_shape)
    if all(cut.step in (None, 1) for cut in box.slices):
        return lax.dynamic_update_slice(value, part, [cut.start for cut in box.slices])
    return value.at[box.slices].set(part)


# While its 64-bit types are off, JAX would narrow the cotangents of its own slices and scatters.
@kernel
def _gather(positions: array[int], whole: array[float64], part: array[float64]) -> None:
    part[tid()] = whole[positions[tid()]]


@kernel
def _scatter(positions: array[int], part: array[float64], whole: array[float64]) -> None:
    whole[positions[tid()]] = part[tid()]


def _moved(
    by: Kernel, roles: tuple[Role, ...], view: Cells, settings: Settings, *values: Any
) -> Any:
    extents = (math.prod(view.shape),)
    launch = PureLaunch(
        by._program(settings), roles, extents, (extents,) * roles.count(Role.OUTPUT), settings
    )
    return primitive.bind(launch, [each.reshape(-1) for each in (_positions(view), *values)])[0]


def _run(view: Cells) -> slice:
    return slice(view.offset, view.offset + math.prod(view.shape))


def _box(view: Cells) -> _Box | None:
    """None if the view crosses the buffer's rows, as one that was reshaped first may."""
    shape = tuple(extent for extent in view.whole if extent > 1) or (1,)
    units = packed_strides(shape, 1)
    starts = [int(start) for start in np.unravel_index(view.offset, shape)]
    slices, axes = [slice(start, start + 1) for start in starts], []
    for extent, stride in zip(view.shape, view.strides, strict=True):
        if extent == 1:
            continue
        axis = next(k for k, unit in enumerate(units) if stride % unit == 0)
        step = stride // units[axis]
        last = starts[axis] + (extent - 1) * step
        if step == 0 or axis in axes or not 0 <= last < shape[axis]:
            return None
        slices[axis] = slice(
            starts[axis], last + 1 if step > 0 else last - 1 if last else None, step
        )
        axes.append(axis)
    return _Box(shape, tuple(slices), axes)


def _positions(view: Cells) -> Any:
    steps = [lax.broadcasted_iota(np.int32, view.shape, axis) for axis in range(len(view.shape))]
    return view.offset + sum(x * stride for x, stride in zip(steps, view.strides, strict=True))
