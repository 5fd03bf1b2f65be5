"""Queries that give, one at a time, the items whose boxes touch a shape."""

from typing import Any

from treadle._frontend import InOut, builtin
from treadle._library.custom_gradients import stop_gradient
from treadle._library.handles import resource
from treadle._library.meshes.distances import square_to_box, square_to_triangle
from treadle._library.meshes.layout import (
    INFINITY,
    Integers,
    Points,
    Slots,
    Tree,
    fixed_corners,
    greater,
    lesser,
    mesh_of,
)
from treadle._library.meshes.rays import span_in_box
from treadle._library.meshes.search import Walk, next_item, walk_from
from treadle._library.primitives import isfinite, isnan, where
from treadle._types import float32, int32, struct, uint64
from treadle._types.named import vec3

__all__ = [
    "BvhQuery",
    "MeshQuery",
    "MeshQueryAABB",
    "bvh_query_aabb",
    "bvh_query_capsule",
    "bvh_query_next",
    "bvh_query_ray",
    "bvh_query_sphere",
    "mesh_query_aabb",
    "mesh_query_aabb_next",
    "mesh_query_next",
    "mesh_query_sphere",
]

_BOX, _SPHERE, _RAY, _CAPSULE = range(4)
# More than the rounding of a ray's distance to a side, so that one which only touches still counts.
_SLACK = 2.0**-21


@struct
class _Shape:
    """A box's corners, a ray's start and inverse direction, or a sphere's centre."""

    kind: int32
    first: vec3
    second: vec3
    radius: float32


@struct
class BvhQuery:
    """The state of a search of a `Bvh`, as the `bvh_query_…` builtins return it."""

    _slots: Slots
    _walk: Walk
    _shape: _Shape
    _item: int32


@struct
class MeshQuery:
    """The state of a search of a `Mesh`, as `mesh_query_aabb` or `mesh_query_sphere` returns it."""

    _boxes: BvhQuery
    points: Points
    indices: Integers
    _item: int32


MeshQueryAABB = MeshQuery


@builtin
def _begin(tree: Any, root: Any, kind: Any, first: Any, second: Any, radius: Any) -> Any:
    shape = stop_gradient(_Shape(kind, first, second, greater(0.0, radius)))
    is_possible = (
        ~isnan(second) & ~isnan(radius) & (~isnan(first) if kind == _BOX else isfinite(first))
    )
    return BvhQuery(tree.slots, walk_from(tree, root, is_possible), shape, 0)


@builtin
def _touches(probe: Any, low: Any, high: Any) -> Any:
    shape, max_dist = probe
    is_touched = low.x < INFINITY
    if shape.kind == _BOX:
        for k in range(3):
            is_touched &= (low[k] <= shape.second[k]) & (shape.first[k] <= high[k])
    elif shape.kind == _SPHERE:
        is_touched &= square_to_box(shape.first, low, high) <= shape.radius * shape.radius
    else:
        margin = vec3(shape.radius)
        enters, leaves = span_in_box(shape.first, shape.second, low - margin, high + margin)
        is_touched &= (enters * (1.0 - _SLACK) <= lesser(leaves, max_dist)) & (enters < INFINITY)
        is_touched &= (shape.kind == _CAPSULE) | (enters < max_dist) | (enters == 0.0)
    return is_touched


@builtin
def bvh_query_aabb(id: uint64, low: vec3, high: vec3, root: int32 = -1) -> BvhQuery:
    """Start a search of a `Bvh` for the items whose boxes touch the box from `low` to `high`.

    Loop over the result with `for`, or call `bvh_query_next`. Each item comes once, in an order
    that is fixed by the last build. `root` keeps the search to a group.
    """
    return _begin(resource(id, Tree), root, _BOX, low, high, float32(0.0))


