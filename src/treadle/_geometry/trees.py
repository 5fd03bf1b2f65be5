"""Gives the tree of `_library/meshes/layout.py` its shape, with a thread for each split.

No thread waits for another, since the shape follows from the sorted keys alone (Karras, 2012).
"""

# Kernels are checked by Treadle's own compiler.
# mypy: disable-error-code="valid-type, no-untyped-def, operator, index, arg-type"

from collections.abc import Mapping
from typing import Any

import numpy as np

from treadle._algorithms.sort import radix_sort_pairs
from treadle._arrays import array, moves
from treadle._frontend import builtin
from treadle._geometry import fitting
from treadle._kernel import kernel
from treadle._launch import launch_beside
from treadle._library.atomics import atomic_max, atomic_min
from treadle._library.meshes.layout import END, LINK, ROOT, Integers, Points, Slots
from treadle._library.primitives import bit_count, cast, isfinite, max, min, tid, where
from treadle._library.searching import end_of_lower
from treadle._types import ArrayType, float32, int32, uint32, uint64
from treadle._types.named import vec3

_Keys: Any = ArrayType(uint64, 1)
# Of a cell's number along each axis. A group takes the upper half of a key.
_BITS_ALONE, _BITS_IN_GROUPS = 21, 10
_HEIGHT_BITS = 7
# Most runs end within this many splits, which lanes load side by side. The others search the keys.
_NEAR = 32


@builtin
def centre_of(low: Any, high: Any) -> Any:
    """Halved, so that the distance between two centres cannot overflow."""
    return low * 0.25 + high * 0.25


@builtin
def _ordered(bits: Any) -> Any:
    """Turns a float's bits into an integer with the same order, and back."""
    return bits ^ ((bits >> 31) & 0x7FFFFFFF)


@kernel
def _find_extent(centres: Points, lows: Integers, highs: Integers):
    centre = centres[tid()]
    if isfinite(centre):
        for k in range(3):
            atomic_min(lows, k, _ordered(cast(centre[k], int32)))
            atomic_max(highs, k, _ordered(cast(centre[k], int32)))


@builtin
def _spread(cell: Any) -> Any:
    """Puts two zeros before each of 21 bits."""
    bits = uint64(cell)
    bits = (bits | (bits << 32)) & 0x001F00000000FFFF
    bits = (bits | (bits << 16)) & 0x001F0000FF0000FF
    bits = (bits | (bits << 8)) & 0x100F00F00F00F00F
    bits = (bits | (bits << 4)) & 0x10C30C30C30C30C3
    return (bits | (bits << 2)) & 0x1249249249249249


@kernel
def _find_keys(
    centres: Points, lows: Integers, highs: Integers, groups: Integers, keys: _Keys, order: Integers
):
    low, high = vec3(), vec3()
    for k in range(3):
        low[k], high[k] = cast(_ordered(lows[k]), float32), cast(_ordered(highs[k]), float32)
    cells, key = int32(1 << _BITS_ALONE), uint64(0)
    if groups:
        cells = int32(1 << _BITS_IN_GROUPS)
        key = uint64(uint32(groups[tid()]) ^ 0x80000000) << 32
    # One scale for all axes keeps the cells cubes. A conversion saturates, and makes NaN zero.
    place = (centres[tid()] - low) / max(high - low) * float32(cells)
    for k in range(3):
        key |= _spread(min(max(int32(place[k]), 0), cells - 1)) << uint64(k)
    keys[tid()], order[tid()] = key, tid()


@builtin
def _difference(keys: Any, i: Any, j: Any) -> Any:
    """Positions stand in for the bits that equal keys lack."""
    bits = keys[uint32(i)] ^ keys[uint32(j)]
    return bits, where(bits == 0, i ^ j, 0)


@kernel
def _find_heights(keys: _Keys, count: int32, heights: Integers):
    """For each split, the highest bit in which its two sides differ. A parent's is higher, and so
    is the padding at each end."""
    split = tid() - _NEAR
    heights[tid()] = 1 << _HEIGHT_BITS
    if (split >= 0) & (split < count - 1):
        bits, places = _difference(keys, split, split + 1)
        below = bits | uint64(places)
        for shift in (1, 2, 4, 8, 16, 32):
            below |= below >> shift
        heights[tid()] = int32(bit_count(below)) + where(bits == 0, 0, 32)


