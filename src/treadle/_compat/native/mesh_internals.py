"""The few parts of Warp's own C++ for meshes that snippets use, over Treadle's trees."""

from typing import Any

from treadle._frontend import builtin
from treadle._frontend.function import InOut
from treadle._library.custom_gradients import stop_gradient
from treadle._library.handles import raise_unless
from treadle._library.meshes.layout import LINK, ROOT, Integers, Points, Slots, box_in, mesh_of
from treadle._library.meshes.rays import (
    _coordinates,
    _crossing,
    _distance,
    meets_front,
    ray_from,
)
from treadle._library.meshes.signs import by_parity
from treadle._library.primitives import require, where
from treadle._types import float32, int32, struct, uint64, vector
from treadle._types.named import vec3

_OneInteger: Any = vector(1, int32)


@struct
class Corners:
    """The lower or the upper corners of all the nodes."""

    slots: Slots
    is_upper: bool


@struct
class Corner:
    x: float32
    y: float32
    z: float32
    i: int32  # A child, unless this is a leaf.
    b: bool  # In the lower corner, whether this is a leaf.


@struct
class Bvh:
    root: _OneInteger  # Read through `*`. It is -1 if the tree is empty.
    node_lowers: Corners
    node_uppers: Corners


@struct
class Mesh:
    points: Points
    velocities: Points
    indices: Integers
    num_points: int32
    num_tris: int32
    bvh: Bvh


@builtin
def mesh_get(id: uint64) -> Mesh:
    mesh = mesh_of(id)
    root = _OneInteger(where(mesh.count > 0, ROOT, -1))
    bvh = Bvh(root, Corners(mesh.slots, False), Corners(mesh.slots, True))
    return Mesh(mesh.points, mesh.velocities, mesh.indices, mesh.point_count, mesh.count, bvh)


@builtin
def bvh_load_node(nodes: Corners, index: int32) -> Corner:
    slot = nodes.slots[index]
    low, high = box_in(slot)
    at, is_leaf = where(nodes.is_upper, high, low), slot[LINK] < 0
    child = where(is_leaf, -1, slot[LINK] + int32(nodes.is_upper))
    return Corner(at.x, at.y, at.z, child, is_leaf & (not nodes.is_upper))


@builtin
def mesh_query_inside_parity(
    id: uint64, point: vec3, dir: vec3, n_sample: int32, perturbation_scale: float32
) -> float32:
    """-1 inside and 1 outside, by the rays of `mesh_query_point_sign_parity`."""
    raise_unless(dir == vec3(1.0), "ValueError", "the rays' direction must be (1, 1, 1)")
    spread = stop_gradient(perturbation_scale)
    return where(by_parity(mesh_of(id), stop_gradient(point), n_sample, spread), -1.0, 1.0)


@builtin
def intersect_ray_tri_woop(
    start: vec3,
    dir: vec3,
    a: vec3,
    b: vec3,
    c: vec3,
    t: InOut[float32],
    u: InOut[float32],
    v: InOut[float32],
    sign: InOut[float32],
    normal: Any,
) -> bool:
    """`u` and `v` are the weights of `a` and `b`, and `sign` is positive for the front."""
    require(normal is None, "the normal must be `nullptr`")
    ray = ray_from(start, dir)
    distance = _distance(stop_gradient(ray), stop_gradient(a), stop_gradient(b), stop_gradient(c))
    is_hit = ray.is_possible & (distance >= 0.0)
    if is_hit:
        t, u, v = _coordinates(*_crossing(ray, a, b, c))
        sign = where(meets_front(ray, a, b, c), 1.0, -1.0)  # noqa: F841
    return is_hit


NAMES: dict[str, Any] = {
    "Mesh": Mesh,
    "mesh_get": mesh_get,
    "bvh_load_node": bvh_load_node,
    "mesh_query_inside_parity": mesh_query_inside_parity,
    "intersect_ray_tri_woop": intersect_ray_tri_woop,
}
