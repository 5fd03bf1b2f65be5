"""Whether boxes, segments and triangles meet. All of them are closed, so touching counts.

The arithmetic is float64, which holds the products of float32 coordinates at any scale. Products
that are compared are never fused, so a point that two shapes share gives both the same numbers.
"""

import math
from typing import Any

from treadle._frontend import builtin
from treadle._library.factories import matrix_from_rows, vector
from treadle._library.primitives import abs, max, min, sqrt, where
from treadle._library.signatures import Vec3
from treadle._library.vectors import cross, dot, length_sq
from treadle._types import float64
from treadle._types.named import vec3d, vec3i

TOLERANCE: Any = float64(1e-6)


@builtin
def _wide(point: Any) -> Any:
    return vector(point, dtype=float64)


@builtin
def _corners(a: Any, b: Any, c: Any) -> Any:
    return matrix_from_rows(_wide(a), _wide(b), _wide(c))


@builtin
def _tolerance(tol: Any) -> Any:
    """A literal is rounded to float32 first, as any other argument would be."""
    return float64(type(tol)(tol))


@builtin
def _normal_of(corners: Any) -> Any:
    return cross(corners[1] - corners[0], corners[2] - corners[0])


@builtin
def _is_ordered(low: Any, high: Any) -> Any:
    return (low.x <= high.x) & (low.y <= high.y) & (low.z <= high.z)


@builtin
def intersect_aabb_aabb(a_lower: Vec3, a_upper: Vec3, b_lower: Vec3, b_upper: Vec3) -> bool:
    """Whether two axis-aligned boxes touch or overlap."""
    return _is_ordered(a_lower, b_upper) & _is_ordered(b_lower, a_upper)


@builtin
def _no_gap_beside(start: Any, end: Any, apex: Any, lower: Any, upper: Any) -> Any:
    """Seen along each axis, whether a box reaches the strip between an edge and a triangle's apex.

    It compares the box's corners, since its centre and half width would be rounded.
    """
    edge, low, high = end - start, lower - start, upper - start
    width, meets = cross(edge, apex - start), True
    for axis in range(3):
        u, v = axis - 2, axis - 1
        plus, other_plus = edge[u] * low[v], edge[u] * high[v]
        minus, other_minus = edge[v] * low[u], edge[v] * high[u]
        meets &= min(plus, other_plus) - max(minus, other_minus) <= max(width[axis], 0.0)
        meets &= max(plus, other_plus) - min(minus, other_minus) >= min(width[axis], 0.0)
    return meets


@builtin
def intersect_seg_aabb(p0: Vec3, p1: Vec3, lower: Vec3, upper: Vec3) -> bool:
    """Whether the segment `p0 p1` meets an axis-aligned box. Either may have no extent."""
    if not intersect_aabb_aabb(min(p0, p1), max(p0, p1), lower, upper):
        return False
    return _no_gap_beside(_wide(p0), _wide(p1), _wide(p0), _wide(lower), _wide(upper))


@builtin
def intersect_tri_aabb(v0: Vec3, v1: Vec3, v2: Vec3, lower: Vec3, upper: Vec3) -> bool:
    """Whether a triangle meets an axis-aligned box. It may be just a segment or a point."""
    if not intersect_aabb_aabb(min(v0, min(v1, v2)), max(v0, max(v1, v2)), lower, upper):
        return False
    corners, low, high = _corners(v0, v1, v2), _wide(lower), _wide(upper)
    normal, behind, ahead = _normal_of(corners), low, high
    for axis in range(3):
        behind[axis] = where(normal[axis] < 0.0, high[axis], low[axis])
        ahead[axis] = where(normal[axis] < 0.0, low[axis], high[axis])
    # Rounding tilts the normal, so any corner may be the one nearest to the box.
    reaches_back, reaches_ahead, meets = False, False, True
    for k in range(3):
        reaches_back |= dot(normal, behind - corners[k]) <= 0.0
        reaches_ahead |= dot(normal, ahead - corners[k]) >= 0.0
        meets &= _no_gap_beside(corners[k], corners[k - 2], corners[k - 1], low, high)
    return meets & reaches_back & reaches_ahead


