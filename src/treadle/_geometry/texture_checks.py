"""Checks the arguments that make a texture, and fills in their defaults."""

import enum
import operator
from typing import Any

import numpy as np

from treadle._algorithms.operands import integer
from treadle._arrays import array
from treadle._geometry.texels import TexelLayout, layout_of
from treadle._library.textures import TextureAddressMode, TextureFilterMode
from treadle._types import (
    canonical_type,
    float16,
    float32,
    int8,
    int16,
    int32,
    type_name,
    uint8,
    uint16,
    uint32,
)

DTYPES = uint8, uint16, uint32, int8, int16, int32, float16, float32

# The sampler counts in int32, and a mirrored axis has twice the texels.
_LONGEST_AXIS, _MOST_NUMBERS = 2**29, 2**31 - 1
_NAMES = "depth", "height", "width", "num_channels", "dtype"


def layout(ndim: int, data: Any, stated: TexelLayout) -> TexelLayout:
    """`stated` has 0 or None for what was not given."""
    counts = [integer(name, value) for name, value in zip(_NAMES, stated[:4], strict=False)]
    values = [*[1] * (3 - ndim), *counts[3 - ndim :], canonical_type(stated.dtype) or stated.dtype]
    found = TexelLayout(*values) if data is None else layout_of("data", data, ndim)
    for name, value, actual in zip(_NAMES, values, found, strict=True):
        if value not in (0, None) and value != actual:
            spelt = type_name if name == "dtype" else str
            raise ValueError(
                f"`{name}` is {spelt(value)}, which does not match the {spelt(actual)} of `data`; "
                "leave it out"
            )
    for name in "width", "height", "depth":
        if not 1 <= (extent := getattr(found, name)) <= _LONGEST_AXIS:
            raise ValueError(
                f"a texture's {name} must be a positive integer up to {_LONGEST_AXIS:,}, not "
                f"{extent}"
            )
    if found.channels not in (1, 2, 4):
        raise ValueError(f"a texture's num_channels must be 1, 2, or 4, not {found.channels}")
    if not any(found.dtype is each for each in DTYPES):
        raise ValueError(
            f"unsupported texture dtype {type_name(found.dtype)}; use one of Treadle's "
            f"{', '.join(map(type_name, DTYPES))}"
        )
    if isinstance(data, array):
        require_contiguous("data", data)
    return found


def levels(wanted: Any, layout: TexelLayout) -> int:
    most = max(layout[:3]).bit_length()
    if not 0 <= (count := integer("num_mip_levels", wanted)) <= most:
        raise ValueError(
            f"`num_mip_levels` must be from 1 to this texture's maximum of {most}, or 0 for all "
            f"of them, not {count}"
        )
    if (numbers := layout.numbers(count or most)) > _MOST_NUMBERS:
        raise ValueError(
            f"a texture can hold {_MOST_NUMBERS:,} numbers, not {numbers:,}; use several textures"
        )
    return count or most


def _mode(what: str, modes: type[enum.IntEnum], value: Any) -> enum.IntEnum:
    if not hasattr(value, "__index__") or operator.index(value) not in list(modes):
        names = ", ".join(f"{modes.__name__}.{each.name}" for each in modes)
        raise ValueError(f"invalid texture {what} {value!r}; use one of {names}")
    return modes(operator.index(value))


def filter_mode(name: str, value: Any, dtype: Any, is_used: bool) -> enum.IntEnum:
    can_blend = dtype not in (int32, uint32)
    mode = _mode("filter mode", TextureFilterMode, int(can_blend) if value is None else value)
    if mode is TextureFilterMode.LINEAR and is_used and not can_blend:
        raise ValueError(
            f"a 32-bit integer texture cannot be blended; pass {name}=TextureFilterMode.CLOSEST"
        )
    return mode


def address_modes(ndim: int, shared: Any, own: tuple[Any, ...]) -> dict[str, enum.IntEnum]:
    """An axis that has no mode, or that the texture lacks, is clamped."""
    by_axis = dict(enumerate(shared if isinstance(shared, tuple) else (shared,) * 3))
    modes = {}
    for axis, letter in enumerate("uvw"):
        choices = (own[axis], by_axis.get(axis)) if axis < ndim else ()
        chosen = next((each for each in choices if each is not None), TextureAddressMode.CLAMP)
        modes[f"address_mode_{letter}"] = _mode("address mode", TextureAddressMode, chosen)
    return modes


def require_contiguous(name: str, data: Any) -> None:
    has_gaps = isinstance(data, np.ndarray) and not data.flags.c_contiguous
    if has_gaps or (isinstance(data, array) and not data.is_contiguous):
        raise ValueError(f"`{name}` must be contiguous; use a contiguous copy of it")
