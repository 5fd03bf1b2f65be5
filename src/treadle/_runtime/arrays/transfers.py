"""Moves cotangents between arrays, for the operations that are not kernels."""

from collections.abc import Iterator

import numpy as np

from treadle._runtime import recording
from treadle._runtime.arrays import layout, moves
from treadle._runtime.arrays.memory import Memory


def float_fields(memory: Memory) -> Iterator[Memory]:
    """Views of all the floats, which for an array of structs are several."""
    if memory.dtype.names is not None:
        for name in memory.dtype.names:
            yield from float_fields(memory[name])
    elif memory.dtype.kind == "f":
        yield memory


def _captured_run(memory: Memory, start: int, count: int) -> Memory:
    flat = layout.reshaped(memory, (memory.size,))
    if flat is None:
        recording.needs_host("the backward pass of a copy or sum of unevenly spaced numbers")
    assert flat is not None
    return flat[start : start + count]


def take_run(memory: Memory, start: int, count: int) -> Memory:
    """Some consecutive numbers in row-major order, which are left as zeros."""
    if recording.capture():
        run = _captured_run(memory, start, count)
        copied = moves.copied(run)
        moves.fill(run, 0)
        return copied
    flat = memory.reshape(-1) if memory.flags.c_contiguous else memory.flat
    taken: Memory = flat[start : start + count].copy()
    flat[start : start + count] = 0
    return taken


def add_run(memory: Memory, start: int, terms: Memory) -> None:
    """Adds to consecutive numbers in row-major order, of which several may be in one place."""
    terms = terms.reshape(-1)
    if capture := recording.capture():
        return capture.add(_captured_run(memory, start, terms.size), terms)
    with np.errstate(all="ignore"):
        if memory.flags.c_contiguous:
            memory.reshape(-1)[start : start + terms.size] += terms
        else:
            place = np.unravel_index(np.arange(start, start + terms.size), memory.shape)
            np.add.at(memory, place, terms)
