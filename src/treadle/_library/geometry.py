"""Queries on line segments and triangles."""

from treadle._frontend import builtin
from treadle._library import intersections, scalars
from treadle._library.factories import matrix_from_rows, vector
from treadle._library.primitives import abs, max, min, where
from treadle._library.ranges import largest, shrinking, widened
from treadle._library.scalars import clamp
from treadle._library.signatures import Mat33, Vec3
from treadle._library.vectors import cross, dot, length, length_sq, norm_l1
from treadle._types import Float

__all__ = ["closest_point_edge_edge", "intersect_tri_tri"]

# Once coordinates are scaled to below 2, the tolerance is at most a third of this.
_BEYOND_TOLERANCE = 1e-3


@builtin
def _weight(numerator: Float, denominator: Float, least: Float) -> Float:
    """A quotient limited to the range from 0 to 1; zero unless the denominator exceeds `least`."""
    usable = denominator > least
    return where(usable, clamp(numerator / where(usable, denominator, 1.0), 0.0, 1.0), 0.0)


@builtin
def _nearest_weights(first: Vec3, second: Vec3, offset: Vec3, least: Float) -> tuple[Float, Float]:
    first_sq, second_sq, overlap = length_sq(first), length_sq(second), dot(first, second)
    # From the nearest point of the two lines, project onto each segment in turn.
    normal = cross(first, second)
    s = _weight(dot(cross(offset, second), normal), length_sq(normal), 0.0)
    s = where(first_sq > least, s, 0.0)
    t = _weight(s * overlap - dot(offset, second), second_sq, least)
    return _weight(t * overlap + dot(offset, first), first_sq, least), t


@builtin
def closest_point_edge_edge(p1: Vec3, q1: Vec3, p2: Vec3, q2: Vec3, epsilon: Float) -> Vec3:
    """The vector `(s, t, distance)` for the nearest points of the segments `p1 q1` and `p2 q2`.

    The points are `lerp(p1, q1, s)` and `lerp(p2, q2, t)`. A segment whose squared length is at
    most `epsilon` counts as its first point.
    """
    start, other_start = widened(p1), widened(p2)
    first, second, offset = widened(q1) - start, widened(q2) - other_start, other_start - start
    # The weights are quotients of fourth powers, and do not depend on the scale.
    scale = shrinking(max(largest(first), largest(second)))
    least = widened(epsilon) * scale * scale
    s, t = _nearest_weights(first * scale, second * scale, offset * scale, least)
    return type(p1)(vector(s, t, length(offset + second * t - first * s)))


@builtin
def _separates(axis: Vec3, a: Mat33, b: Mat33, noise: Float) -> bool:
    """Whether two triangles' shadows on an axis are further apart than rounding could put them."""
    first, second = a * axis, b * axis
    return max(min(first) - max(second), min(second) - max(first)) > noise * norm_l1(axis)


@builtin
def _are_apart(a: Mat33, b: Mat33, a_normal: Vec3, b_normal: Vec3, noise: Float) -> bool:
    """Convex shapes that do not meet have a gap along one of these axes."""
    if _separates(a_normal, a, b, noise) or _separates(b_normal, a, b, noise):
        return True
    apart = False
    for i in range(3):
        for j in range(3):
            apart = apart or _separates(cross(a[i] - a[i - 1], b[j] - b[j - 1]), a, b, noise)
    for i in range(3):
        apart = apart or _separates(cross(a_normal, a[i] - a[i - 1]), a, b, noise)
        apart = apart or _separates(cross(b_normal, b[i] - b[i - 1]), a, b, noise)
    return apart


@builtin
def _is_to_one_side(heights: Vec3) -> bool:
    above, below = True, True
    for k in range(3):
        above &= heights[k] > _BEYOND_TOLERANCE
        below &= heights[k] < -_BEYOND_TOLERANCE
    return above | below


@builtin
def intersect_tri_tri(v0: Vec3, v1: Vec3, v2: Vec3, u0: Vec3, u1: Vec3, u2: Vec3) -> int:
    """1 if two triangles touch or cross, else 0. They may lie in one plane.

    A corner counts as in the other's plane within the default `tol` of
    `geometry.intersect_tri_tri`, which here shrinks for a triangle whose area is below 1/2.
    """
    origin = widened(v0)
    a = matrix_from_rows(type(origin)(), widened(v1) - origin, widened(v2) - origin)
    b = matrix_from_rows(widened(u0) - origin, widened(u1) - origin, widened(u2) - origin)
    size = max(largest(a), largest(b))
    # The shadows are fourth powers of the scale.
    scale = shrinking(size)
    a, b, noise = a * scale, b * scale, 4.0 * scalars.epsilon(size) * (size * scale)
    a_normal = cross(a[1], a[2])
    if _is_to_one_side(b_heights := b * a_normal):
        return 0
    b_normal = cross(b[1] - b[0], b[2] - b[0])
    if _is_to_one_side(a_heights := a * b_normal - type(origin)(dot(b[0], b_normal))):
        return 0
    if not _are_apart(a, b, a_normal, b_normal, noise):
        return 1
    if min(min(abs(b_heights), abs(a_heights))) > _BEYOND_TOLERANCE:
        return 0
    return int(intersections.meet_within_scaled_tolerance(v0, v1, v2, u0, u1, u2))
