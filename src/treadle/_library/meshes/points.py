"""The point of a mesh that is nearest to another, or furthest from it."""

import math
from typing import Any

from treadle._frontend import InOut, builtin
from treadle._library.custom_gradients import stop_gradient
from treadle._library.meshes import signs
from treadle._library.meshes.distances import (
    is_solid,
    nearest_weights,
    square,
    square_to_box,
    square_to_solid_triangle,
)
from treadle._library.meshes.layout import INFINITY, corners, fixed_corners, greater, mesh_of
from treadle._library.meshes.search import NO_FACE, best_face
from treadle._library.primitives import abs, isfinite, where
from treadle._library.signatures import overload
from treadle._types import float32, int32, struct, uint64
from treadle._types.named import vec3

__all__ = [
    "MeshQueryPoint",
    "mesh_query_furthest_point_no_sign",
    "mesh_query_point",
    "mesh_query_point_no_sign",
    "mesh_query_point_sign_normal",
    "mesh_query_point_sign_parity",
    "mesh_query_point_sign_winding_number",
]


@struct
class MeshQueryPoint:
    """What a `mesh_query_point…` builtin found. If `result` is false, every field is zero.

    The point is at the weights `u` and `v` on `face`. `sign` is -1 inside the mesh and 1 outside,
    or 0 from a query without a sign.
    """

    result: bool
    sign: float32
    face: int32
    u: float32
    v: float32


@builtin
def _limit(point: Any, distance: Any) -> Any:
    """A search's greatest distance, squared with its sign kept. NaN if the point is not finite."""
    return where(isfinite(point), stop_gradient(distance * abs(distance)), math.nan)


@builtin
def _nearest(mesh: Any, point: Any, max_dist: Any) -> Any:
    fixed, limit, found = stop_gradient(point), _limit(point, max_dist), MeshQueryPoint()
    face, _ = best_face(mesh, -1, fixed, limit, square_to_box, square_to_solid_triangle, False)
    if face != NO_FACE:
        found = MeshQueryPoint(True, 0.0, face, *nearest_weights(point, *corners(mesh, face)))
    return found


@builtin
def _minus_square_across_box(point: Any, low: Any, high: Any) -> Any:
    reach = vec3()
    for k in range(3):
        reach[k] = greater(high[k] - point[k], point[k] - low[k])
    return where(low.x < INFINITY, -square(reach), math.nan)


@builtin
def _minus_square_across_triangle(point: Any, a: Any, b: Any, c: Any) -> Any:
    furthest = greater(square(a - point), greater(square(b - point), square(c - point)))
    return where(is_solid(a, b, c), -furthest, math.nan)


@builtin
def _sign(is_inside: Any) -> Any:
    return where(is_inside, -1.0, 1.0)


@builtin
def _unpack(found: Any, sign: InOut[Any], face: InOut[Any], u: InOut[Any], v: InOut[Any]) -> Any:
    if found.result:
        sign, face, u, v = found.sign, found.face, found.u, found.v  # noqa: F841
    return found.result


@overload
@builtin
def mesh_query_point_no_sign(id: uint64, point: vec3, max_dist: float32) -> MeshQueryPoint:
    """The nearest point of a `Mesh`, if it is closer than `max_dist`.

    Ties go to the lowest face, and faces with next to no area are passed over. `u` and `v` have
    derivatives by `point` and the mesh's points. Here and in the other point queries, the longer
    form sets its arguments instead, if there is a result, and says whether there was.
    """
    return _nearest(mesh_of(id), point, max_dist)


@overload
@builtin
def mesh_query_point_no_sign(
    id: uint64,
    point: vec3,
    max_dist: float32,
    face: InOut[int32],
    bary_u: InOut[float32],
    bary_v: InOut[float32],
) -> bool:
    return _unpack(
        mesh_query_point_no_sign(id, point, max_dist), float32(0.0), face, bary_u, bary_v
    )


@overload
@builtin
def mesh_query_point(id: uint64, point: vec3, max_dist: float32) -> MeshQueryPoint:
    """As `mesh_query_point_no_sign`, with a sign from three rays along the axes.

    The point is inside if two of them first meet the back of a face.
    """
    mesh, fixed = mesh_of(id), stop_gradient(point)
    found = _nearest(mesh, point, max_dist)
    if found.result:
        found.sign = _sign(signs.by_rays(mesh, fixed))
    return found


@overload
@builtin
def mesh_query_point(
    id: uint64,
    point: vec3,
    max_dist: float32,
    inside: InOut[float32],
    face: InOut[int32],
    bary_u: InOut[float32],
    bary_v: InOut[float32],
) -> bool:
    return _unpack(mesh_query_point(id, point, max_dist), inside, face, bary_u, bary_v)


