"""Moves a texture's texels in and out of its storage, and makes its mip levels."""

# Kernels are checked by Treadle's own compiler.
# mypy: disable-error-code="valid-type, no-untyped-def, operator, index, attr-defined"

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from treadle._algorithms.conversion import array_cast
from treadle._arrays import array, copy, from_dlpack, zeros
from treadle._devices.devices import Device
from treadle._kernel import Kernel, kernel
from treadle._launch import launch_beside
from treadle._library.primitives import min, rint, tid
from treadle._library.textures import Texels
from treadle._types import (
    FLOAT_TYPES,
    ArrayType,
    Vector,
    float32,
    float64,
    leaves,
    scalar_from_numpy,
    type_name,
    vector,
)
from treadle._types.conversion import describe
from treadle._types.jax_values import is_jax_array, refuse_tracer

STORES: dict[str, Any] = {
    name[1:]: type for name, type in leaves(Texels, "") if isinstance(type, ArrayType)
}


class TexelLayout(NamedTuple):
    """The shape of a texture's first level, and the type of a channel."""

    depth: int
    height: int
    width: int
    channels: int
    dtype: Any

    @property
    def store(self) -> str:
        """The field that holds the texels."""
        if self.dtype not in FLOAT_TYPES:
            return "_words"
        return "_quads" if self.channels == 4 else "_floats"

    @property
    def stored_as(self) -> Any:
        return float32 if self.dtype in FLOAT_TYPES else self.dtype

    def shapes(self, levels: int) -> list[tuple[int, ...]]:
        return [(*[max(n >> k, 1) for n in self[:3]], self.channels) for k in range(levels)]

    def numbers(self, levels: int) -> int:
        return sum(map(math.prod, self.shapes(levels)))

    def described(self, ndim: int) -> str:
        channels = "1 channel" if self.channels == 1 else f"{self.channels} channels"
        return f"the shape {self[3 - ndim : 3]} and {channels} of {type_name(self.dtype)}"


def layout_of(name: str, data: Any, ndim: int) -> TexelLayout:
    """For an array of ours, NumPy's or JAX's, as the texels of a texture with `ndim` axes."""
    refuse_tracer(data)
    if isinstance(data, array):
        if data.dtype._shape_ and not issubclass(data.dtype, Vector):
            raise ValueError(f"`{name}` must hold scalars or vectors, not {type_name(data.dtype)}")
        shape, numbers = (*data.shape, *data.dtype._shape_), data.dtype._numpy_
        fits = data.ndim == ndim or (data.ndim == ndim + 1 and not data.dtype._shape_)
    elif isinstance(data, np.ndarray) or is_jax_array(data):
        shape, numbers, fits = data.shape, data.dtype, data.ndim in (ndim, ndim + 1)
    else:
        raise ValueError(f"`{name}` must be a Treadle, NumPy or JAX array, not {describe(data)}")
    if not fits:
        axes = ", ".join(["depth", "height", "width"][-ndim:])
        raise ValueError(
            f"the shape of `{name}` is {shape}, but that of a {ndim}D texture is ({axes}), and its "
            "channels are a last axis or the components of vectors"
        )
    is_number = numbers.kind in "biuf" and numbers.itemsize <= 8
    dtype = scalar_from_numpy(numbers.newbyteorder("=")) if is_number else numbers
    depth, height, width, channels = [*[1] * (3 - ndim), *shape, 1][:4]
    return TexelLayout(depth, height, width, channels, dtype)


def allocate(layout: TexelLayout, levels: int, device: Device) -> array:
    element = STORES[layout.store].dtype
    size = layout.numbers(levels) * layout.stored_as._size_
    return zeros(-(-size // element._size_), element, device)


def levels_in(storage: array, layout: TexelLayout, levels: int) -> list[array]:
    """Views of numbers, with the axes of `TexelLayout`."""
    number = layout.stored_as
    element = vector(storage.dtype._size_ // number._size_, number)
    storage = storage if storage.dtype is number else storage.view(element).view(number).flatten()
    views, start = [], 0
    for shape in layout.shapes(levels):
        views.append(storage[start : start + math.prod(shape)].reshape(shape))
        start += math.prod(shape)
    return views


def _shaped_like(level: array, data: array) -> array:
    scalars = data.view(data.dtype._wp_scalar_type_) if data.dtype._shape_ else data
    return scalars.reshape(level.shape)


def write(level: array, data: Any) -> None:
    """`data` is contiguous if it is ours."""
    if not isinstance(data, array):
        level.assign(np.asarray(data).astype(level.dtype._numpy_, copy=False).reshape(level.shape))
    elif (source := _shaped_like(level, data)).dtype is level.dtype:
        copy(level, source)
    else:
        array_cast(source.to(level.device), level)


def read(level: array, data: Any) -> None:
    """`data` is contiguous."""
    if not isinstance(data, array):
        if not data.flags.writeable:
            raise ValueError("`dst` is read-only; pass an array that can be written")
        data = from_dlpack(data)
    if (target := _shaped_like(level, data)).dtype is level.dtype:
        copy(target, level)
    else:
        array_cast(level.to(target.device), target)


@functools.cache
def _halving(Stored: Any, Rounded: Any) -> Kernel:
    Level, is_whole = ArrayType(Stored, 4), Stored not in FLOAT_TYPES

    @kernel
    def halve_texture(fine: Level, coarse: Level):
        z, y, i = tid()
        x, channel = i // fine.shape[3], i % fine.shape[3]
        total = float64(0.0)
        # An axis that is down to one texel gives that texel twice.
        for plane in 2 * z, min(2 * z + 1, fine.shape[0] - 1):
            for row in 2 * y, min(2 * y + 1, fine.shape[1] - 1):
                for column in 2 * x, min(2 * x + 1, fine.shape[2] - 1):
                    total += float64(fine[plane, row, column, channel])
        mean = total * 0.125
        coarse[z, y, x, channel] = Stored(Rounded(rint(mean) if is_whole else mean))

    return halve_texture


def halve(fine: array, coarse: array, dtype: Any) -> None:
    """Each texel is the mean of two along each axis, rounded to `dtype`."""
    depth, height, width, channels = coarse.shape
    launch_beside(_halving(fine.dtype, dtype), (depth, height, width * channels), [fine, coarse])
