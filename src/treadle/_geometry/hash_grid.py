"""Builds hash grids, by a stable counting sort.

Threads take an atomic's results in their own order, on any number of cores. So the plain kernels
below are a parallel scan and a parallel stable scatter.
"""

# Kernels are checked by Treadle's own compiler.
# mypy: disable-error-code="valid-type, no-untyped-def, operator, index, arg-type"

import math
import operator
from collections.abc import Mapping
from typing import Any

import numpy as np

from treadle._arrays import array, as_argument, moves
from treadle._arrays.memory import device_of
from treadle._devices import recording
from treadle._devices.devices import DeviceLike, get_device
from treadle._geometry.periodic_box import MatrixWords, PeriodicBox, box_array, periodic_axes
from treadle._kernel import kernel
from treadle._launch import launch_beside
from treadle._library.atomics import atomic_add
from treadle._library.handles import raise_unless
from treadle._library.hash_grid import Integers, cell_of, periodic_cell_of, precision
from treadle._library.nearest_image import GridWithBox
from treadle._library.primitives import cast, tid
from treadle._runtime.deferred import Deferred
from treadle._runtime.resources import Members, Resource
from treadle._types import ArrayType, float32, float64, int32, uint32, uint64, vector
from treadle._types.named import mat33d, vec3i

__all__ = ["HashGrid"]

_MOST = 2**31 - 2
_BAD_RADIUS = "`radius` is the width of a cell, and must be positive, not {0}"
_DIGIT_BITS = 11
_DIGITS = 1 << _DIGIT_BITS


@kernel
def _find_cells(points: ArrayType(Any, 1), shape: vec3i, width: Any, keys: Integers):
    keys[tid()] = cell_of(points[tid()], shape, width)


@kernel
def _find_periodic_cells(
    points: ArrayType(Any, 1), axes: Integers, cells: Integers, keys: Integers
):
    words = MatrixWords()
    for k in range(len(words)):
        words[k] = axes[k]
    shape = vec3i(cells[0], cells[1], cells[2])
    keys[tid()] = periodic_cell_of(points[tid()], cast(words, mat33d), shape)


@kernel
def _note_width(halves: Integers, width: Any):
    raise_unless(width > 0, "ValueError", _BAD_RADIUS, width)
    bits = cast(float64(width), uint64)
    halves[0], halves[1] = int32(bits), int32(bits >> 32)


@kernel
def _find_digits(groups: Integers, lowest: int32, shift: uint32, keys: Integers):
    keys[tid()] = int32((uint32(groups[tid()] - lowest) >> shift) % _DIGITS)


@kernel
def _count(keys: Integers, counts: Integers):
    atomic_add(counts, keys[tid()], 1)


@kernel
def _scan(counts: Integers, total: Integers, starts: Integers):
    starts[tid()] = atomic_add(total, 0, counts[tid()])


@kernel
def _place(keys: Integers, before: Integers, cursors: Integers, after: Integers):
    point = before[tid()] if before else tid()
    after[atomic_add(cursors, keys[point], 1)] = point


@kernel
def _permute(values: Integers, order: Integers, permuted: Integers):
    permuted[tid()] = values[order[tid()]]


def _sort(keys: np.ndarray, before: np.ndarray | None, ends: np.ndarray, after: np.ndarray) -> None:
    """Puts the points that `before` lists into `after`, by key, and says where each key ends."""
    counts, total = [moves.scratch(n, np.int32, True, device_of(keys)) for n in (ends.shape, (1,))]
    launch_beside(_count, len(keys), [keys, counts])
    launch_beside(_scan, len(ends), [counts, total, ends])
    launch_beside(_place, len(keys), [keys, before, ends, after])


def _order_by_group(groups: array, keys: np.ndarray) -> np.ndarray | None:
    """A radix sort, of only the digits that differ. None stands for the points' own order."""
    values, order = groups._memory, None
    if not moves.is_at_hand(values):
        lowest, highest = -(2**31), 2**31 - 1
    elif (values[:-1] <= values[1:]).all():
        return None
    else:
        lowest, highest = int(values.min()), int(values.max())
    for shift in range(0, (highest - lowest).bit_length(), _DIGIT_BITS):
        launch_beside(_find_digits, len(keys), [groups, lowest, shift, keys])
        before, order = order, moves.scratch(keys.shape, np.int32, device=groups.device)
        _sort(keys, before, moves.scratch((_DIGITS,), np.int32, device=groups.device), order)
    return order