@overload
@builtin
def mesh_query_point_sign_parity(
    id: uint64,
    point: vec3,
    max_dist: float32,
    n_sample: int32 = 1,
    perturbation_scale: float32 = 0.1,
) -> MeshQueryPoint:
    """As `mesh_query_point_no_sign`, with a sign from how many faces `n_sample` rays cross.

    The point is inside if that is odd for at least half of them. Their directions are fixed, and
    within `perturbation_scale` of (1, 1, 1) on each axis.
    """
    mesh, fixed = mesh_of(id), stop_gradient(point)
    found = _nearest(mesh, point, max_dist)
    if found.result:
        spread = stop_gradient(perturbation_scale)
        found.sign = _sign(signs.by_parity(mesh, fixed, n_sample, spread))
    return found


@overload
@builtin
def mesh_query_point_sign_parity(
    id: uint64,
    point: vec3,
    max_dist: float32,
    inside: InOut[float32],
    face: InOut[int32],
    bary_u: InOut[float32],
    bary_v: InOut[float32],
    n_sample: int32 = 1,
    perturbation_scale: float32 = 0.1,
) -> bool:
    return _unpack(
        mesh_query_point_sign_parity(id, point, max_dist, n_sample, perturbation_scale),
        inside,
        face,
        bary_u,
        bary_v,
    )


@overload
@builtin
def mesh_query_point_sign_normal(
    id: uint64, point: vec3, max_dist: float32, epsilon: float32 = 1e-3
) -> MeshQueryPoint:
    """As `mesh_query_point_no_sign`, with a sign from the angle-weighted normal there.

    It needs a closed mesh that does not cross itself. Corners count as one if they are within
    `epsilon` times the mean edge of the nearest face.
    """
    mesh, fixed = mesh_of(id), stop_gradient(point)
    found = _nearest(mesh, point, max_dist)
    if found.result:
        found.sign = _sign(signs.by_normal(mesh, fixed, found.face, stop_gradient(epsilon)))
    return found


@overload
@builtin
def mesh_query_point_sign_normal(
    id: uint64,
    point: vec3,
    max_dist: float32,
    inside: InOut[float32],
    face: InOut[int32],
    bary_u: InOut[float32],
    bary_v: InOut[float32],
    epsilon: float32 = 1e-3,
) -> bool:
    return _unpack(
        mesh_query_point_sign_normal(id, point, max_dist, epsilon), inside, face, bary_u, bary_v
    )


@overload
@builtin
def mesh_query_point_sign_winding_number(
    id: uint64, point: vec3, max_dist: float32, accuracy: float32 = 2.0, threshold: float32 = 0.5
) -> MeshQueryPoint:
    """As `mesh_query_point_no_sign`. The point is inside if its winding number is over `threshold`.

    That suits meshes with holes or overlaps. Faces are summed in clusters where those are more than
    `accuracy` times their size away. Without `support_winding_number`, the sign is that of
    `mesh_query_point`.
    """
    mesh, fixed = mesh_of(id), stop_gradient(point)
    found = _nearest(mesh, point, max_dist)
    if found.result:
        if mesh.moments.shape[0] == 0:
            found.sign = _sign(signs.by_rays(mesh, fixed))
        else:
            winding = signs.winding_number(mesh, fixed, stop_gradient(accuracy))
            found.sign = _sign(winding > threshold)
    return found


@overload
@builtin
def mesh_query_point_sign_winding_number(
    id: uint64,
    point: vec3,
    max_dist: float32,
    inside: InOut[float32],
    face: InOut[int32],
    bary_u: InOut[float32],
    bary_v: InOut[float32],
    accuracy: float32 = 2.0,
    threshold: float32 = 0.5,
) -> bool:
    return _unpack(
        mesh_query_point_sign_winding_number(id, point, max_dist, accuracy, threshold),
        inside,
        face,
        bary_u,
        bary_v,
    )


@overload
@builtin
def mesh_query_furthest_point_no_sign(id: uint64, point: vec3, min_dist: float32) -> MeshQueryPoint:
    """The furthest point of a `Mesh`, which is a vertex, if it is further than `min_dist`."""
    mesh, fixed, found = mesh_of(id), stop_gradient(point), MeshQueryPoint()
    of_box, of_face = _minus_square_across_box, _minus_square_across_triangle
    face, score = best_face(mesh, -1, fixed, -_limit(point, min_dist), of_box, of_face, False)
    if face != NO_FACE:
        a, b, _ = fixed_corners(mesh, face)
        is_first, is_second = square(a - fixed) == -score, square(b - fixed) == -score
        found = MeshQueryPoint(True, 0.0, face, float32(is_first), float32(is_second & ~is_first))
    return found


@overload
@builtin
def mesh_query_furthest_point_no_sign(
    id: uint64,
    point: vec3,
    min_dist: float32,
    face: InOut[int32],
    bary_u: InOut[float32],
    bary_v: InOut[float32],
) -> bool:
    return _unpack(
        mesh_query_furthest_point_no_sign(id, point, min_dist), float32(0.0), face, bary_u, bary_v
    )
