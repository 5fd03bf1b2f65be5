"""Builds hash grids, by a stable counting sort.

Threads take an atomic's results in their own order, on any number of cores. So the plain kernels
below are a parallel scan and a parallel stable scatter.
"""

# Kernels are checked by Treadle's own compiler.
# mypy: disable-error-code="valid-type, no-untyped-def, operator, index, arg-type"

import itertools
import math
import operator
from typing import Any, NoReturn

import numpy as np

from treadle._arrays import array, as_argument, moves
from treadle._arrays.memory import device_of
from treadle._devices import recording
from treadle._devices.capturing import Deferred
from treadle._devices.devices import Device, DeviceLike, Gpu, get_device
from treadle._ir.handle_table import RECORD_SIZE
from treadle._kernel import kernel
from treadle._launch import launch, launch_beside
from treadle._library.atomics import atomic_add
from treadle._library.handles import block_word, raise_unless
from treadle._library.hash_grid import GridRecord, cell_of, precision
from treadle._library.primitives import cast, tid
from treadle._runtime.handles import Block, Handle
from treadle._types import ArrayType, float32, float64, int32, uint32, uint64, vector
from treadle._types.named import vec3i

__all__ = ["HashGrid"]

_MOST = 2**31 - 2
_BAD_RADIUS = "`radius` is the width of a cell, and must be positive, not {0}"
_DIGIT_BITS = 11
_DIGITS = 1 << _DIGIT_BITS

Integers = ArrayType(int32, 1)


@kernel
def _find_cells(points: ArrayType(Any, 1), shape: vec3i, width: Any, keys: Integers):
    keys[tid()] = cell_of(points[tid()], shape, width)


@kernel
def _note_width(width: Any, halves: Integers):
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


