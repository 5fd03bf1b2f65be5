"""Four ways to tell whether a point is inside a mesh. None has a derivative."""

import math
from typing import Any

from treadle._frontend import builtin
from treadle._library.elementary import atan2
from treadle._library.matrices import trace
from treadle._library.meshes.distances import (
    INSIDE,
    nearest_part,
    square,
    square_to_box,
    square_to_solid_triangle,
)
from treadle._library.meshes.faces import normal_of
from treadle._library.meshes.layout import (
    END,
    INFINITY,
    LINK,
    box_in,
    fixed_corners,
    greater,
    moments_in,
    slot_after,
)
from treadle._library.meshes.rays import count_faces, first_hit, is_crossed, meets_front, ray_from
from treadle._library.meshes.search import NO_FACE, next_item, walk_from
from treadle._library.primitives import sqrt, where
from treadle._library.random import rand_init, randf
from treadle._library.vectors import cross, dot, length, normalize
from treadle._types import float32, int32, uint32
from treadle._types.named import vec3

_SEED = 42


@builtin
def by_rays(mesh: Any, point: Any) -> Any:
    """Whether two of the three rays along the axes first meet the back of a face."""
    axis, votes = int32(0), int32(0)
    while (axis < 2) | ((axis == 2) & (votes == 1)):
        ray = ray_from(point, vec3(float32(axis == 0), float32(axis == 1), float32(axis == 2)))
        face, _ = first_hit(mesh, -1, ray, float32(INFINITY), False)
        if face != NO_FACE:
            votes += int32(not meets_front(ray, *fixed_corners(mesh, face)))
        axis += 1
    return votes >= 2


@builtin
def by_parity(mesh: Any, point: Any, samples: Any, spread: Any) -> Any:
    state, taken, odd = rand_init(_SEED), int32(0), int32(0)
    while taken < samples:
        dir = vec3()
        for k in range(3):
            dir[k] = 1.0 + spread * (2.0 * randf(state) - 1.0)
        odd += count_faces(mesh, -1, ray_from(point, dir), is_crossed) & 1
        taken += 1
    return odd >= samples - odd


@builtin
def _is_near(probe: Any, low: Any, high: Any) -> Any:
    point, reach = probe
    return square_to_box(point, low, high) <= reach


@builtin
def _angle_round(place: Any, reach: Any, a: Any, b: Any, c: Any) -> Any:
    """How much of the turn round a point of its border a face takes."""
    if square(b - place) < square(a - place):
        a, b = b, a
    if square(c - place) < square(a - place):
        a, c = c, a
    angle = atan2(length(cross(b - a, c - a)), dot(b - a, c - a))
    return where(square(a - place) <= reach, angle, math.pi)


@builtin
def by_normal(mesh: Any, point: Any, face: Any, epsilon: Any) -> Any:
    """By the angle-weighted normal of the part of `face` that is nearest (Bærentzen and Aanæs).

    Faces are found by where they are, so they need not share indices.
    """
    a, b, c = fixed_corners(mesh, face)
    _, part, weights = nearest_part(point, a, b, c)
    offset = (point - a) - (b - a) * weights.y - (c - a) * weights.z
    normal = normal_of(a, b, c)
    if part != INSIDE:
        # An edge has one normal all along, and its middle is clear of other edges' faces.
        shares = vec3(float32(part != 1), float32(part != 2), float32(part != 0)) * 0.5
        shares = where(greater(weights.x, greater(weights.y, weights.z)) == 1.0, weights, shares)
        place = a * shares.x + b * shares.y + c * shares.z
        size = (length(b - a) + length(c - b) + length(a - c)) / 3.0
        tolerance = greater(epsilon * size, (length(place) + size) * 2.0**-22)
        reach, walk, normal = tolerance * tolerance, walk_from(mesh, -1, True), vec3()
        while walk.slot != walk.stop:
            other = next_item(mesh.slots, walk, (place, reach), _is_near)
            if other != NO_FACE:
                a, b, c = fixed_corners(mesh, other)
                if square_to_solid_triangle(place, a, b, c) <= reach:
                    normal += normal_of(a, b, c) * _angle_round(place, reach, a, b, c)
    return not dot(normal, offset) > 0.0


@builtin
def _solid_angle(point: Any, a: Any, b: Any, c: Any) -> Any:
    """Van Oosterom and Strackee's formula."""
    p, q, r = normalize(a - point), normalize(b - point), normalize(c - point)
    return 2.0 * atan2(dot(p, cross(q - p, r - p)), 1.0 + dot(p, q) + dot(q, r) + dot(r, p))


@builtin
def _far_solid_angle(moments: Any, offset: Any) -> Any:
    """The first two terms of the expansion about a box's centre, which is at `offset`."""
    inverse = 1.0 / sqrt(square(offset))
    (area, moment), unit = moments_in(moments), offset * inverse
    correction = trace(moment) - 3.0 * dot(unit, moment * unit)
    return (dot(area, unit) + correction * inverse) * inverse * inverse


@builtin
def winding_number(mesh: Any, point: Any, accuracy: Any) -> Any:
    """Boxes that are more than `accuracy` diagonals away count as a whole (Barill et al., 2018)."""
    total, walk = float32(0.0), walk_from(mesh, -1, True)
    while walk.slot != walk.stop:
        number = walk.slot
        slot = mesh.slots[uint32(number)]
        low, high = box_in(slot)
        offset, walk.slot = (low + high) * 0.5 - point, slot_after(number, slot[END])
        if low.x < INFINITY:
            if square(offset) > square((high - low) * accuracy):
                total += _far_solid_angle(mesh.moments[uint32(number)], offset)
            elif slot[LINK] < 0:
                total += _solid_angle(point, *fixed_corners(mesh, ~slot[LINK]))
            else:
                walk.slot = slot[LINK]
    return total / (4.0 * math.pi)
