"""Moves cotangents between arrays, for the operations that are not kernels."""

from collections.abc import Iterator

import numpy as np

from treadle._arrays import gpu_moves, layout, moves
from treadle._arrays.memory import Memory, device_of, on_gpu
from treadle._devices import recording

_UNEVEN = "the backward pass of a copy or sum of unevenly spaced numbers"


def float_fields(memory: Memory) -> Iterator[Memory]:
    """Views of all the floats, which for an array of structs are several."""
    if memory.dtype.names is not None:
        for name in memory.dtype.names:
            yield from float_fields(memory[name])
    elif memory.dtype.kind == "f":
        yield memory


def _remote_run(memory: Memory, start: int, count: int) -> Memory | None:
    """A view for a GPU or a capture to work on, or None if this is a job for NumPy."""
    flat = None if moves.is_at_hand(memory) else layout.reshaped(memory, (memory.size,))
    return None if flat is None else flat[start : start + count]


def take_run(memory: Memory, start: int, count: int) -> Memory:
    """Some consecutive numbers in row-major order, which are left as zeros."""
    if (run := _remote_run(memory, start, count)) is not None:
        copied = moves.copied(run)
        moves.fill(run, 0)
        return copied
    with moves.changing_on_host(memory, _UNEVEN) as host:
        flat = host.reshape(-1) if host.flags.c_contiguous else host.flat
        taken: Memory = flat[start : start + count].copy()
        flat[start : start + count] = 0
    return taken


def add_run(memory: Memory, start: int, terms: Memory) -> None:
    """Adds to consecutive numbers in row-major order, of which several may be in one place."""
    terms = moves.reshaped(terms, (-1,)) if on_gpu(terms) else terms.reshape(-1)
    run = _remote_run(memory, start, terms.size)
    if run is not None and (capture := recording.capture()):
        return capture.add(run, terms)
    if run is not None and run.dtype == terms.dtype:
        is_there = device_of(terms) is device_of(run)
        return gpu_moves.kernels.add(
            run, terms if is_there else moves.copied(terms, device_of(run))
        )
    terms = moves.on_host(terms, _UNEVEN)
    with moves.changing_on_host(memory, _UNEVEN) as memory, np.errstate(all="ignore"):
        if memory.flags.c_contiguous:
            memory.reshape(-1)[start : start + terms.size] += terms
        else:
            place = np.unravel_index(np.arange(start, start + terms.size), memory.shape)
            np.add.at(memory, place, terms)
