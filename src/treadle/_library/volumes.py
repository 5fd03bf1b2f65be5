"""The builtins that read, write and sample a `Volume`, and that convert its coordinates."""

from typing import Any, TypeVar

from treadle._diagnostics import CompileError
from treadle._frontend import InOut, builtin, intrinsic
from treadle._frontend.calls import Caller
from treadle._frontend.values import Typed, coerce, describe, members, typed
from treadle._library.handles import raise_unless
from treadle._library.primitives import cast, floor
from treadle._library.scalars import round
from treadle._library.volume_layout import (
    INVERSE,
    MATRIX,
    TRANSFORM_NUMBERS,
    TRANSLATION,
    VALUES,
    corner_entries,
    corner_of,
    entry_of,
    index_of,
    position_of,
    tile_of,
    voxels_of,
)
from treadle._types import (
    FLOAT_TYPES,
    ArrayType,
    canonical_type,
    float32,
    float64,
    int32,
    matrix,
    type_name,
    uint32,
    uint64,
    vector,
)
from treadle._types.named import vec3, vec3d, vec3i

Position = TypeVar("Position", vec3, vec3d)
Data: Any = ArrayType(Any, 1)

CLOSEST, LINEAR = 0, 1
_BAD_MODE = "`sampling_mode` must be Volume.CLOSEST or Volume.LINEAR, not {0}"
_NOT_FLOATS = "integers cannot be interpolated; sample them with Volume.CLOSEST"


@intrinsic
def _values(caller: Caller, volume: Any, dtype: Any) -> Any:
    if (name := VALUES.get(canonical_type(dtype))) is None:
        known = ", ".join(map(type_name, VALUES))
        raise CompileError(f"a Volume holds one of {known}, not {describe(dtype)}")
    values = members(volume)[name]
    complaint = f"this Volume does not hold {type_name(values.type.dtype)}; use its `dtype`"
    return caller.call(_present, (values, complaint))


@builtin
def _present(values: Any, complaint: Any) -> Any:
    raise_unless(values.shape[0] != 0, "TypeError", complaint)
    return values


def _scalar_of(dtype: Any) -> Any:
    return dtype.dtype if dtype._shape_ else dtype


@intrinsic
def _scalar_type(caller: Caller, value: Any) -> Any:
    return _scalar_of(typed(value).type)


@intrinsic
def _has_floats(caller: Caller, value: Any) -> Any:
    return _scalar_of(typed(value).type) in FLOAT_TYPES


@intrinsic
def _as_gradient(caller: Caller, grad: Any, slopes: Any) -> Any:
    """Puts the slopes along the three axes side by side, in a value of `grad`'s type."""
    dtype = slopes[0].type
    if len(dtype._shape_) > 1:
        raise CompileError(f"only scalars and vectors have a gradient, not {type_name(dtype)}")
    scalar = _scalar_of(dtype)
    wanted = matrix((*dtype._shape_, 3), scalar) if dtype._shape_ else vector(3, scalar)
    if typed(grad).type is not wanted:
        raise CompileError(
            f"for values of {type_name(dtype)}, `grad` must be {type_name(wanted)}, "
            f"not {describe(grad)}"
        )
    rows = zip(*[each.parts for each in slopes], strict=True)
    return Typed(wanted, [part for row in rows for part in row])


@builtin
def _read(volume: Any, entry: Any, voxel: Any, values: Any, background: Any) -> Any:
    """With a `background`, the `values` are the user's, by the voxels' indices."""
    if background is None:
        return values[position_of(volume, entry, voxel)]
    else:
        index = index_of(volume, entry, voxel)
        return values[uint32(index)] if index >= 0 else background


@builtin
def _lookup(volume: Any, voxel: Any, values: Any, background: Any) -> Any:
    return _read(volume, entry_of(volume, tile_of(voxel)), voxel, values, background)


@builtin
def _edge(volume: Any, entries: Any, voxel: Any, values: Any, background: Any, low: Any) -> Any:
    """The value at a corner of the cell, and the step from there to the next one along z."""
    first = _read(volume, entries[low], corner_of(voxel, low), values, background)
    second = _read(volume, entries[low + 1], corner_of(voxel, low + 1), values, background)
    return first, second - first


