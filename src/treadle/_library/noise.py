"""Perlin's gradient noise, in the same fields as Warp's.

Each point of the integer lattice has a random slope. Inside a cell, the planes through its corners
are blended by a quintic whose first two derivatives vanish at the faces, so the noise has two
continuous derivatives and its curl has one.
"""

from typing import Any

from treadle._frontend import builtin
from treadle._library.factories import vector
from treadle._library.primitives import floor, min, where
from treadle._library.random import rand_init, randf
from treadle._library.signatures import overload
from treadle._library.vectors import dot, normalize
from treadle._types import Vector, float32, int32, uint32
from treadle._types.named import vec2, vec2i, vec3, vec3i, vec4, vec4i

__all__ = ["curlnoise", "noise", "pnoise"]

# A lattice point's state is the exclusive or of its coordinates times these, with the field's
# state added to the last product.
_AXIS_FACTORS = (73856093, 19349663, 53471161, 10000019)
# The offsets that lead from the state of one of a curl's potentials to the next.
_SECOND_POTENTIAL, _THIRD_POTENTIAL = 10019689, 13112221


@builtin
def _lattice_slope(state: uint32, like: Vector) -> Any:
    """In one dimension a number in [-1, 1); in more, a unit vector."""
    slope = type(like)()
    for axis in range(len(like)):
        slope[axis] = randf(state) - 0.5
    return slope * 2.0 if len(like) == 1 else normalize(slope)


@builtin
def _in_cell(state: uint32, offset: Vector, low: Vector, high: Vector) -> tuple[float32, Any]:
    """The noise and its gradient at `offset` in the cell between two lattice points."""
    fade, fade_rate = type(offset)(), type(offset)()
    for axis in range(len(offset)):
        t = offset[axis]
        fade[axis] = t * t * t * (t * (t * 6.0 - 15.0) + 10.0)
        fade_rate[axis] = 30.0 * t * t * (1.0 - t) * (1.0 - t)

    value, gradient, corner = float32(0.0), type(offset)(), int32(0)
    while corner < 1 << len(offset):
        key, weight = uint32(0), float32(1.0)
        reach, weight_rate = offset, type(offset)()
        for axis in range(len(offset)):
            far = (corner >> axis) & 1 == 1
            term = uint32(where(far, high[axis], low[axis])) * _AXIS_FACTORS[axis]
            key ^= term + state if axis == len(offset) - 1 else term
            reach[axis] -= where(far, 1.0, 0.0)
            share = where(far, fade[axis], 1.0 - fade[axis])
            weight_rate *= share
            weight_rate[axis] = weight * where(far, fade_rate[axis], -fade_rate[axis])
            weight *= share
        slope = _lattice_slope(key, offset)
        height = dot(slope, reach)
        value += weight * height
        gradient += weight * slope + weight_rate * height
        corner += 1
    return value, gradient


@builtin
def _locate(point: Vector) -> tuple[Any, Any]:
    """The lowest corner of the cell that holds `point`, and the offset from there."""
    cell, offset = vector(length=len(point), dtype=int32), point
    for axis in range(len(point)):
        cell[axis] = int32(floor(point[axis]))
        offset[axis] -= floor(point[axis])
    return cell, offset


@builtin
def _field(state: uint32, point: Vector) -> tuple[float32, Any]:
    cell, offset = _locate(point)
    return _in_cell(state, offset, cell, cell + type(cell)(1))


@builtin
def _periodic_field(state: uint32, point: Vector, periods: Vector) -> float32:
    assert min(periods) > 0, "`pnoise` needs periods that are greater than zero"
    low, offset = _locate(point)
    high = low
    for axis in range(len(point)):
        period = periods[axis]
        remainder = low[axis] % period
        low[axis] = where(remainder < 0, remainder + period, remainder)
        high[axis] = where(low[axis] + 1 == period, 0, low[axis] + 1)
    return _in_cell(state, offset, low, high)[0]


@overload
@builtin
def noise(state: uint32, x: float32) -> float32:
    """Smooth noise at a point in one to four dimensions, with the same values as Warp's.

    It is zero at whole coordinates, lies between -1 and 1, and has features about one unit wide.
    `state`, from `rand_init`, picks the field and is not advanced.
    """
    return _field(state, vector(x, length=1))[0]


@overload
@builtin
def noise(state: uint32, xy: vec2) -> float32:
    return _field(state, xy)[0]


@overload
@builtin
def noise(state: uint32, xyz: vec3) -> float32:
    return _field(state, xyz)[0]


@overload
@builtin
def noise(state: uint32, xyzt: vec4) -> float32:
    return _field(state, xyzt)[0]


@overload
@builtin
def pnoise(state: uint32, x: float32, px: int32) -> float32:
    """Like `noise`, but repeating with a positive whole period along each axis.

    It has Warp's values where no coordinate is negative, and repeats below zero too.
    """
    return _periodic_field(state, vector(x, length=1), vector(px, length=1))


@overload
@builtin
def pnoise(state: uint32, xy: vec2, px: int32, py: int32) -> float32:
    return _periodic_field(state, xy, vec2i(px, py))


@overload
@builtin
def pnoise(state: uint32, xyz: vec3, px: int32, py: int32, pz: int32) -> float32:
    return _periodic_field(state, xyz, vec3i(px, py, pz))


@overload
@builtin
def pnoise(state: uint32, xyzt: vec4, px: int32, py: int32, pz: int32, pt: int32) -> float32:
    return _periodic_field(state, xyzt, vec4i(px, py, pz, pt))


@builtin
def _curl(state: uint32, point: Vector) -> tuple[Any, uint32]:
    """One octave of flow, and the state for the next. In space, three fields are its potential."""
    x = _field(state, point)[1]
    if len(point) == 2:
        return vec2(-x[1], x[0]), state
    second = rand_init(int32(state), _SECOND_POTENTIAL)
    third = rand_init(int32(second), _THIRD_POTENTIAL)
    y, z = _field(second, point)[1], _field(third, point)[1]
    return vec3(z[1] - y[2], x[2] - z[0], y[0] - x[1]), third


@builtin
def _flow(state: uint32, point: Vector, octaves: uint32, lacunarity: float32, gain: float32) -> Any:
    total = vec2() if len(point) == 2 else vec3()
    frequency, weight = float32(1.0), float32(1.0)
    for _ in range(int32(octaves)):
        octave, state = _curl(state, point * frequency)
        total += weight * octave
        frequency *= lacunarity
        weight *= gain
    return total


@overload
@builtin
def curlnoise(
    state: uint32, xy: vec2, octaves: uint32 = 1, lacunarity: float32 = 2.0, gain: float32 = 0.5
) -> vec2:
    """A smooth random flow without divergence, with the same values as Warp's.

    A `vec2` gives a flow in the plane and a `vec3` one in space. A `vec4` gives a flow in space
    that changes with the fourth coordinate. Octave `k` has frequency `lacunarity ** k` and weight
    `gain ** k`. `state`, from `rand_init`, picks the field and is not advanced.
    """
    return _flow(state, xy, octaves, lacunarity, gain)


@overload
@builtin
def curlnoise(
    state: uint32, xyz: vec3, octaves: uint32 = 1, lacunarity: float32 = 2.0, gain: float32 = 0.5
) -> vec3:
    return _flow(state, xyz, octaves, lacunarity, gain)


@overload
@builtin
def curlnoise(
    state: uint32, xyzt: vec4, octaves: uint32 = 1, lacunarity: float32 = 2.0, gain: float32 = 0.5
) -> vec3:
    return _flow(state, xyzt, octaves, lacunarity, gain)
