"""Finds a volume's tiles from points, and fills its table. Nothing here reads back to the host.

The points are sorted into NanoVDB's order. A point that differs from the one before it then starts
a new voxel, tile or node, and takes the next number for that from an atomic, in thread order.
"""

# Kernels are checked by Treadle's own compiler.
# mypy: disable-error-code="valid-type, no-untyped-def, operator, index, arg-type, attr-defined"
# mypy: disable-error-code="assignment, call-overload"

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from treadle._algorithms.sort import radix_sort_pairs
from treadle._arrays import array, moves
from treadle._arrays.memory import Memory, device_of
from treadle._frontend import func
from treadle._kernel import kernel
from treadle._launch import launch_beside
from treadle._library.atomics import atomic_add, atomic_max, atomic_min, atomic_or
from treadle._library.handles import raise_unless
from treadle._library.primitives import bit_count, floor, tid, where
from treadle._library.volume_layout import (
    BACKGROUND,
    LOWER_SHIFT,
    TILE_VOXELS,
    TILE_WORDS,
    UPPER_SHIFT,
    Integers,
    Ranks,
    Regions,
    Triples,
    bucket_of,
    cell_in_box,
    place_in_tile,
    region_entry,
    share_node,
    tile_of,
)
from treadle._library.volumes import to_index_space
from treadle._types import ArrayType, float64, int32, uint32, uint64
from treadle._types.named import vec2i, vec3, vec3i, vec4i

LEAF_EXCEEDED, LOWER_EXCEEDED, UPPER_EXCEEDED, VOXEL_EXCEEDED, INVALID_INPUT = 1, 2, 4, 8, 16

# A thin shell a thousand voxels wide fills about a twentieth of its box.
_CELLS_FOR_TILE, _CELLS_FOR_REGION, _FEWEST_CELLS, _MOST_CELLS = 32, 4, 1 << 12, 1 << 28
_LOWEST, _HIGHEST = -(2**31), 2**31 - 1
_UNSOUND = "a point is not finite, or lies 2**31 voxels from the origin; leave it out by its mask"

Keys: Any = ArrayType(uint64, 1)
Flags: Any = ArrayType(uint32, 1)
Points: Any = ArrayType(vec3, 1)


@kernel
def _round_points(points: Points, mask: Integers, transform: Integers, voxels: Triples, bad: Flags):
    uvw, voxel, is_sound = to_index_space(transform, points[tid()]), vec3i(), True
    for axis in range(3):
        nearest = floor(float64(uvw[axis]) + 0.5)
        is_sound &= (nearest >= float64(_LOWEST)) & (nearest <= float64(_HIGHEST))
        voxel[axis] = int32(nearest)
    voxels[tid()] = voxel
    if not is_sound and _is_wanted(mask, tid()):
        atomic_or(bad, 0, uint32(INVALID_INPUT))


@kernel
def _insist(bad: Flags):
    raise_unless(bad[0] == 0, "ValueError", _UNSOUND)


@func
def _is_wanted(mask: Integers, point: int32):
    return mask[point] != 0 if mask else True


@kernel
def _find_box(voxels: Triples, mask: Integers, low: Integers, high: Integers):
    if _is_wanted(mask, tid()):
        for axis in range(3):
            atomic_min(low, axis, voxels[tid()][axis] >> 3)
            atomic_max(high, axis, voxels[tid()][axis] >> 3)


@func
def _place_in_upper_node(tile: vec3i):
    """Of 27 bits: by lower node, and then by tile, each with z the fastest axis."""
    lower = (tile[0] >> 4 & 31) << 10 | (tile[1] >> 4 & 31) << 5 | (tile[2] >> 4 & 31)
    return lower << 12 | (tile[0] & 15) << 8 | (tile[1] & 15) << 4 | (tile[2] & 15)


@kernel
def _inner_keys(voxels: Triples, keys: Keys, order: Integers):
    voxel = voxels[tid()]
    keys[tid()] = uint64(_place_in_upper_node(tile_of(voxel))) << 9 | uint64(place_in_tile(voxel))
    order[tid()] = tid()


