"""A view of a buffer, as a choice among the numbers of the value that carries that buffer."""

import math
from typing import Any, NamedTuple

import numpy as np

from treadle._arrays.layout import MAX_EXTENT, is_packed
from treadle._functional.carriers import BYTE, CarrierOf
from treadle._trace.nodes import Buffer, View


class Cells(NamedTuple):
    """A view of a value whose shape is `whole`. Distances count the value's numbers."""

    whole: tuple[int, ...]
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def is_packed(self) -> bool:
        return is_packed(self.shape, self.strides, 1)


def unit_for(carrier_of: CarrierOf, buffer: Buffer, *parts: View) -> np.dtype[Any]:
    """The numbers in which the parts can be cut from the buffer: its carrier's, or else bytes."""
    _, unit = carrier_of(buffer.dtype)
    distances = [number for x in parts for number in (x.offset, x.dtype.itemsize, *x.strides)]
    return BYTE if any(distance % unit.itemsize for distance in distances) else unit


def cells_of(view: View, value: Any) -> Cells:
    if math.prod(value.shape) > MAX_EXTENT and not view.is_whole:
        raise NotImplementedError(
            "`vmap` and derivatives cannot take part of 2**31 numbers or more"
        )
    size = value.dtype.itemsize
    shape, strides = (*view.shape, view.dtype.itemsize // size), (*view.strides, size)
    return Cells(tuple(value.shape), view.offset // size, shape, tuple(x // size for x in strides))
