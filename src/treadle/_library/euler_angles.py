"""Conversions between quaternions and three turns about the fixed axes."""

import math
from typing import Any

from treadle._frontend import builtin
from treadle._library.elementary import asin, atan2, cos, sin
from treadle._library.factories import quaternion, vector
from treadle._library.primitives import abs, copysign, where
from treadle._library.scalars import epsilon
from treadle._library.signatures import Quat, Vec3
from treadle._library.vectors import length
from treadle._types import Float

__all__ = ["quat_from_euler", "quat_rpy", "quat_to_euler", "quat_to_rpy"]


@builtin
def quat_rpy(roll: Float, pitch: Float, yaw: Float) -> Any:
    """The rotation by `roll` about x, then `pitch` about y, then `yaw` about z, in radians."""
    sx, sy, sz = sin(0.5 * roll), sin(0.5 * pitch), sin(0.5 * yaw)
    cx, cy, cz = cos(0.5 * roll), cos(0.5 * pitch), cos(0.5 * yaw)
    x, y, z, w = sx * cy, cx * sy, -sx * sy, cx * cy
    return quaternion(cz * x - sz * y, cz * y + sz * x, cz * z + sz * w, cz * w - sz * z)


@builtin
def _within_half_turn(angle: Float) -> Float:
    return where(abs(angle) > math.pi, angle - copysign(math.tau, angle), angle)


@builtin
def quat_to_rpy(q: Quat) -> Any:
    """Roll, pitch and yaw, as a vector. At a pitch of a right angle, the roll is zero."""
    x, y, z, w = q
    rise = 2.0 * (w * y - z * x)
    if abs(rise) > 0.999:
        # Near gimbal lock, the arguments of each `atan2` below are lost in rounding.
        roll, pitch, yaw = quat_to_euler(q, 0, 1, 2)
        return vector(_within_half_turn(roll), pitch, _within_half_turn(yaw))
    roll = atan2(2.0 * (w * x + y * z), 1.0 - 2.0 * (x * x + y * y))
    yaw = atan2(2.0 * (w * z + x * y), 1.0 - 2.0 * (y * y + z * z))
    return vector(roll, asin(rise), yaw)


@builtin
def _check_axes(i: int, j: int, k: int) -> None:
    assert 0 <= i < 3 and 0 <= j < 3 and 0 <= k < 3, "the axes `i`, `j` and `k` must be 0, 1 or 2"
    assert i != j and j != k, "the axis `j` must differ from `i` and from `k`"


@builtin
def _turn(angles: Vec3, axis: int) -> Any:
    half = 0.5 * angles[axis]
    turn = quaternion(0.0, 0.0, 0.0, cos(half))
    turn[axis] = sin(half)
    return turn


@builtin
def quat_from_euler(e: Vec3, i: int, j: int, k: int) -> Any:
    """The rotation about axis `i`, then `j`, then `k`. The angle about an axis is `e[axis]`.

    Each axis is 0, 1 or 2, and `j` differs from the others, or it raises `AssertionError`.
    """
    _check_axes(i, j, k)
    return _turn(e, k) * _turn(e, j) * _turn(e, i)


@builtin
def quat_to_euler(q: Quat, i: int, j: int, k: int) -> Any:
    """The angles for `quat_from_euler`. At gimbal lock the first turn is zero.

    If `i == k`, the third angle is in the slot of the unused axis. The first and third angles lie
    between -2 pi and 2 pi.
    """
    # The method of Bernardes and Viollet, which turns every sequence into one with i == k.
    _check_axes(i, j, k)
    other, repeats = 3 - i - j, i == k
    parity = where(j == (i + 1) % 3, q.dtype(1.0), -1.0)
    real, first, second, third = q.w, q[i], q[j], parity * q[other]
    even = where(repeats, vector(real, first), vector(real - second, first + third))
    odd = where(repeats, vector(second, third), vector(second + real, third - first))
    even_size, odd_size = length(even), length(odd)
    tilt = 2.0 * atan2(odd_size, even_size)
    # At gimbal lock one pair is rounding noise, and takes the direction of the other.
    noise = 4.0 * epsilon(tilt)
    even = where(even_size <= noise * odd_size, odd, even)
    odd = where(odd_size <= noise * even_size, even, odd)
    half_sum, half_difference = atan2(even.y, even.x), atan2(odd.y, odd.x)
    angles = vector(length=3, dtype=q.dtype)
    angles[i] = half_sum - half_difference
    angles[j] = where(repeats, tilt, tilt - math.pi / 2)
    angles[other] = (half_sum + half_difference) * where(repeats, 1.0, parity)
    return angles
