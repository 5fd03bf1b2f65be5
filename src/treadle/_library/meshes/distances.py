"""From a point to a box or a triangle.

What is measured to an edge or a corner comes from that alone, so the faces that share it tie.
"""

import math
from typing import Any

from treadle._frontend import builtin
from treadle._library.custom_gradients import stop_gradient
from treadle._library.meshes.layout import box_round, greater, lesser, moving_as
from treadle._library.primitives import fma, where
from treadle._library.vectors import cross, dot
from treadle._types import float32, int32
from treadle._types.named import vec3

# The part of a triangle that is nearest: an edge, by its first corner, or the inside.
INSIDE = 3
# A face whose doubled area is under this share of its edges' squares has no dependable normal.
_THINNEST = 1e-6
# How far outside a face, in weight, a point may project and still move as if it were over it.
_ROUNDING = 2.0**-20


@builtin
def square(x: Any) -> Any:
    return fma(x.x, x.x, fma(x.y, x.y, x.z * x.z))


@builtin
def square_to_box(point: Any, low: Any, high: Any) -> Any:
    gap = vec3()
    for k in range(3):
        gap[k] = greater(greater(low[k] - point[k], point[k] - high[k]), 0.0)
    return square(gap)


@builtin
def scaled_normal(a: Any, b: Any, c: Any) -> Any:
    """Its length depends on the shape and not the size, so that its square stays in range."""
    return cross(b - a, c - a) * (1.0 / (square(b - a) + square(c - b) + square(a - c)))


@builtin
def is_solid(a: Any, b: Any, c: Any) -> Any:
    return square(scaled_normal(a, b, c)) >= _THINNEST * _THINNEST


@builtin
def _to_edge(point: Any, a: Any, b: Any) -> Any:
    """The squared distance, and the weight of `b` at the nearest point."""
    to_a, to_b, edge = a - point, b - point, b - a
    middle = (to_a + to_b) * 0.5
    along = -dot(middle, edge) / square(edge)
    offset = where(along > -0.5, where(along < 0.5, middle + edge * along, to_b), to_a)
    return square(offset), lesser(greater(along + 0.5, 0.0), 1.0)


@builtin
def _projected(point: Any, a: Any, b: Any, c: Any) -> Any:
    """The corners' weights at the foot of the perpendicular from `point`."""
    normal, offset = scaled_normal(a, b, c), point - a
    scale = 1.0 / dot(cross(b - a, c - a), normal)
    of_b = dot(cross(offset, c - a), normal) * scale
    of_c = dot(cross(b - a, offset), normal) * scale
    return vec3(1.0 - of_b - of_c, of_b, of_c)


@builtin
def _least(x: Any) -> Any:
    return lesser(x.x, lesser(x.y, x.z))


@builtin
def _ends(edge: Any, a: Any, b: Any, c: Any) -> Any:
    return where(edge == 0, a, where(edge == 1, b, c)), where(edge == 0, b, where(edge == 1, c, a))


@builtin
def _along(edge: Any, share: Any) -> Any:
    """The corners' weights at this share of the way along an edge."""
    on_last = where(edge == 1, vec3(0.0, 1.0 - share, share), vec3(share, 0.0, 1.0 - share))
    return where(edge == 0, vec3(1.0 - share, share, 0.0), on_last)


@builtin
def nearest_part(point: Any, a: Any, b: Any, c: Any) -> Any:
    """The squared distance, the part, and the corners' weights at the nearest point.

    That is on an edge which the point is beyond. If it is beyond two, and so past their corner, it
    is on the one that leads towards the point.
    """
    foot = _projected(point, a, b, c)
    past_ab, past_bc, past_ca = foot.z <= 0.0, foot.x <= 0.0, foot.y <= 0.0
    on_ab = past_ab & (~past_ca | (dot(point - a, b - a) > 0.0))
    on_ab &= ~past_bc | (dot(point - b, a - b) > 0.0)
    on_bc = past_bc & (~past_ca | (dot(point - c, b - c) > 0.0))
    edge = where(on_ab, 0, where(on_bc, 1, 2))
    least, share = _to_edge(point, *_ends(edge, a, b, c))
    if past_ab | past_bc | past_ca:
        return least, edge, _along(edge, share)
    return square((a - point) + (b - a) * foot.y + (c - a) * foot.z), int32(INSIDE), foot


@builtin
def square_to_solid_triangle(point: Any, a: Any, b: Any, c: Any) -> Any:
    """NaN for any other. It is never under that to the box, though rounding might have it so."""
    least = greater(square_to_box(point, *box_round(a, b, c)), nearest_part(point, a, b, c)[0])
    return where(is_solid(a, b, c), least, math.nan)


@builtin
def square_to_triangle(point: Any, a: Any, b: Any, c: Any) -> Any:
    """A face with next to no area counts as its edges."""
    if is_solid(a, b, c):
        return square_to_solid_triangle(point, a, b, c)
    least = float32(math.inf)
    for first, second in (a, b), (b, c), (c, a):
        least = lesser(_to_edge(point, first, second)[0], least)
    return least


@builtin
def nearest_weights(point: Any, a: Any, b: Any, c: Any) -> Any:
    """Those of the first two corners, with their derivatives.

    Over an edge between faces in one plane, the nearest point moves freely across it. So wherever
    the point is over the face, to within rounding, the weights move as they do inside.
    """
    _, part, weights = nearest_part(*stop_gradient((point, a, b, c)))
    smooth = weights
    if _least(_projected(*stop_gradient((point, a, b, c)))) >= -_ROUNDING:
        smooth = _projected(point, a, b, c)
    elif greater(weights.x, greater(weights.y, weights.z)) < 1.0:
        first, second = _ends(part, a, b, c)
        smooth = _along(part, dot(point - first, second - first) / square(second - first))
    return moving_as(weights.x, smooth.x), moving_as(weights.y, smooth.y)