@kernel
def _outer_keys(
    voxels: Triples, mask: Integers, low: Integers, high: Integers, order: Integers, keys: Keys
):
    """Counted within the box, so that the sort has few digits. Unwanted points come first."""
    tile, key = tile_of(voxels[order[tid()]]), uint64(0)
    for axis in range(3):
        first = low[axis] >> UPPER_SHIFT
        key *= uint64((high[axis] >> UPPER_SHIFT) - first + 1)
        key += uint64((tile[axis] >> UPPER_SHIFT) - first)
    keys[tid()] = where(_is_wanted(mask, order[tid()]), key + 1, 0)


@func
def _news(voxels: Triples, order: Integers, keys: Keys, position: int32):
    """Whether the point at a sorted position starts a voxel, a tile, a lower and an upper node."""
    voxel, before = voxels[order[position]], voxels[order[max(position - 1, 0)]]
    is_first = (position == 0) | (keys[max(position - 1, 0)] != keys[position])
    news = vec4i(
        int32(is_first | (not share_node(voxel, before, 0))),
        int32(is_first | (not share_node(voxel, before, 3))),
        int32(is_first | (not share_node(voxel, before, 3 + LOWER_SHIFT))),
        int32(is_first),
    )
    return where(keys[position] != 0, news, vec4i())


@kernel
def _count(voxels: Triples, order: Integers, keys: Keys, counts: Integers):
    news = _news(voxels, order, keys, tid())
    for level in range(4):
        atomic_add(counts, level, news[level])


@kernel
def _judge(found: Integers, most: vec4i, has_ranks: bool, status: Flags, counts: Integers):
    """A volume that does not fit is left empty."""
    flags = int32(status[0])
    flags |= where(found[0] > most[0] if has_ranks else found[1] > most[1], VOXEL_EXCEEDED, 0)
    flags |= where(found[1] > most[1], LEAF_EXCEEDED, 0)
    flags |= where(found[2] > most[2], LOWER_EXCEEDED, 0)
    flags |= where(found[3] > most[3], UPPER_EXCEEDED, 0)
    status[0] = uint32(flags)
    for level in range(4):
        count = found[level] if level or has_ranks else found[1] * TILE_VOXELS
        counts[level] = where(flags == 0, count, 0)


@kernel(deterministic=True)
def _number_tiles(voxels: Triples, order: Integers, keys: Keys, total: Integers, numbers: Integers):
    is_new = _news(voxels, order, keys, tid())[1]
    numbers[tid()] = atomic_add(total, 0, is_new) + is_new - 1


@kernel
def _list_tiles(
    voxels: Triples, order: Integers, numbers: Integers, counts: Integers, tiles: Triples
):
    number = numbers[tid()]
    if 0 <= number and number < counts[1] and (tid() == 0 or numbers[tid() - 1] != number):
        tiles[number] = tile_of(voxels[order[tid()]])


@kernel
def _mark_voxels(
    voxels: Triples, order: Integers, numbers: Integers, counts: Integers, masks: Integers
):
    number, place = numbers[tid()], place_in_tile(voxels[order[tid()]])
    if 0 <= number and number < counts[1]:
        atomic_or(masks, number * TILE_WORDS + (place >> 5), int32(1) << (place & 31))


@kernel(deterministic=True)
def _rank(masks: Integers, total: Integers, ranks: Ranks):
    ranks[tid()] = vec2i(masks[tid()], atomic_add(total, 0, bit_count(masks[tid()])))


@kernel
def _choose_table(low: Integers, high: Integers, cells: int32, extent: Integers):
    needed = float64(1.0)
    for axis in range(3):
        needed *= max(float64(high[axis]) - float64(low[axis]) + 1.0, 0.0)
    for axis in range(3):
        fits = (needed > 0.0) & (needed <= float64(cells))
        extent[axis] = where(fits, high[axis] - low[axis] + 1, 0)


@func
def _triple(numbers: Integers):
    return vec3i(numbers[0], numbers[1], numbers[2])


