"""Turns a device's tile of an array into its window, and back."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from treadle._analysis.access.division import Window
from treadle._jax.partition import collectives
from treadle._jax.partition.grid import DeviceGrid


class _Move(NamedTuple):
    """Of a run of cells, between the windows of two blocks."""

    source: int
    target: int
    source_place: int
    target_place: int
    length: int


def padded(tile: Any, windows: Mapping[int, Window], filler: Any = 0) -> Any:
    margins = [(0, 0, 0)] * tile.ndim
    for k, window in windows.items():
        margins[k] = window.before, window.after, 0
    return lax.pad(tile, np.array(filler, tile.dtype), margins) if np.any(margins) else tile


def cropped(array: Any, windows: Mapping[int, Window]) -> Any:
    for k, window in windows.items():
        array = lax.slice_in_dim(array, window.before, window.before + window.tile, axis=k)
    return array


def with_halo(array: Any, k: int, window: Window, grid: DeviceGrid, axis: int) -> Any:
    """Fills the margins along its axis `k`, which goes with the launch's `axis`.

    What it sends includes the margins along other axes, so that doing each in turn fills corners.
    """
    rounds = [(moves, _is_regular(moves, window)) for moves in _rounds(window)]
    received = []
    for moves, is_regular in rounds:
        first, length = moves[0].source_place, moves[0].length
        if is_regular:
            slab = lax.slice_in_dim(array, first, first + length, axis=k)
        else:
            places = _places(
                grid, axis, window, [(x.source, x.source_place, x.length) for x in moves]
            )
            slab = jnp.take(array, places, axis=k, mode="clip")
        received.append(collectives.permuted(slab, grid.pairs(axis, [x[:2] for x in moves])))
    for (moves, is_regular), slab in zip(rounds, received, strict=True):
        if is_regular:
            array = lax.dynamic_update_slice_in_dim(array, slab, moves[0].target_place, k)
        else:
            places = _places(
                grid, axis, window, [(x.target, x.target_place, x.length) for x in moves]
            )
            array = array.at[(*[slice(None)] * k, places)].set(slab, mode="drop")
    return array


def _rounds(window: Window) -> list[list[_Move]]:
    """In each, a block sends at most once and receives at most once."""
    rounds, count = defaultdict(list), len(window.needed)
    for target, (coordinate, stop) in enumerate(window.needed):
        seen = Counter[tuple[bool, int]]()
        while coordinate < stop:
            cell = coordinate % window.extent
            source = cell // window.tile
            length = min(stop - coordinate, window.own(source)[1] - cell)
            if (source, cell) != (target, coordinate):
                way = coordinate < target * window.tile, (source - target) % count
                places = cell - window.start(source), coordinate - window.start(target)
                rounds[way, seen[way]].append(_Move(source, target, *places, length))
                seen[way] += 1
            coordinate += length
    return list(rounds.values())


def _is_regular(moves: list[_Move], window: Window) -> bool:
    """Whether all blocks can do the same: those that are sent nothing then write zeros."""
    *_, place, length = moves[0]
    for block in set(window.blocks) - {move.target for move in moves}:
        first, stop = (coordinate - window.start(block) for coordinate in window.needed[block])
        if max(first, place) < min(stop, place + length):
            return False
    return len({move[2:] for move in moves}) == 1


def _places(grid: DeviceGrid, axis: int, window: Window, runs: list[tuple[int, int, int]]) -> Any:
    """Those of this device's run, if it has one, and then places past the window's end."""
    table = np.zeros((len(window.needed), 2), np.int32)
    for block, place, length in runs:
        table[block] = place, length
    place, length = grid.own(axis, table)
    steps = jnp.arange(table[:, 1].max(), dtype=np.int32)
    return jnp.where(steps < length, place + steps, window.size)