class HashGrid(Resource):
    """Finds the points near a point. Kernels take its `id`, and call `hash_grid_query`.

    Args:
        dim_x, dim_y, dim_z: The number of cells along each axis. Space wraps round them, so points
            may lie anywhere. A grid that is too small is slower, but still finds every neighbour.
        device: Where the grid lives, and where the points and the kernels that query it must be.
        dtype: The type of a coordinate: float16, float32 (the default) or float64.
    """

    LAYOUT = GridWithBox

    def __init__(
        self, dim_x: int, dim_y: int, dim_z: int, device: DeviceLike = None, dtype: Any = None
    ) -> None:
        extents = {"dim_x": dim_x, "dim_y": dim_y, "dim_z": dim_z}
        shape = [_whole(name, extent, least=1) for name, extent in extents.items()]
        self._shape, self._cells = vec3i(*shape), math.prod(shape)
        if self._cells > _MOST:
            raise ValueError(f"a HashGrid can have {_MOST:,} cells, not {self._cells:,}; use fewer")
        self.dtype = precision(float32 if dtype is None else dtype)
        self._working = float64 if self.dtype is float64 else float32
        self._bits, self._lattice = 8 * self.dtype._size_, f"lattice{8 * self._working._size_}"
        constants = *shape, None, self.dtype
        super().__init__(get_device(device), constants, bits=self._bits, shape=shape)

    def reserve(self, num_points: int, with_groups: bool = False) -> None:
        """Make room for the results of later builds. The grid's present contents stay."""
        count = _whole("num_points", num_points, least=0)
        self._reserve(self._lengths(count, with_groups, with_box=True))

    def _lengths(self, count: int, with_groups: bool, with_box: bool) -> dict[str, int]:
        lengths = {"starts": self._cells + 1, "order": count}
        if with_box:
            lengths[self._lattice] = 1
        if with_groups:
            lengths["groups"] = count
        return lengths

    def _lengths_in_use(self, record: Any) -> Mapping[str, int]:
        return self._lengths(int(record["count"]), with_groups=True, with_box=True)

    def build(
        self,
        points: Any,
        radius: float,
        groups: Any = None,
        *,
        box: Any = None,
        periodic: Any = None,
    ) -> None:
        """Sort points into cells. Call it again whenever they have moved.

        Args:
            points: An array of 3-vectors of the grid's `dtype`. The grid keeps no reference to it.
            radius: The width of a cell. Queries are fastest with a radius close to this.
            groups: An int32 for each point, by which a query can be kept to one group.
            box: Makes space repeat. It is a cube's length, three lengths, or a 3×3 matrix whose
                rows are the box's edges. Derivatives reach it if it is an array or is traced.
            periodic: Whether space repeats along each of those edges. By default it does.
        """
        self._refuse_if_jax_value()
        points = _flat("points", points, vector(3, self.dtype))
        count, width = len(points), self._width(radius)
        if groups is not None:
            groups = _flat("groups", groups, int32)
            if len(groups) != count:
                raise ValueError(
                    f"`groups` must have {count} elements, one a point, not {len(groups)}"
                )
        if box is not None:
            box = box_array(box, points.device)
        elif periodic is not None and periodic_axes(periodic) != vec3i():
            raise TypeError("`periodic` needs a `box`, which says how far apart the images are")
        self._require_here(points=points, groups=groups, box=box)
        box = None if box is None else PeriodicBox(box, periodic_axes(periodic))
        lengths = self._lengths(count, groups is not None, box is not None)
        with recording.operation("`HashGrid.build`", (), self._current().present()):
            members = self._room_for(lengths)
            self._set(members, count=0)  # An interrupted build leaves the grid empty.
            self._set_width(members, width)
            self._sort_into(members, points, width, groups, box)
            self._publish(members, lengths)
            self._set(members, bits=self._bits if box is None else -self._bits, count=count)
        if box is not None:
            box.describe(members.arrays[self._lattice])

    def _require_here(self, **arrays: array | None) -> None:
        if recording.is_symbolic():
            return
        for name, given in arrays.items():
            if given is not None and given.device is not self.device:
                raise RuntimeError(
                    f"`{name}` is on {given.device}, but the grid is on {self.device}; move it "
                    f'with .to("{self.device}")'
                )

    def _set_width(self, members: Members, width: Any) -> None:
        if isinstance(width, Deferred):
            halves = self._field(members, "width").view(np.int32)
            launch_beside(_note_width._specialised((None, self._working)), 1, [halves, width])
        else:
            self._set(members, width=width)

    def _sort_into(
        self,
        members: Members,
        points: array,
        width: Any,
        groups: array | None,
        box: PeriodicBox | None,
    ) -> None:
        count = len(points)
        lengths = self._lengths(count, groups is not None, with_box=False)
        parts = {name: members.arrays[name]._memory[:n] for name, n in lengths.items()}  # type: ignore[union-attr]
        keys = moves.scratch((count,), np.int32, device=points.device)
        before = None if groups is None else _order_by_group(groups, keys)
        if box is None:
            find = _find_cells._specialised((points._array_type_, None, self._working, None))
            launch_beside(find, count, [points, self._shape, width, keys])
        else:
            axes, cells = [self._field(members, name).view(np.int32) for name in ("axes", "cells")]
            box.lay_out_cells(self._shape, width, axes, cells)
            launch_beside(_find_periodic_cells, count, [points, axes, cells, keys])
        moves.fill(parts["starts"][:1], 0)
        _sort(keys, before, parts["starts"][1:], parts["order"])
        if groups is not None:
            launch_beside(_permute, count, [groups, parts["order"], parts["groups"]])

    def _width(self, radius: Any) -> Any:
        if isinstance(radius, Deferred):
            return radius
        if not hasattr(radius, "__float__"):
            raise TypeError(f"`radius` must be a number, not {radius!r}")
        if not float(radius) > 0:
            raise ValueError(_BAD_RADIUS.format(radius))
        limits = np.finfo(self._working._numpy_)
        return min(max(float(radius), float(limits.tiny)), float(limits.max))

    def __repr__(self) -> str:
        *shape, _, dtype = self._constants
        return f"HashGrid({', '.join(map(str, shape))}, dtype={dtype.__name__})"


def _whole(name: str, value: Any, least: int) -> int:
    if not hasattr(value, "__index__"):
        raise TypeError(f"`{name}` must be an integer, not {value!r}")
    if not least <= operator.index(value) <= _MOST:
        raise ValueError(f"`{name}` must be from {least} to {_MOST:,}, not {value}")
    return operator.index(value)


def _flat(name: str, value: Any, dtype: Any) -> array:
    if value is None:
        raise TypeError(f"`{name}` must be an array, not None")
    if isinstance(value, array) and value.ndim > 1 and value.dtype is dtype:
        value = value.contiguous().flatten()
    try:
        return as_argument(value, ArrayType(dtype, 1))
    except (TypeError, ValueError) as error:
        raise type(error)(f"`{name}`: {error}") from None
