"""Sampling of textures, in plain arithmetic, so that it has the same bits on every device.

A texture's mip levels lie end to end, each in row-major order with a texel's channels together.
They are in one of three arrays, chosen so that one load gets a whole texel where it can:

    _floats    one or two channels of floats, as float32
    _quads     four channels of floats
    _words     integers, which keep their size and are packed into 32 bits
"""

import enum
from typing import Any

from treadle._diagnostics import CompileError
from treadle._frontend import builtin, intrinsic
from treadle._frontend.calls import Caller
from treadle._frontend.values import coerce, default_type, describe, is_kind
from treadle._ir.nodes import Const
from treadle._library.custom_gradients import stop_gradient
from treadle._library.elementary import float_remainder
from treadle._library.primitives import floor, fma, max, min, where
from treadle._library.signatures import overload
from treadle._types import ArrayType, canonical_type, float32, int32, struct, type_name, uint32
from treadle._types.named import vec2, vec3, vec3i, vec4

__all__ = ["texture_sample"]


class TextureFilterMode(enum.IntEnum):
    """How a sample is made from the texels, or the mip levels, around it."""

    CLOSEST = 0
    LINEAR = 1


class TextureAddressMode(enum.IntEnum):
    """What lies beyond a texture's edge: copies of it, its edge, its mirror image, or zeros."""

    WRAP = 0
    CLAMP = 1
    MIRROR = 2
    BORDER = 3


_LINEAR = TextureFilterMode.LINEAR
_WRAP, _, _MIRROR, _BORDER = TextureAddressMode

# The kinds of number. A texture that is all zeros, as in a new struct, has none.
UNSIGNED, SIGNED, FLOAT = 1, 2, 3

_Floats: Any = ArrayType(float32, 1)
_Quads: Any = ArrayType(vec4, 1)
_Words: Any = ArrayType(int32, 1)


@struct
class Texels:
    """What a kernel knows of a texture. Its public subclasses say how many axes they have."""

    width: int
    height: int
    depth: int
    num_channels: int
    num_mip_levels: int
    filter_mode: int
    mip_filter_mode: int
    address_mode_u: int
    address_mode_v: int
    address_mode_w: int
    normalized_coords: bool
    _kind: int
    _bits: int  # Of one channel.
    _floats: _Floats
    _quads: _Quads
    _words: _Words


@builtin
def _shape(tex: Any, level: Any) -> Any:
    return max(vec3i(tex.width >> level, tex.height >> level, tex.depth >> level), vec3i(1))


@builtin
def _position(tex: Any, coordinate: Any, mode: Any, base: Any, extent: Any, is_linear: Any) -> Any:
    """The texel at or before a coordinate, and how far on the coordinate is.

    The texel is within twice the `extent` of zero, and has still to be wrapped or clamped.
    """
    length, scale = float32(1.0), float32(extent)
    if not tex.normalized_coords:
        length = float32(base)
        scale = scale / length
    is_periodic = (mode == _WRAP) | (mode == _MIRROR)
    if is_periodic:
        # Whole periods go first, which is exact, so that a large coordinate keeps its fraction.
        period = where(mode == _MIRROR, 2.0 * length, length)
        fixed = stop_gradient(coordinate)
        coordinate = float_remainder(fixed, period) + (coordinate - fixed)
    x = fma(coordinate, scale, where(is_linear, -0.5, 0.0))
    if not is_periodic:
        # Beyond these, both texels are off the edge. A NaN ends at the upper one.
        x = max(min(x, 2.0 * float32(extent)), -2.0)
    return int32(floor(x)), x - floor(x)


@builtin
def _addressed(index: Any, mode: Any, extent: Any) -> Any:
    """The texel that stands at an index, and whether one does."""
    if (mode == _WRAP) | (mode == _MIRROR):
        period = where(mode == _MIRROR, 2 * extent, extent)
        index = where(index < 0, index + period, where(index >= period, index - period, index))
        index = where(index < 0, index + period, index)
        index = min(index, 2 * extent - 1 - index)
    inside = max(min(index, extent - 1), 0)
    return inside, (inside == index) | (mode != _BORDER)


@builtin
def _pair(index: Any, mode: Any, extent: Any, stride: Any) -> Any:
    """The offsets of a texel and the next along an axis, and whether each is there."""
    low, has_low = _addressed(index, mode, extent)
    high, has_high = _addressed(index + 1, mode, extent)
    return (low * stride, has_low), (high * stride, has_high)


