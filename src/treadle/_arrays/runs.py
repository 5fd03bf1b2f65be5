"""Consecutive elements in row-major order, at a cost that follows their count and not the array's.

The first `ndim` axes of the memory count as the array's, and any others as an element's.
"""

import math
from collections.abc import Iterator

import numpy as np

from treadle._arrays import layout, moves
from treadle._arrays.memory import Memory, device_of


def boxes(memory: Memory, ndim: int, start: int, count: int) -> Iterator[Memory]:
    """A few views that cover the elements, in order."""
    row = math.prod(memory.shape[1:ndim])
    while count:
        index, within = divmod(start, row)
        if within == 0 and count >= row:
            taken = count - count % row
            yield memory[index : index + count // row]
        else:
            taken = min(count, row - within)
            yield from boxes(memory[index], ndim - 1, within, taken)
        start, count = start + taken, count - taken


def _view(memory: Memory, ndim: int, start: int, count: int) -> Memory | None:
    flat = layout.reshaped(memory, (math.prod(memory.shape[:ndim]), *memory.shape[ndim:]))
    return None if flat is None else flat[start : start + count]


def pieces(run: Memory, memory: Memory, ndim: int, start: int) -> Iterator[tuple[Memory, Memory]]:
    """Each box of `memory`, and the part of `run` that goes with it."""
    for box in boxes(memory, ndim, start, len(run)):
        length = box.size // math.prod(memory.shape[ndim:])
        yield box, run[:length].reshape(box.shape)
        run = run[length:]


def read(memory: Memory, ndim: int, start: int, count: int) -> Memory:
    """The elements along one axis: a view if there is one, and otherwise a copy."""
    if (view := _view(memory, ndim, start, count)) is not None:
        return view
    run = moves.scratch((count, *memory.shape[ndim:]), memory.dtype, device=device_of(memory))
    for box, part in pieces(run, memory, ndim, start):
        moves.copy(part, box)
    return run


def write(memory: Memory, ndim: int, start: int, run: Memory) -> None:
    if (view := _view(memory, ndim, start, len(run))) is not None:
        return moves.copy(view, run)
    if np.may_share_memory(memory, run) or not run.flags.c_contiguous:
        run = moves.copied(run)
    for box, part in pieces(run, memory, ndim, start):
        moves.copy(box, part)