@kernel
def _find_near_reaches(heights: Integers, before: Integers, after: Integers):
    """How many splits in a row, on each side of one, are lower than it, up to `_NEAR`."""
    at, left, right, is_left_lower, is_right_lower = tid() + _NEAR, 0, 0, True, True
    # A builtin would unroll this loop, which takes far longer to compile and runs no faster.
    for distance in range(1, _NEAR + 1):
        is_left_lower &= heights[at - distance] < heights[at]
        is_right_lower &= heights[at + distance] < heights[at]
        left, right = left + int32(is_left_lower), right + int32(is_right_lower)
    before[tid()], after[tid()] = left, right


@builtin
def _whole_reach(keys: Any, count: Any, split: Any, step: Any, reach: Any) -> Any:
    if reach < _NEAR:
        return reach
    near = split + int32(step > 0)
    room, stride, is_growing = where(step > 0, count - 1 - near, near), int32(_NEAR), True
    own_bits, own_places = _difference(keys, split, split + 1)
    while stride > 0:
        bits, places = _difference(keys, near, near + step * min(reach + stride, room))
        is_within = (bits < own_bits) | ((bits == own_bits) & (places < own_places))
        is_within &= reach + stride <= room
        reach += where(is_within, stride, 0)
        is_growing &= is_within
        stride = where(is_growing, stride << 1, stride >> 1)
    return reach


@kernel
def _link_nodes(
    heights: Integers,
    keys: _Keys,
    order: Integers,
    count: int32,
    slots: Slots,
    turns: Integers,
    nodes: Integers,
):
    """`turns` and `nodes` come holding the near reaches."""
    split = tid()
    first = split - _whole_reach(keys, count, split, -1, turns[split])
    last = split + 1 + _whole_reach(keys, count, split, 1, nodes[split])
    left = 2 * split + 2
    slots[left][END], slots[left + 1][END] = first, last
    if first == split:
        slots[left][LINK] = ~order[split]
    if last == split + 1:
        slots[left + 1][LINK] = ~order[split + 1]
    # Its parent is the lower of the two splits that bound its run.
    is_left_child = heights[last + _NEAR] < heights[first - 1 + _NEAR]
    number = where(is_left_child, 2 * last + 2, 2 * first + 1)
    slots[number][LINK], nodes[split] = left, number
    turns[split] = fitting.task_of(first, last, count) << _HEIGHT_BITS | heights[split + _NEAR]


@kernel
def _find_starts(turns: Integers, count: int32, starts: Integers):
    starts[tid()] = end_of_lower(turns, int32(0), count, tid() << _HEIGHT_BITS, False)


@kernel
def _find_groups(keys: _Keys, groups: Integers):
    groups[tid()] = int32(uint32(keys[tid()] >> 32) ^ 0x80000000)


def link(centres: array, groups: array | None, tree: Mapping[str, Any]) -> None:
    """Fills all the arrays of a tree with at least one item, but leaves out the boxes."""
    count, device = len(centres), centres.device
    extent = moves.scratch((2, 3), np.int32, device=device)
    moves.fill(extent, np.array([[2**31 - 1], [-(2**31)]], np.int32))
    keys, order, turns, nodes = [
        array._over(moves.scratch((2 * count,), each._numpy_, device=device), each)
        for each in (uint64, int32, int32, int32)
    ]
    launch_beside(_find_extent, count, [centres, extent[0], extent[1]])
    launch_beside(_find_keys, count, [centres, extent[0], extent[1], groups, keys, order])
    radix_sort_pairs(keys, order, count, end_bit=3 * _BITS_ALONE if groups is None else None)
    if groups is not None:
        launch_beside(_find_groups, count, [keys, tree["groups"]])
    heights = moves.scratch((count + 2 * _NEAR,), np.int32, device=device)
    launch_beside(_find_heights, len(heights), [keys, count, heights])
    launch_beside(_find_near_reaches, count - 1, [heights, turns, nodes])
    # A lone item is the root. Otherwise some node sets the link again.
    moves.fill(tree["slots"]._memory[ROOT, LINK :: END - LINK], [~0, count - 1])
    launch_beside(
        _link_nodes, count - 1, [heights, keys, order, count, tree["slots"], turns, nodes]
    )

    tasks = sum(fitting.tiers(count))
    radix_sort_pairs(turns, nodes, count - 1, end_bit=tasks.bit_length() + _HEIGHT_BITS)
    launch_beside(_find_starts, tasks + 1, [turns, count - 1, tree["starts"]])
    moves.copy(tree["nodes"]._memory[: count - 1], nodes._memory[: count - 1])