@builtin
def _trilinear(volume: Any, uvw: Any, values: Any, background: Any) -> Any:
    """The value and its three slopes. A constant field gives exactly itself, and zeros."""
    voxel = vec3i(int32(floor(uvw.x)), int32(floor(uvw.y)), int32(floor(uvw.z)))
    entries = corner_entries(volume, voxel)
    a00, dz00 = _edge(volume, entries, voxel, values, background, 0)
    a01, dz01 = _edge(volume, entries, voxel, values, background, 2)
    a10, dz10 = _edge(volume, entries, voxel, values, background, 4)
    a11, dz11 = _edge(volume, entries, voxel, values, background, 6)
    x, y, z = _fraction(uvw.x, a00), _fraction(uvw.y, a00), _fraction(uvw.z, a00)

    b00, b01, b10, b11 = a00 + dz00 * z, a01 + dz01 * z, a10 + dz10 * z, a11 + dz11 * z
    dy0, dy1 = b01 - b00, b11 - b10
    c0, c1 = b00 + dy0 * y, b10 + dy1 * y
    dz0, dz1 = dz00 + (dz01 - dz00) * y, dz10 + (dz11 - dz10) * y
    return c0 + (c1 - c0) * x, c1 - c0, dy0 + (dy1 - dy0) * x, dz0 + (dz1 - dz0) * x


@builtin
def _fraction(x: Any, like: Any) -> Any:
    if _scalar_type(like) == float64:
        return float64(x) - floor(float64(x))
    else:
        return _scalar_type(like)(x - floor(x))


@builtin
def _closest(volume: Any, uvw: Any, values: Any, background: Any) -> Any:
    voxel = vec3i(int32(round(uvw.x)), int32(round(uvw.y)), int32(round(uvw.z)))
    value = _lookup(volume, voxel, values, background)
    return value, type(value)(0), type(value)(0), type(value)(0)


@builtin
def _sample(volume: Any, uvw: Any, mode: Any, values: Any, background: Any) -> Any:
    raise_unless((mode == CLOSEST) | (mode == LINEAR), "ValueError", _BAD_MODE, mode)
    if _has_floats(values.dtype(0)):
        if mode == LINEAR:
            return _trilinear(volume, uvw, values, background)
    else:
        raise_unless(mode == CLOSEST, "ValueError", _NOT_FLOATS)
    return _closest(volume, uvw, values, background)


@builtin
def volume_lookup(id: uint64, i: int32, j: int32, k: int32, dtype: Any) -> Any:
    """The value of a `Volume`'s voxel, or its background. `dtype` must be the volume's."""
    volume = voxels_of(id)
    return _lookup(volume, vec3i(i, j, k), _values(volume, dtype), None)


@builtin
def volume_store(id: uint64, i: int32, j: int32, k: int32, value: Any) -> None:
    """Set a voxel to a value of the volume's type. Outside the volume's tiles it does nothing."""
    volume, voxel = voxels_of(id), vec3i(i, j, k)
    values, entry = _values(volume, type(value)), entry_of(volume, tile_of(voxel))
    if entry >= 0:
        values[position_of(volume, entry, voxel)] = value


@builtin
def volume_sample(id: uint64, uvw: vec3, sampling_mode: int32, dtype: Any) -> Any:
    """A `Volume`'s value at a point of its index space. `dtype` must be the volume's.

    `Volume.CLOSEST` takes the nearest voxel, with halves rounded away from zero. `Volume.LINEAR`
    interpolates the eight round the point, and is only for floats.
    """
    volume = voxels_of(id)
    return _sample(volume, uvw, sampling_mode, _values(volume, dtype), None)[0]


@builtin
def volume_sample_grad(
    id: uint64, uvw: vec3, sampling_mode: int32, grad: InOut[Any], dtype: Any
) -> Any:
    """As `volume_sample`, and sets `grad` to the gradient in index space.

    That is a 3-vector for scalars, and for vectors a matrix with a row for each component. It is
    zero for `Volume.CLOSEST`. On a face between cells it is that of the cell on the positive side.
    """
    volume = voxels_of(id)
    value, dx, dy, dz = _sample(volume, uvw, sampling_mode, _values(volume, dtype), None)
    grad = _as_gradient(grad, (dx, dy, dz))
    return value


@builtin
def volume_lookup_f(id: uint64, i: int32, j: int32, k: int32) -> float32:
    """`volume_lookup` for a volume of float32."""
    return volume_lookup(id, i, j, k, float32)


@builtin
def volume_lookup_i(id: uint64, i: int32, j: int32, k: int32) -> int32:
    """`volume_lookup` for a volume of int32."""
    return volume_lookup(id, i, j, k, int32)


@builtin
def volume_lookup_v(id: uint64, i: int32, j: int32, k: int32) -> vec3:
    """`volume_lookup` for a volume of vec3."""
    return volume_lookup(id, i, j, k, vec3)


@builtin
def volume_store_f(id: uint64, i: int32, j: int32, k: int32, value: float32) -> None:
    """`volume_store` for a volume of float32."""
    volume_store(id, i, j, k, value)


@builtin
def volume_store_i(id: uint64, i: int32, j: int32, k: int32, value: int32) -> None:
    """`volume_store` for a volume of int32."""
    volume_store(id, i, j, k, value)