@builtin
def _floats_at(tex: Any, first: Any, channels: Any) -> Any:
    """A channel that the texture lacks repeats its last, until `_sample` clears it."""
    texel = vec4()
    for channel in range(min(channels, 2)):
        texel[channel] = tex._floats[uint32(first + min(channel, tex.num_channels - 1))]
    return texel


@builtin
def _quad_at(tex: Any, first: Any, channels: Any) -> Any:
    return tex._quads[uint32(first >> 2)]


@builtin
def _integers_at(tex: Any, first: Any, channels: Any) -> Any:
    """An integer texel's channels, not yet scaled. The least signed number is raised by one.

    That makes the range symmetric, as from -127 to 127. It does not apply to 32 bits.
    """
    texel, bits, word = vec4(), tex._bits, int32(0)
    mask = where(tex._kind == SIGNED, -1, int32(~uint32(0) >> uint32(32 - bits)))
    least = where(bits == 32, -(2**31), 1 - (1 << (bits - 1)))
    for channel in range(channels):
        number = first + min(channel, tex.num_channels - 1)
        if channel == 0 or ((channel * bits) & 31) == 0:
            word = tex._words[uint32(number >> (2 - (bits >> 4)))]
        at_top = word << (32 - bits - ((number * bits) & 31))
        value = max((at_top >> (32 - bits)) & mask, least)
        texel[channel] = float32(value)
        if (bits == 32) & (tex._kind == UNSIGNED):
            texel[channel] = float32(uint32(value))
    return texel


@builtin
def _blend(a: Any, b: Any, t: Any) -> Any:
    """In this form, equal texels give their own value, and a slope of exactly zero."""
    return a + (b - a) * t


@builtin
def _texel(tex: Any, read: Any, channels: Any, place: Any) -> Any:
    """A *place* is the position of a texel's first number, and whether the texel is there."""
    return where(place[1], read(tex, place[0], channels), vec4())


@builtin
def _moved(place: Any, step: Any) -> Any:
    return place[0] + step[0], place[1] & step[1]


@builtin
def _row(tex: Any, read: Any, channels: Any, place: Any, xs: Any, t: Any) -> Any:
    low = _texel(tex, read, channels, _moved(place, xs[0]))
    return _blend(low, _texel(tex, read, channels, _moved(place, xs[1])), t.x)


@builtin
def _plane(tex: Any, read: Any, channels: Any, place: Any, xs: Any, ys: Any, t: Any) -> Any:
    low = _row(tex, read, channels, _moved(place, ys[0]), xs, t)
    return _blend(low, _row(tex, read, channels, _moved(place, ys[1]), xs, t), t.y)


@builtin
def _filtered(tex: Any, read: Any, channels: Any, axes: Any, start: Any, pairs: Any, t: Any) -> Any:
    (xs, ys, zs), place = pairs, (start, True)
    if tex.filter_mode != _LINEAR:
        for axis in range(axes):
            place = _moved(place, pairs[axis][0])
        return _texel(tex, read, channels, place)
    if axes == 1:
        return _row(tex, read, channels, place, xs, t)
    if axes == 2:
        return _plane(tex, read, channels, place, xs, ys, t)
    low = _plane(tex, read, channels, _moved(place, zs[0]), xs, ys, t)
    return _blend(low, _plane(tex, read, channels, _moved(place, zs[1]), xs, ys, t), t.z)


@builtin
def _in_level(tex: Any, point: Any, channels: Any, axes: Any, level: Any, start: Any) -> Any:
    base, shape, is_linear = _shape(tex, 0), _shape(tex, level), tex.filter_mode == _LINEAR
    modes = vec3i(tex.address_mode_u, tex.address_mode_v, tex.address_mode_w)
    cell, t = vec3i(), vec3()
    for k in range(axes):
        cell[k], t[k] = _position(tex, point[k], modes[k], base[k], shape[k], is_linear)
    row = tex.num_channels * shape.x
    pairs = (
        _pair(cell.x, modes.x, shape.x, tex.num_channels),
        _pair(cell.y, modes.y, shape.y, row),
        _pair(cell.z, modes.z, shape.z, row * shape.y),
    )
    value = vec4()
    if (tex._kind == FLOAT) & (tex.num_channels == 4):
        value = _filtered(tex, _quad_at, channels, axes, start, pairs, t)
    elif tex._kind == FLOAT:
        value = _filtered(tex, _floats_at, channels, axes, start, pairs, t)
    elif tex._kind != 0:
        value = _filtered(tex, _integers_at, channels, axes, start, pairs, t)
        if tex._bits < 32:
            value = value / float32((1 << (tex._bits - int32(tex._kind == SIGNED))) - 1)
    return value