@builtin
def _plane_value(point: Any, corners: Any, normal: Any, tol: Any) -> Any:
    """It is zero within `tol` of zero, and at the triangle's own corners despite rounding."""
    value = dot(normal, point - corners[0])
    is_level = (abs(value) < tol) | (point == corners[1]) | (point == corners[2])
    return where(is_level, 0.0, value)


@builtin
def _plane_values(points: Any, corners: Any, normal: Any, tol: Any) -> Any:
    values = vec3d()
    for k in range(3):
        values[k] = _plane_value(points[k], corners, normal, tol)
    return values


@builtin
def _reaches_zero(values: Any) -> Any:
    has_low = (values.x <= 0.0) | (values.y <= 0.0) | (values.z <= 0.0)
    return has_low & ((values.x >= 0.0) | (values.y >= 0.0) | (values.z >= 0.0))


@builtin
def _seen_along(direction: Any, points: Any) -> Any:
    """Rotates the coordinates of three points, so that z is the axis nearest to `direction`."""
    x, y, z = abs(direction)
    is_x, is_y = (x > y) & (x > z), y >= z
    for k in range(3):
        p = points[k]
        points[k] = where(is_x, vec3d(p.y, p.z, p.x), where(is_y, vec3d(p.z, p.x, p.y), p))
    return points


@builtin
def _no_edge_separates(a: Any, b: Any) -> Any:
    """Of the edges of `a`, in x and y."""
    meets = True
    for k in range(3):
        edge, sides = a[k - 2] - a[k], vec3d()
        for j in range(3):
            sides[j] = cross(edge, b[j] - a[k]).z
        apex = cross(edge, a[k - 1] - a[k]).z
        meets &= (min(sides) <= max(apex, 0.0)) & (max(sides) >= min(apex, 0.0))
    return meets


@builtin
def _shadows_meet(a: Any, b: Any, normal: Any) -> Any:
    """Along the axis nearest to the `normal` of `a`. The corners of `b` may coincide."""
    a, b = _seen_along(normal, a), _seen_along(normal, b)
    return _no_edge_separates(a, b) & _no_edge_separates(b, a)


@builtin
def _segment_meets(start: Any, end: Any, corners: Any, tol: Any) -> Any:
    normal = _normal_of(corners)
    first = _plane_value(start, corners, normal, tol)
    last = _plane_value(end, corners, normal, tol)
    if normal == vec3d() or not _reaches_zero(vec3d(first, last, last)):
        return False
    if first == 0.0 or last == 0.0:
        start, end = where(first == 0.0, start, end), where(last == 0.0, end, start)
        return _shadows_meet(corners, matrix_from_rows(start, end, end), normal)
    # Triangles that share an edge get opposite turns for it, so no segment slips between them.
    is_left, is_right = True, True
    for k in range(3):
        turn = dot(end - start, cross(corners[k] - start, corners[k - 2] - start))
        is_left, is_right = is_left & (turn >= 0.0), is_right & (turn <= 0.0)
    return is_left | is_right


@builtin
def intersect_seg_tri(
    p0: Vec3, p1: Vec3, v0: Vec3, v1: Vec3, v2: Vec3, tol: Any = TOLERANCE
) -> bool:
    """Whether the segment `p0 p1` meets a triangle. One of no area meets nothing.

    An end `p` counts as in the triangle's plane if `abs(dot(cross(v1 - v0, v2 - v0), p - v0))` is
    below `tol`. So `tol` is a volume, and does not widen the triangle.
    """
    return _segment_meets(_wide(p0), _wide(p1), _corners(v0, v1, v2), _tolerance(tol))


@builtin
def _cut(corners: Any, values: Any) -> Any:
    """The range of z in which a triangle meets the plane for which its corners have `values`."""
    low, high = float64(math.inf), float64(-math.inf)
    for k in range(3):
        here, there = values[k], values[k - 2]
        crosses = ((here < 0.0) & (there > 0.0)) | ((here > 0.0) & (there < 0.0))
        near, far = corners[k].z * there, corners[k - 2].z * here
        z = where(crosses, (near - far) / (there - here), corners[k].z)
        is_cut = crosses | (here == 0.0)
        low, high = where(is_cut, min(low, z), low), where(is_cut, max(high, z), high)
    return low, high


