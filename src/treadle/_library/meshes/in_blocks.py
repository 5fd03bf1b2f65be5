"""Searches that a block shares, which hand each of its threads an item at a time.

One thread walks the tree, so the items come in the order of the plain search on every device.
"""

from typing import Any

from treadle._frontend import InOut, builtin, intrinsic
from treadle._frontend.calls import Caller
from treadle._frontend.values import members
from treadle._ir import blocks
from treadle._ir.builder import ZERO
from treadle._library.meshes.overlaps import (
    BvhQuery,
    bvh_query_aabb,
    bvh_query_next,
    bvh_query_ray,
    mesh_query_aabb,
)
from treadle._types import int32, struct, uint64
from treadle._types.named import vec3

__all__ = [
    "BvhQueryTiled",
    "MeshQueryAABBTiled",
    "bvh_query_aabb_tiled",
    "bvh_query_next_tiled",
    "bvh_query_ray_tiled",
    "mesh_query_aabb_next_tiled",
    "mesh_query_aabb_tiled",
    "tile_bvh_query_aabb",
    "tile_bvh_query_next",
    "tile_bvh_query_ray",
    "tile_mesh_query_aabb",
    "tile_mesh_query_aabb_next",
    "tile_query_valid",
]


@struct
class BvhQueryTiled:
    """The state of a block's search of a `Bvh` or a `Mesh`."""

    _boxes: BvhQuery
    _is_valid: bool


MeshQueryAABBTiled = BvhQueryTiled


@builtin
def _step(boxes: Any, slot: Any) -> Any:
    item, boxes._walk.slot = int32(-1), slot
    bvh_query_next(boxes, item)
    return item, boxes._walk.slot


@intrinsic
def _next_batch(caller: Caller, boxes: Any) -> Any:
    """A tile with an item or -1 for each thread, and the slot at which the walk goes on."""
    team = caller.team()
    items, place = team.new(int32, (team.size,)), team.new(int32, (1,))
    with team.each(1):
        place[ZERO] = members(members(boxes)["_walk"])["slot"]
        with team.loop(team.size) as k:
            item, place[ZERO] = caller.call(_step, (boxes, place[ZERO]))
            items[k] = team.marked(blocks.GATHERED, item)
    return items.operand, place[ZERO], items[ZERO]


@builtin
def tile_bvh_query_aabb(id: uint64, low: vec3, high: vec3) -> BvhQueryTiled:
    """As `bvh_query_aabb`, for a whole block, whose threads must pass the same arguments."""
    return BvhQueryTiled(bvh_query_aabb(id, low, high), True)


@builtin
def tile_bvh_query_ray(id: uint64, start: vec3, dir: vec3) -> BvhQueryTiled:
    """As `bvh_query_ray`, for a whole block, whose threads must pass the same arguments."""
    return BvhQueryTiled(bvh_query_ray(id, start, dir), True)


@builtin
def tile_mesh_query_aabb(id: uint64, low: vec3, high: vec3) -> BvhQueryTiled:
    """As `mesh_query_aabb`, for a whole block, whose threads must pass the same arguments."""
    return BvhQueryTiled(mesh_query_aabb(id, low, high)._boxes, True)


@builtin
def tile_bvh_query_next(query: InOut[BvhQueryTiled]) -> Any:
    """A tile with the next item of a block's search for each thread, or -1 once they run out."""
    items, slot, first = _next_batch(query._boxes)
    query._boxes._walk.slot, query._is_valid = slot, first >= 0
    return items


@builtin
def tile_query_valid(query: BvhQueryTiled) -> bool:
    """False once a block's search has given a tile with no item."""
    return query._is_valid


bvh_query_aabb_tiled, bvh_query_ray_tiled = tile_bvh_query_aabb, tile_bvh_query_ray
mesh_query_aabb_tiled = tile_mesh_query_aabb
bvh_query_next_tiled = tile_mesh_query_aabb_next = mesh_query_aabb_next_tiled = tile_bvh_query_next
