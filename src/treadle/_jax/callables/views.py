"""Reads and updates a view of a JAX value, by the simplest operations that express it."""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from treadle._arrays.layout import packed_strides
from treadle._jax.callables.steps import View


class _Box(NamedTuple):
    """Slices of a buffer, and how their axes become the view's long ones."""

    buffer_shape: tuple[int, ...]
    slices: tuple[slice, ...]
    axes: list[int]  # For each axis of the view with several elements, the buffer's.


def is_packed(view: View) -> bool:
    packed = packed_strides(view.shape, 1)
    return all(n == 1 or a == b for n, a, b in zip(view.shape, view.strides, packed, strict=True))


def is_whole(view: View) -> bool:
    return is_packed(view) and math.prod(view.shape) == math.prod(view.buffer.shape)


def read(value: Any, view: View) -> Any:
    """The result has the buffer's dtype."""
    if is_packed(view):
        run = value if is_whole(view) else value.reshape(-1)[_run(view)]
        return run.reshape(view.shape)
    if (box := _box(view)) is None:
        return value.reshape(-1)[_positions(view)]
    part = value.reshape(box.buffer_shape)[box.slices]
    return jnp.moveaxis(part, box.axes, range(len(box.axes))).reshape(view.shape)


def updated(value: Any, view: View, part: Any) -> Any:
    shape = view.buffer.shape
    if is_packed(view):
        flat = lax.dynamic_update_slice(value.reshape(-1), part.reshape(-1), (view.offset,))
        return flat.reshape(shape)
    if (box := _box(view)) is None:
        flat = value.reshape(-1).at[_positions(view)].set(part, unique_indices=True)
        return flat.reshape(shape)
    extents = [extent for extent in view.shape if extent > 1]
    part = part.reshape(extents + [1] * (len(box.slices) - len(extents)))
    part = jnp.moveaxis(part, range(len(box.axes)), box.axes)
    return value.reshape(box.buffer_shape).at[box.slices].set(part).reshape(shape)


def _run(view: View) -> slice:
    return slice(view.offset, view.offset + math.prod(view.shape))


def _box(view: View) -> _Box | None:
    """None if the view crosses the buffer's rows, as one that was reshaped first may."""
    shape = tuple(extent for extent in view.buffer.shape if extent > 1) or (1,)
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


def _positions(view: View) -> Any:
    steps = [lax.broadcasted_iota(np.int32, view.shape, axis) for axis in range(len(view.shape))]
    return view.offset + sum(x * stride for x, stride in zip(steps, view.strides, strict=True))