@builtin
def _triangles_meet(a: Any, b: Any, tol: Any) -> Any:
    """Möller's test: both cut the line where their planes meet, and the two cuts must overlap."""
    a_normal, b_normal = _normal_of(a), _normal_of(b)
    a_values, b_values = _plane_values(a, b, b_normal, tol), _plane_values(b, a, a_normal, tol)
    have_area = (a_normal != vec3d()) & (b_normal != vec3d())
    if not (have_area & _reaches_zero(a_values) & _reaches_zero(b_values)):
        return False
    if a_values == vec3d() or b_values == vec3d():
        return _shadows_meet(a, b, a_normal)
    line = cross(a_normal, b_normal)
    a_low, a_high = _cut(_seen_along(line, a), a_values)
    b_low, b_high = _cut(_seen_along(line, b), b_values)
    return (a_low <= b_high) & (b_low <= a_high)


@builtin
def intersect_tri_tri(
    v0: Vec3, v1: Vec3, v2: Vec3, u0: Vec3, u1: Vec3, u2: Vec3, tol: Any = TOLERANCE
) -> bool:
    """Whether two triangles meet. They may lie in one plane, and one of no area meets nothing.

    `tol` says when a corner counts as in the other triangle's plane, as for `intersect_seg_tri`.
    """
    return _triangles_meet(_corners(v0, v1, v2), _corners(u0, u1, u2), _tolerance(tol))


@builtin
def meet_within_scaled_tolerance(v0: Any, v1: Any, v2: Any, u0: Any, u1: Any, u2: Any) -> Any:
    """A fixed tolerance would put everything in the plane of a tiny triangle."""
    a, b = _corners(v0, v1, v2), _corners(u0, u1, u2)
    squared_area = min(length_sq(_normal_of(a)), length_sq(_normal_of(b)), 1.0)
    return _triangles_meet(a, b, TOLERANCE * sqrt(squared_area * sqrt(squared_area)))


@builtin
def _odd_one_first(corners: Any, ids: Any, other_ids: Any) -> Any:
    """How many corners are shared, and the corners with the only shared or unshared one first."""
    shared = vec3i()
    for k in range(3):
        shared[k] = int((ids[k] == other_ids.x) | (ids[k] == other_ids.y) | (ids[k] == other_ids.z))
    a, b, c = corners[0], corners[1], corners[2]
    turned = where(shared.x == shared.z, matrix_from_rows(b, c, a), matrix_from_rows(c, a, b))
    return shared.x + shared.y + shared.z, where(shared.y == shared.z, corners, turned)


@builtin
def _is_folded_flat(a: Any, b: Any, tol: Any) -> Any:
    """Whether triangles that share all but their first corners lie on top of each other."""
    a_normal, b_normal = _normal_of(a), _normal_of(b)
    is_flat = _plane_value(b[0], a, a_normal, tol) == 0.0
    is_flat |= _plane_value(a[0], b, b_normal, tol) == 0.0
    edge = a[2] - a[1]
    return is_flat & (dot(cross(edge, a[0] - a[1]), cross(edge, b[0] - a[1])) > 0.0)


@builtin
def intersect_tri_tri_self(
    a0: Vec3,
    a1: Vec3,
    a2: Vec3,
    b0: Vec3,
    b1: Vec3,
    b2: Vec3,
    vertex_ids_a: vec3i,
    vertex_ids_b: vec3i,
    tol: Any = TOLERANCE,
) -> bool:
    """Whether two faces of a mesh meet anywhere but at the vertex or the edge that they share.

    Only equal ids make a vertex shared. Faces with the same three ids meet. `tol` is as for
    `intersect_tri_tri`.
    """
    a, b, level = _corners(a0, a1, a2), _corners(b0, b1, b2), _tolerance(tol)
    count, a_turned = _odd_one_first(a, vertex_ids_a, vertex_ids_b)
    _, b_turned = _odd_one_first(b, vertex_ids_b, vertex_ids_a)
    if count == 0:
        return _triangles_meet(a, b, level)
    if count == 1:
        # Whatever else they share stretches from that vertex to the far edge of one of them.
        a_meets = _segment_meets(a_turned[1], a_turned[2], b, level)
        return a_meets or _segment_meets(b_turned[1], b_turned[2], a, level)
    return count == 3 or _is_folded_flat(a_turned, b_turned, level)