@builtin
def _size(tex: Any, level: Any) -> Any:
    shape = _shape(tex, level)
    return shape.x * shape.y * shape.z * tex.num_channels


@builtin
def _across_levels(tex: Any, point: Any, channels: Any, axes: Any, lod: float32) -> Any:
    last = float32(min(tex.num_mip_levels, 32) - 1)
    # At a whole level the slope is that towards the next, so the next is read there too.
    blends = (tex.mip_filter_mode == _LINEAR) & (lod >= 0.0) & (lod < last)
    level = int32(min(max(lod, 0.0), last) + where(blends, 0.0, 0.5))
    start = int32(0)
    for earlier in range(level):
        start += _size(tex, earlier)
    value = vec4()
    for k in range(1 + int32(blends)):
        found = _in_level(tex, point, channels, axes, level + k, start)
        value = found if k == 0 else _blend(value, found, lod - float32(level))
        start += _size(tex, level)
    return value


@intrinsic
def _channels_in(caller: Caller, dtype: Any) -> int:
    counts = {float32: 1, vec2: 2, vec4: 4}
    if canonical_type(dtype) not in counts:
        raise CompileError(f"`dtype` must be float, vec2 or vec4, not {describe(dtype)}")
    return counts[canonical_type(dtype)]


@intrinsic
def _check_texture(caller: Caller, tex: Any, axes: int) -> None:
    type = default_type(tex)
    if not is_kind(type, Texels) or not type._axes_:
        raise CompileError(f"`tex` must be a Texture1D, 2D or 3D, not {describe(tex)}")
    if type._axes_ != axes:
        needed = "one coordinate" if type._axes_ == 1 else f"{type._axes_} coordinates"
        raise CompileError(f"a {type_name(type)} is sampled with {needed}, not {axes}")


@intrinsic
def _is_negative_constant(caller: Caller, lod: Any) -> Any:
    value = coerce(lod, float32, "`lod`").value
    return int(isinstance(value, Const) and value.number < 0)


@builtin
def _sample(tex: Any, point: Any, axes: Any, dtype: Any, lod: Any) -> Any:
    _check_texture(tex, axes)
    if _is_negative_constant(lod):  # The usual call gets no code for other levels.
        value = _in_level(tex, point, _channels_in(dtype), axes, int32(0), int32(0))
    else:
        value = _across_levels(tex, point, _channels_in(dtype), axes, lod)
    for channel in range(1, 4):
        value[channel] = where(channel < tex.num_channels, value[channel], 0.0)
    if _channels_in(dtype) == 1:
        return value.x
    if _channels_in(dtype) == 2:
        return vec2(value.x, value.y)
    return value


@overload
@builtin
def texture_sample(tex: Any, u: float32, dtype: Any, lod: Any = -1.0) -> Any:
    """The value of a texture at a point, under its filter and address modes.

    The point has a coordinate for each of the texture's axes, in a vector or one by one. `dtype` is
    `float`, `vec2` or `vec4`, for one, two or four channels. `lod` chooses among the mip levels,
    and is clamped to those that there are.
    """
    return _sample(tex, vec3(u, 0.0, 0.0), 1, dtype, lod)


@overload
@builtin
def texture_sample(tex: Any, uv: vec2, dtype: Any, lod: Any = -1.0) -> Any:
    return _sample(tex, vec3(uv.x, uv.y, 0.0), 2, dtype, lod)


@overload
@builtin
def texture_sample(tex: Any, u: float32, v: float32, dtype: Any, lod: Any = -1.0) -> Any:
    return _sample(tex, vec3(u, v, 0.0), 2, dtype, lod)


@overload
@builtin
def texture_sample(tex: Any, uvw: vec3, dtype: Any, lod: Any = -1.0) -> Any:
    return _sample(tex, uvw, 3, dtype, lod)


@overload
@builtin
def texture_sample(
    tex: Any, u: float32, v: float32, w: float32, dtype: Any, lod: Any = -1.0
) -> Any:
    return _sample(tex, vec3(u, v, w), 3, dtype, lod)