@builtin
def bvh_query_ray(id: uint64, start: vec3, dir: vec3, root: int32 = -1) -> BvhQuery:
    """As `bvh_query_aabb`, along `start + t * dir` for `t >= 0`. The nearest is not first."""
    return _begin(resource(id, Tree), root, _RAY, start, 1.0 / dir, float32(0.0))


@builtin
def bvh_query_capsule(
    id: uint64, start: vec3, dir: vec3, radius: float32, root: int32 = -1
) -> BvhQuery:
    """As `bvh_query_ray`, with each box grown by `radius` on every side."""
    return _begin(resource(id, Tree), root, _CAPSULE, start, 1.0 / dir, radius)


@builtin
def bvh_query_sphere(id: uint64, center: vec3, radius: float32, root: int32 = -1) -> BvhQuery:
    """As `bvh_query_aabb`, for the boxes within `radius` of `center`."""
    return _begin(resource(id, Tree), root, _SPHERE, center, vec3(), radius)


@builtin
def bvh_query_next(
    query: InOut[BvhQuery], index: InOut[int32], max_dist: float32 = INFINITY
) -> bool:
    """Set `index` to a search's next item, and say whether there was one.

    A ray must enter a box before `t = max_dist`, and a capsule no later. That may fall from call
    to call, but not rise.
    """
    item = next_item(query._slots, query._walk, (query._shape, stop_gradient(max_dist)), _touches)
    if item >= 0:
        index = item  # noqa: F841
    return item >= 0


@builtin
def _of_mesh(id: Any, kind: Any, first: Any, second: Any, radius: Any) -> Any:
    mesh = mesh_of(id)
    return MeshQuery(_begin(mesh, -1, kind, first, second, radius), mesh.points, mesh.indices, 0)


@builtin
def mesh_query_aabb(id: uint64, low: vec3, high: vec3) -> MeshQuery:
    """Start a search of a `Mesh` for the faces whose boxes touch the box from `low` to `high`.

    Loop over the result with `for`, or call `mesh_query_next`.
    """
    return _of_mesh(id, _BOX, low, high, float32(0.0))


@builtin
def mesh_query_sphere(id: uint64, center: vec3, radius: float32) -> MeshQuery:
    """As `mesh_query_aabb`, for the faces that themselves come within `radius` of `center`."""
    return _of_mesh(id, _SPHERE, center, vec3(), radius)


@builtin
def mesh_query_next(query: InOut[MeshQuery], index: InOut[int32]) -> bool:
    """Set `index` to a search's next face, and say whether there was one."""
    # With one way out, the compiler sees that only the walk changes, so its caller's loop keeps
    # the shape's kind as a constant, and the arrays as the same for all lanes.
    shape, face, is_found = query._boxes._shape, int32(0), bool(False)
    if shape.kind == _BOX:
        is_found = bvh_query_next(query._boxes, face)
    else:
        while not is_found and bvh_query_next(query._boxes, face):
            distance = square_to_triangle(shape.first, *fixed_corners(query, face))
            is_found = distance <= shape.radius * shape.radius
    index = where(is_found, face, index)
    return is_found


@builtin
def mesh_query_aabb_next(query: InOut[MeshQuery], index: InOut[int32]) -> bool:
    """As `mesh_query_next`."""
    return mesh_query_next(query, index)


# What a `for` loop needs. Each lane finds its own next item, so every range holds just one.
@builtin
def _has_more(query: Any) -> Any:
    walk = query._walk if type(query) == BvhQuery else query._boxes._walk
    return walk.slot != walk.stop


@builtin
def _share(query: InOut[Any]) -> Any:
    item = int32(0)
    advance = bvh_query_next if type(query) == BvhQuery else mesh_query_next
    is_found = advance(query, item)
    query._item = item
    return is_found, int32(0), int32(1)


@builtin
def _take(query: InOut[Any], position: Any) -> Any:
    return query._item


_type: Any
for _type in BvhQuery, MeshQuery:
    _type._next_, _type._has_more_, _type._share_, _type._take_ = None, _has_more, _share, _take
