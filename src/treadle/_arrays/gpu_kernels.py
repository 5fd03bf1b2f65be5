"""The kernels that copy, fill and add memory with any strides on a GPU."""

# Kernels are checked by Treadle's own compiler.
# mypy: disable-error-code="valid-type, no-untyped-def, index, misc"

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from treadle._arrays import gpu_moves
from treadle._arrays.gpu_memory import GpuMemory, merged_axes
from treadle._arrays.layout import MAX_AXES, MAX_EXTENT
from treadle._arrays.memory import Memory
from treadle._devices import recording
from treadle._kernel import kernel
from treadle._launch import launch_beside
from treadle._library.primitives import tid
from treadle._types import ArrayType


@kernel
def _copy(target: ArrayType(Any, 4), source: ArrayType(Any, 4)):
    i, j, k, m = tid()
    target[i, j, k, m] = source[i, j, k, m]


@kernel
def _fill(target: ArrayType(Any, 4), value: Any):
    i, j, k, m = tid()
    target[i, j, k, m] = value


@kernel(deterministic=True)
def add_terms(target: ArrayType(Any, 1), terms: ArrayType(Any, 1)):
    target[tid()] += terms[tid()]


def _pieces(word: int, *memories: GpuMemory) -> Iterator[list[Any]]:
    """Matching views with four axes, of unsigned words, that cover memories of one shape."""
    first = memories[0]
    axes = [*zip(first.shape, *[each.strides for each in memories], strict=True)]
    axes.append((first.itemsize // word, *[word] * len(memories)))
    axes = merged_axes(axes, MAX_EXTENT)
    axes = [(1, *[word] * len(memories))] * (MAX_AXES - len(axes)) + axes
    outer, inner = axes[:-MAX_AXES], axes[-MAX_AXES:]
    shape, dtype = [axis[0] for axis in inner], np.dtype(f"u{word}")
    for index in itertools.product(*[range(axis[0]) for axis in outer]):
        yield [
            memory.strided(
                sum(i * axis[k] for i, axis in zip(index, outer, strict=True)),
                shape,
                dtype,
                [axis[k] for axis in inner],
            )
            for k, memory in enumerate(memories, start=1)
        ]


def _copy_strided(target: GpuMemory, source: GpuMemory) -> None:
    offsets = target.address, source.address, *target.strides, *source.strides
    with recording.paused():
        for pair in _pieces(math.gcd(8, target.itemsize, *offsets), target, source):
            launch_beside(_copy, pair[0].shape, pair)


def _fill_strided(target: GpuMemory, value: Memory) -> None:
    bits = value.reshape(1).view(f"u{target.itemsize}")[0]
    with recording.paused():
        for (piece,) in _pieces(target.itemsize, target):
            launch_beside(_fill, piece.shape, (piece, bits))


def _add_strided(target: GpuMemory, terms: GpuMemory) -> None:
    with recording.paused():
        launch_beside(add_terms, len(terms), (target, terms))


gpu_moves.kernels = gpu_moves.Kernels(_copy_strided, _fill_strided, _add_strided)
