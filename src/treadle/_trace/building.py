"""Steps that work on each number of some views, whatever their shape and strides."""

from collections.abc import Iterator

import numpy as np

from treadle._arrays import elementwise
from treadle._kernel import Kernel
from treadle._settings import Settings
from treadle._trace.nodes import Launch, View
from treadle._types.brain_float import kind_of


def for_each_number(
    kernel: Kernel, settings: Settings, *views: View, dtype: np.dtype | None = None
) -> Iterator[Launch]:
    """Launches one of `elementwise`'s kernels. A `dtype` takes the items apart into its numbers."""
    first = views[0]
    dtype, device = dtype or first.dtype, first.buffer.device
    program = elementwise.typed(kernel, dtype)._program(settings)
    strides = [view.strides for view in views]
    for piece in elementwise.pieces(first.shape, strides, first.dtype.itemsize, dtype.itemsize):
        arguments = [
            View(view.buffer, view.offset + offset, piece.shape, strides, dtype)
            for view, offset, strides in zip(views, piece.offsets, piece.strides, strict=True)
        ]
        yield Launch(program, piece.shape, arguments, device, settings)


def float_fields(view: View) -> Iterator[View]:
    """Views of all the floats, which for an array of structs are several."""
    if kind_of(view.dtype) == "f":
        yield view
    for name in view.dtype.names or ():
        dtype, offset = view.dtype.fields[name][:2]  # type: ignore[index]
        inner = np.empty(dtype.shape, dtype.base)
        shape, strides = view.shape + inner.shape, view.strides + inner.strides
        yield from float_fields(View(view.buffer, view.offset + offset, shape, strides, dtype.base))
