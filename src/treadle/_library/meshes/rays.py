"""Rays against a mesh, with the watertight test of Woop, Benthin and Wald (2013).

Each vertex is moved, by itself, into a frame in which the ray is the z axis. The signs of the edge
functions there are exact, so faces that share an edge or a vertex leave no gap between them.
"""

import math
from typing import Any

from treadle._frontend import InOut, builtin
from treadle._library.custom_gradients import stop_gradient
from treadle._library.meshes.faces import normal_of
from treadle._library.meshes.layout import (
    INFINITY,
    corners,
    fixed_corners,
    greater,
    lesser,
    mesh_of,
    moving_as,
)
from treadle._library.meshes.search import NO_FACE, best_face, next_item, walk_from
from treadle._library.primitives import abs, fma, isfinite, where
from treadle._library.signatures import overload
from treadle._types import float32, float64, int32, struct, uint64
from treadle._types.named import vec3

__all__ = [
    "MeshQueryRay",
    "mesh_query_ray",
    "mesh_query_ray_anyhit",
    "mesh_query_ray_count_intersections",
]

_MISS = math.nan
# A box's test is looser than exact by this share of its distance and size. That covers the
# rounding of its own sums, and how far the change of frame can move a vertex.
_SLACK = 2.0**-20


@struct
class MeshQueryRay:
    """What `mesh_query_ray` found. If `result` is false, every field is zero.

    The hit is at `start + t * dir`, and at the weights `u` and `v` on `face`, whose unit normal is
    `normal`. `sign` is 1 if the ray met the face's front, and -1 if its back.
    """

    result: bool
    sign: float32
    face: int32
    t: float32
    u: float32
    v: float32
    normal: vec3


@struct
class Ray:
    start: vec3
    inverse: vec3
    shear: vec3  # Its z turns a distance along that axis into `t`.
    is_along_x: bool  # Whether that is the axis along which it goes fastest.
    is_along_y: bool
    is_possible: bool


@builtin
def _turned(ray: Any, x: Any) -> Any:
    return where(ray.is_along_x, vec3(x.y, x.z, x.x), where(ray.is_along_y, vec3(x.z, x.x, x.y), x))


@builtin
def ray_from(start: Any, dir: Any) -> Any:
    ray, size = Ray(), abs(dir)
    ray.is_along_x, ray.is_along_y = (size.x > size.y) & (size.x > size.z), size.y > size.z
    turned = _turned(ray, dir)
    ray.start, ray.inverse = start, 1.0 / stop_gradient(dir)
    ray.shear = vec3(turned.x, turned.y, 1.0) / turned.z
    ray.is_possible = isfinite(start) & isfinite(dir) & isfinite(ray.shear.z)
    return ray


@builtin
def span_in_box(start: Any, inverse: Any, low: Any, high: Any) -> Any:
    """Where a ray enters and leaves. Running within a side gives NaN, which is passed over."""
    enters, leaves = float32(0.0), float32(INFINITY)
    for k in range(3):
        is_falling = inverse[k] < 0.0
        enters = greater((where(is_falling, high[k], low[k]) - start[k]) * inverse[k], enters)
        leaves = lesser((where(is_falling, low[k], high[k]) - start[k]) * inverse[k], leaves)
    return enters, leaves


@builtin
def _entry(ray: Any, low: Any, high: Any) -> Any:
    enters, leaves = span_in_box(ray.start, ray.inverse, low, high)
    size = high - low
    slack = (size.x + size.y + size.z) * (abs(ray.shear.z) * _SLACK)
    enters = enters * (1.0 - _SLACK) - slack
    return where(enters <= leaves, enters, _MISS)


@builtin
def _meets(ray: Any, low: Any, high: Any) -> Any:
    return _entry(ray, low, high) < INFINITY


@builtin
def _in_frame(ray: Any, point: Any) -> Any:
    x = _turned(ray, point - ray.start)
    return vec3(fma(-ray.shear.x, x.z, x.x), fma(-ray.shear.y, x.z, x.y), ray.shear.z * x.z)


@builtin
def _edge(p: Any, q: Any) -> Any:
    """Kahan's determinant, whose relative error is under two units, so that its sign is exact."""
    product = p.y * q.x
    return fma(p.x, q.y, -product) - fma(p.y, q.x, -product)


@builtin
def _crossing(ray: Any, a: Any, b: Any, c: Any) -> Any:
    """The corners in the ray's frame, and their weights there before scaling."""
    p, q, r = _in_frame(ray, a), _in_frame(ray, b), _in_frame(ray, c)
    return p, q, r, vec3(_edge(q, r), _edge(r, p), _edge(p, q))


@builtin
def _coordinates(p: Any, q: Any, r: Any, weights: Any) -> Any:
    total = weights.x + weights.y + weights.z
    u, v = weights.x / total, weights.y / total
    return fma(u, p.z - r.z, fma(v, q.z - r.z, r.z)), u, v


@builtin
def _along_edge(p: Any, q: Any) -> Any:
    """`t` from an edge's ends alone and in either order, so that the faces which share it tie."""
    near, far = float64(abs(p.x) + abs(p.y)), float64(abs(q.x) + abs(q.y))
    return float32((far * float64(p.z) + near * float64(q.z)) / (near + far))