@builtin
def volume_store_v(id: uint64, i: int32, j: int32, k: int32, value: vec3) -> None:
    """`volume_store` for a volume of vec3."""
    volume_store(id, i, j, k, value)


@builtin
def volume_sample_f(id: uint64, uvw: vec3, sampling_mode: int32) -> float32:
    """`volume_sample` for a volume of float32."""
    return volume_sample(id, uvw, sampling_mode, float32)


@builtin
def volume_sample_i(id: uint64, uvw: vec3) -> int32:
    """The value of the nearest voxel, in a volume of int32."""
    return volume_sample(id, uvw, CLOSEST, int32)


@builtin
def volume_sample_v(id: uint64, uvw: vec3, sampling_mode: int32) -> vec3:
    """`volume_sample` for a volume of vec3."""
    return volume_sample(id, uvw, sampling_mode, vec3)


@builtin
def volume_sample_grad_f(id: uint64, uvw: vec3, sampling_mode: int32, grad: InOut[vec3]) -> float32:
    """`volume_sample_grad` for a volume of float32."""
    return volume_sample_grad(id, uvw, sampling_mode, grad, float32)


@builtin
def volume_voxel_count(id: uint64) -> int32:
    """How many of a `Volume`'s voxels have an index, as of its last build."""
    return voxels_of(id).counts[0]


@builtin
def volume_lookup_index(id: uint64, i: int32, j: int32, k: int32) -> int32:
    """A voxel's index, which is its row in `Volume.get_voxels()`, or -1 if it has none."""
    volume, voxel = voxels_of(id), vec3i(i, j, k)
    return index_of(volume, entry_of(volume, tile_of(voxel)), voxel)


@intrinsic
def _like_elements(caller: Caller, background: Any, voxel_data: Any) -> Any:
    return coerce(background, voxel_data.type.dtype, "`background`")


@builtin
def volume_sample_index(
    id: uint64, uvw: vec3, sampling_mode: int32, voxel_data: Data, background: Any
) -> Any:
    """As `volume_sample`, but a voxel's value is `voxel_data[its index]`, or else `background`."""
    outside = _like_elements(background, voxel_data)
    return _sample(voxels_of(id), uvw, sampling_mode, voxel_data, outside)[0]


@builtin
def volume_sample_grad_index(
    id: uint64, uvw: vec3, sampling_mode: int32, voxel_data: Data, background: Any, grad: InOut[Any]
) -> Any:
    """As `volume_sample_index`, and sets `grad` as `volume_sample_grad` does."""
    outside = _like_elements(background, voxel_data)
    value, dx, dy, dz = _sample(voxels_of(id), uvw, sampling_mode, voxel_data, outside)
    grad = _as_gradient(grad, (dx, dy, dz))
    return value


@builtin
def _row(transform: Any, start: Any, like: Any) -> Any:
    """Three numbers of the transform, in the precision of the vector `like`."""
    row = type(like)()
    for axis in range(3):
        if type(like) == vec3:
            row[axis] = cast(transform[start + axis], float32)
        else:
            at = TRANSFORM_NUMBERS + 2 * (start + axis)
            bits = uint64(uint32(transform[at + 1])) << 32 | uint64(uint32(transform[at]))
            row[axis] = cast(bits, float64)
    return row


@builtin
def _times(transform: Any, start: Any, v: Any) -> Any:
    product = type(v)()
    for axis in range(3):
        row = _row(transform, start + 3 * axis, v)
        product[axis] = row.x * v.x + row.y * v.y + row.z * v.z
    return product


@builtin
def to_index_space(transform: Any, xyz: Any) -> Any:
    return _times(transform, INVERSE, xyz - _row(transform, TRANSLATION, xyz))


@builtin
def volume_index_to_world(id: uint64, uvw: Position) -> Position:
    """Where a point of a `Volume`'s index space lies in the world."""
    transform = voxels_of(id).transform
    return _times(transform, MATRIX, uvw) + _row(transform, TRANSLATION, uvw)


@builtin
def volume_world_to_index(id: uint64, xyz: Position) -> Position:
    """Where a point of the world lies in a `Volume`'s index space."""
    return to_index_space(voxels_of(id).transform, xyz)


@builtin
def volume_index_to_world_dir(id: uint64, uvw: Position) -> Position:
    """As `volume_index_to_world`, without the translation. The result is not normalised."""
    return _times(voxels_of(id).transform, MATRIX, uvw)


@builtin
def volume_world_to_index_dir(id: uint64, xyz: Position) -> Position:
    """As `volume_world_to_index`, without the translation. The result is not normalised."""
    return _times(voxels_of(id).transform, INVERSE, xyz)