class HashGrid:
    """Finds the points near a point. Kernels take its `id`, and call `hash_grid_query`.

    Args:
        dim_x, dim_y, dim_z: The number of cells along each axis. Space wraps round them, so points
            may lie anywhere. A grid that is too small is slower, but still finds every neighbour.
        device: Where the grid lives, and where the points and the kernels that query it must be.
        dtype: The type of a coordinate: float16, float32 (the default) or float64.
    """

    def __init__(
        self, dim_x: int, dim_y: int, dim_z: int, device: DeviceLike = None, dtype: Any = None
    ) -> None:
        extents = {"dim_x": dim_x, "dim_y": dim_y, "dim_z": dim_z}
        shape = [_whole(name, extent, least=1) for name, extent in extents.items()]
        self._shape, self._cells = vec3i(*shape), math.prod(shape)
        if self._cells > _MOST:
            raise ValueError(f"a HashGrid can have {_MOST:,} cells, not {self._cells:,}; use fewer")
        self.device: Device = get_device(device)
        self.dtype = precision(float32 if dtype is None else dtype)
        self._working = float64 if self.dtype is float64 else float32
        self._blocks: dict[str, Block] = {}
        self._in_use: dict[str, Block] = {}
        self._captured: set[Block] = set()  # A graph may put these in use at any time.
        self._fixed = {"bits": 8 * self.dtype._size_, "shape": shape}
        self._handle = Handle(GridRecord, self.device, **self._fixed)

    @property
    def id(self) -> int:
        """What kernels take, as a `uint64`. Building the grid again does not change it."""
        return self._handle.id

    def reserve(self, num_points: int, with_groups: bool = False) -> None:
        """Make room for the results of later builds. The grid's present contents stay."""
        count = _whole("num_points", num_points, least=0)
        for name, length in self._lengths(count, with_groups).items():
            if name not in self._blocks or len(self._blocks[name].integers) < length:
                self._blocks[name] = Block(length, self.device)

    def _lengths(self, count: int, with_groups: bool) -> dict[str, int]:
        lengths = {"starts": self._cells + 1, "order": count}
        return lengths | {"groups": count} if with_groups else lengths

    def build(self, points: Any, radius: float, groups: Any = None) -> None:
        """Sort points into cells. Call it again whenever they have moved.

        Args:
            points: An array of 3-vectors of the grid's `dtype`. The grid keeps no reference to it.
            radius: The width of a cell. Queries are fastest with a radius close to this.
            groups: An int32 for each point, by which a query can be kept to one group.
        """
        points = _flat("points", points, vector(3, self.dtype))
        count, width = len(points), self._width(radius)
        if groups is not None:
            groups = _flat("groups", groups, int32)
            if len(groups) != count:
                raise ValueError(
                    f"`groups` must have {count} elements, one a point, not {len(groups)}"
                )
        if (capture := recording.capture()) and capture.holds_images:
            return self._build_image(capture, points, width, groups)
        for name, given in ("points", points), ("groups", groups):
            if given is not None and given.device is not self.device:
                raise RuntimeError(
                    f"`{name}` is on {given.device}, but the grid is on {self.device}; move it "
                    f'with .to("{self.device}")'
                )
        if recorder := recording.current():
            contents = [block.integers for block in {*self._in_use.values(), *self._captured}]
            recorder.rebuild((self, self._in_use), [*self._handle.memories(), *contents])
        elif capture:
            with recording.replaced_by(None):
                self._handle.update()  # A backward pass that is captured next must see a change.
        with recording.paused():
            self._build(points, width, groups)

    def _sort_into(
        self, parts: dict[str, np.ndarray], points: array, width: Any, groups: array | None
    ) -> None:
        count = len(points)
        keys = moves.scratch((count,), np.int32, device=points.device)
        before = None if groups is None else _order_by_group(groups, keys)
        find = _find_cells._specialised((points._array_type_, None, self._working, None))
        launch_beside(find, count, [points, self._shape, width, keys])
        moves.fill(parts["starts"][:1], 0)
        _sort(keys, before, parts["starts"][1:], parts["order"])
        if groups is not None:
            launch_beside(_permute, count, [groups, parts["order"], parts["groups"]])

    def _build_image(self, capture: Any, points: array, width: Any, groups: array | None) -> None:
        lengths = self._lengths(len(points), groups is not None)
        *starts, end = itertools.accumulate(lengths.values(), initial=RECORD_SIZE // 4)
        spans = dict(zip(lengths, zip(starts, lengths.values(), strict=True), strict=True))
        words = {name: block_word(4 * start, length) for name, (start, length) in spans.items()}
        header = self._handle.image_header(**self._fixed, **words, count=len(points))
        image = capture.image_for(self.id, end + end % 2)  # Even, to keep a batch of them aligned.
        moves.fill(image[: len(header)], header)
        halves = image[self._handle.offset_of("width") // 4 :][:2]
        launch(_note_width._specialised((self._working, None)), 1, [width, halves])
        parts = {name: image[start : start + length] for name, (start, length) in spans.items()}
        self._sort_into(parts, points, width, groups)

    def _build(self, points: array, width: float, groups: array | None) -> None:
        lengths = self._lengths(len(points), groups is not None)
        self.reserve(len(points), with_groups=groups is not None)
        blocks = self._blocks
        self._handle.update(count=0)  # An interrupted build leaves the grid empty.
        parts = {name: blocks[name].integers[:length] for name, length in lengths.items()}
        self._sort_into(parts, points, width, groups)
        words = {"groups": 0} | {name: self._handle.word_for(blocks[name]) for name in lengths}
        self._handle.update(width=width, **words, kind=GridRecord.KIND, count=len(points))
        if capture := recording.capture():
            self._captured.update(blocks.values())
            capture.keep(self)
        elif isinstance(self.device, Gpu) and self.device.is_capturing:
            self._captured.update(blocks.values())
            self.device.stream._keep(self)
        else:
            self._in_use = dict(blocks)

    def _width(self, radius: Any) -> Any:
        if isinstance(radius, Deferred):
            return radius
        if not hasattr(radius, "__float__"):
            raise TypeError(f"`radius` must be a number, not {radius!r}")
        if not float(radius) > 0:
            raise ValueError(_BAD_RADIUS.format(radius))
        limits = np.finfo(self._working._numpy_)
        return min(max(float(radius), float(limits.tiny)), float(limits.max))

    def __del__(self) -> None:
        if hasattr(self, "_handle"):  # The constructor may have failed.
            self._handle.release()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a HashGrid cannot be copied or pickled; build another from the points")

    def __repr__(self) -> str:
        return f"HashGrid({', '.join(map(str, self._shape))}, dtype={self.dtype.__name__})"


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