@builtin
def _distance(ray: Any, a: Any, b: Any, c: Any) -> Any:
    p, q, r, weights = _crossing(ray, a, b, c)
    least = lesser(weights.x, lesser(weights.y, weights.z))
    most = greater(weights.x, greater(weights.y, weights.z))
    is_inside = (least >= 0.0) != (most <= 0.0)
    t, _, _ = _coordinates(p, q, r, weights)
    if is_inside & ((least == 0.0) | (most == 0.0)) & isfinite(t):
        t = _along_edge(where(weights.x == 0.0, q, p), where(weights.z == 0.0, q, r))
        if (weights.x == 0.0) & (weights.z == 0.0):
            t = q.z
    return where(is_inside & (t >= 0.0), t, _MISS)


@builtin
def first_hit(mesh: Any, root: Any, ray: Any, max_t: Any, takes_any: Any) -> Any:
    limit = where(ray.is_possible, stop_gradient(max_t), _MISS)
    return best_face(mesh, root, stop_gradient(ray), limit, _entry, _distance, takes_any)


@builtin
def meets_front(ray: Any, a: Any, b: Any, c: Any) -> Any:
    weights = _crossing(ray, a, b, c)[3]
    return (weights.x + weights.y + weights.z > 0.0) != (ray.shear.z > 0.0)


@overload
@builtin
def mesh_query_ray(
    id: uint64, start: vec3, dir: vec3, max_t: float32, root: int32 = -1
) -> MeshQueryRay:
    """The first face that the ray `start + t * dir` meets with `0 <= t < max_t`.

    No ray slips between faces that share an edge or a vertex, and ties go to the lowest face. `t`,
    `u`, `v` and `normal` have derivatives by the ray and the mesh's points. The longer form sets
    its arguments instead, if there is a hit, and says whether there was.
    """
    mesh, ray, hit = mesh_of(id), ray_from(start, dir), MeshQueryRay()
    face, t = first_hit(mesh, root, ray, max_t, False)
    if face != NO_FACE:
        a, b, c = corners(mesh, face)
        smooth, u, v = _coordinates(*_crossing(ray_from(start, dir), a, b, c))
        sign = where(meets_front(ray, a, b, c), 1.0, -1.0)
        hit = MeshQueryRay(True, sign, face, moving_as(t, smooth), u, v, normal_of(a, b, c))
    return hit


@overload
@builtin
def mesh_query_ray(
    id: uint64,
    start: vec3,
    dir: vec3,
    max_t: float32,
    t: InOut[float32],
    bary_u: InOut[float32],
    bary_v: InOut[float32],
    sign: InOut[float32],
    normal: InOut[vec3],
    face: InOut[int32],
    root: int32 = -1,
) -> bool:
    hit = mesh_query_ray(id, start, dir, max_t, root)
    if hit.result:
        t, bary_u, bary_v = hit.t, hit.u, hit.v  # noqa: F841
        sign, normal, face = hit.sign, hit.normal, hit.face  # noqa: F841
    return hit.result


@builtin
def mesh_query_ray_anyhit(
    id: uint64, start: vec3, dir: vec3, max_t: float32, root: int32 = -1
) -> bool:
    """Whether `mesh_query_ray` would find a hit. It stops at the first that it sees."""
    return first_hit(mesh_of(id), root, ray_from(start, dir), max_t, True)[0] != NO_FACE


@builtin
def _is_met(ray: Any, a: Any, b: Any, c: Any) -> Any:
    return _distance(ray, a, b, c) >= 0.0


@builtin
def _side(weight: Any, p: Any, q: Any) -> Any:
    """An edge function's sign, if the ray were moved a little along x, and far less along y."""
    return where(weight != 0.0, weight > 0.0, where(p.y != q.y, p.y > q.y, q.x > p.x))


@builtin
def is_crossed(ray: Any, a: Any, b: Any, c: Any) -> Any:
    """As a hit, but of the faces round an edge or a vertex, a ray that passes through takes one."""
    p, q, r, weights = _crossing(ray, a, b, c)
    first, second, third = _side(weights.x, q, r), _side(weights.y, r, p), _side(weights.z, p, q)
    return (first == second) & (second == third) & _is_met(ray, a, b, c)


@builtin
def count_faces(mesh: Any, root: Any, given: Any, counts: Any) -> Any:
    ray, count = stop_gradient(given), int32(0)
    walk = walk_from(mesh, root, ray.is_possible)
    while walk.slot != walk.stop:
        face = next_item(mesh.slots, walk, ray, _meets)
        if face != NO_FACE:
            count += int32(counts(ray, *fixed_corners(mesh, face)))
    return count


@builtin
def mesh_query_ray_count_intersections(
    id: uint64, start: vec3, dir: vec3, root: int32 = -1
) -> int32:
    """How many faces a ray meets with `t >= 0`. At an edge, each face that shares it counts."""
    return count_faces(mesh_of(id), root, ray_from(start, dir), _is_met)
