"""The kernels that copy and add memory with any shape and strides."""

# Kernels are checked by Treadle's own compiler.
# mypy: disable-error-code="valid-type, no-untyped-def, index, misc"

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from treadle._arrays.gpu_memory import merged_axes
from treadle._arrays.layout import MAX_AXES, MAX_EXTENT
from treadle._arrays.memory import Shape
from treadle._kernel import Kernel, kernel
from treadle._library.primitives import tid, where
from treadle._types import ArrayType, scalar_from_numpy

Numbers = ArrayType(Any, MAX_AXES)


@kernel
def copy_words(target: Numbers, source: Numbers):
    i, j, k, m = tid()
    target[i, j, k, m] = source[i, j, k, m]


@kernel
def fill_words(target: Numbers, value: Any):
    i, j, k, m = tid()
    target[i, j, k, m] = value


@kernel(deterministic=True)
def add_terms(target: Numbers, terms: Numbers):
    i, j, k, m = tid()
    target[i, j, k, m] += terms[i, j, k, m]


@kernel
def clear_unless_zero(target: Numbers, test: Numbers):
    i, j, k, m = tid()
    target[i, j, k, m] = where(test[i, j, k, m] == 0, target[i, j, k, m], 0)


@kernel
def copy_where_zero(target: Numbers, source: Numbers):
    i, j, k, m = tid()
    target[i, j, k, m] = where(target[i, j, k, m] == 0, source[i, j, k, m], target[i, j, k, m])


def typed(generic: Kernel, dtype: np.dtype[Any]) -> Kernel:
    scalar = scalar_from_numpy(dtype)
    arrays = [isinstance(type, ArrayType) for _, type in generic._parameters]
    return generic._specialised(tuple(ArrayType(scalar, MAX_AXES) if x else scalar for x in arrays))


class Piece(NamedTuple):
    """One launch's share: for each array, the offset of its first number and its strides."""

    shape: Shape
    offsets: list[int]
    strides: list[Shape]


def pieces(shape: Shape, strides: Sequence[Shape], item_size: int, word: int) -> Iterator[Piece]:
    """Covers arrays of one shape, whose items are taken apart into words."""
    steps = [word] * len(strides)
    axes = merged_axes(
        [*zip(shape, *strides, strict=True), (item_size // word, *steps)], MAX_EXTENT
    )
    axes = [(1, *steps)] * (MAX_AXES - len(axes)) + axes
    outer, (extents, *inner) = axes[:-MAX_AXES], zip(*axes[-MAX_AXES:], strict=True)
    for index in itertools.product(*[range(axis[0]) for axis in outer]):
        pairs = list(zip(index, outer, strict=True))
        offsets = [sum(i * axis[k + 1] for i, axis in pairs) for k in range(len(strides))]
        yield Piece(extents, offsets, inner)