@kernel
def _enter_regions(regions: Regions, low: Integers, extent: Integers, table: Integers):
    cell, size = tid(), _triple(extent)
    if cell < size.x * size.y * size.z:
        step = vec3i(cell // (size.y * size.z), cell // size.z % size.y, cell % size.z)
        table[cell] = region_entry(regions, len(regions), _triple(low) + step)


@kernel
def _enter_tiles(
    tiles: Triples, counts: Integers, low: Integers, extent: Integers, shift: int32, table: Integers
):
    number = tid()
    if number < counts[1]:
        if extent[0] != 0:
            atomic_max(table, cell_in_box(tiles[number], _triple(low), _triple(extent))[0], number)
        else:
            bucket = bucket_of(tiles[number], shift)
            atomic_max(table, bucket, number)
            atomic_max(table, bucket + 1, counts[1] - 1 - number)


def table_length(tiles: int, regions: int = 0) -> int:
    wanted = _CELLS_FOR_TILE * tiles + _CELLS_FOR_REGION * regions
    return min(max(wanted, _FEWEST_CELLS), _MOST_CELLS)


def bucket_shift(cells: int) -> int:
    """Leaves the bits of a hash that number the buckets, each of which is two cells."""
    return 32 - ((cells // 2).bit_length() - 1)


def filled(beside: Memory, values: Any, dtype: Any = np.int32) -> Memory:
    made = moves.scratch(np.shape(values), dtype, device=device_of(beside))
    moves.fill(made, values)
    return made


class TileSummary(NamedTuple):
    """What a build learns for the record: int32 arrays, on the volume's device."""

    counts: Memory
    low: Memory
    high: Memory


class SortedPoints:
    """`found` counts the distinct voxels, tiles, lower nodes and upper nodes among the points."""

    def __init__(self, points: Memory, mask: Memory | None, transform: np.ndarray, by_voxels: bool):
        """`transform` is for points in world space, which are floats."""
        count, device = len(points), device_of(points)
        self._voxels, self._by_voxels = points, by_voxels
        self.status, self.found = filled(points, [0], np.uint32), filled(points, [0] * 4)
        if points.dtype.kind == "f":
            self._voxels = moves.scratch(points.shape, np.int32, device=device)
            arguments = points, mask, filled(points, transform), self._voxels, self.status
            launch_beside(_round_points, count, arguments)
        self._low, self._high = filled(points, [_HIGHEST] * 3), filled(points, [_LOWEST] * 3)
        launch_beside(_find_box, count, (self._voxels, mask, self._low, self._high))

        self._keys = keys = moves.scratch((2 * count,), np.uint64, device=device)
        self._order = order = moves.scratch((2 * count,), np.int32, device=device)
        pairs = array._over(keys, uint64), array._over(order, int32)
        launch_beside(_inner_keys, count, (self._voxels, keys, order))
        radix_sort_pairs(*pairs, count, begin_bit=0 if by_voxels else 9, end_bit=36)
        launch_beside(_outer_keys, count, (self._voxels, mask, self._low, self._high, order, keys))
        radix_sort_pairs(*pairs, count)
        launch_beside(_count, count, (self._voxels, order, keys, self.found))

    def insist_on_sound_points(self) -> None:
        launch_beside(_insist, 1, (self.status,))

    def write(self, parts: Mapping[str, Memory], most: Sequence[int]) -> TileSummary:
        """Fills the `tiles` and the `ranks`, and adds to `status`. `most` limits `found`."""
        voxels, order, count = self._voxels, self._order, len(self._voxels)
        counts = filled(voxels, [0] * 4)
        limits = vec4i(*[min(each, _HIGHEST) for each in most])
        launch_beside(_judge, 1, (self.found, limits, self._by_voxels, self.status, counts))
        numbers = moves.scratch((count,), np.int32, device=device_of(voxels))
        total = filled(voxels, [0])
        launch_beside(_number_tiles, count, (voxels, order, self._keys, total, numbers))
        launch_beside(_list_tiles, count, (voxels, order, numbers, counts, parts["tiles"]))
        if self._by_voxels:
            masks = moves.scratch((len(parts["ranks"]),), np.int32, True, device_of(voxels))
            launch_beside(_mark_voxels, count, (voxels, order, numbers, counts, masks))
            launch_beside(_rank, len(masks), (masks, filled(voxels, [0]), parts["ranks"]))
        return TileSummary(counts, self._low, self._high)


def fill_table(parts: Mapping[str, Memory], outline: TileSummary) -> Memory:
    """From the `tiles` and any `regions`. Gives the record's `extent`."""
    (counts, low, high), table, tiles = outline, parts["table"], parts["tiles"]
    extent = filled(table, [0] * 3)
    launch_beside(_choose_table, 1, (low, high, len(table), extent))
    moves.fill(table, BACKGROUND)
    if "regions" in parts:
        launch_beside(_enter_regions, len(table), (parts["regions"], low, extent, table))
    shift = bucket_shift(len(table))
    launch_beside(_enter_tiles, len(tiles), (tiles, counts, low, extent, shift, table))
    return extent
