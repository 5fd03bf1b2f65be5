"""The tree of boxes behind a `Bvh` or a `Mesh`.

Items are sorted along a Morton curve, and each is a leaf. Every other node splits a run of them
between two positions, j and j + 1, and its children's *slots* are 2j + 2 and 2j + 3. The root has
slot 1, as if it were the right child of a split before the first item. So a slot's number gives one
end of its run, siblings share a cache line, and n items take 2n slots.

A slot holds its box, a *link*, and the other end of its run. A link is the left child's slot, or
`~item` for a leaf. The box is held as integers, so that no derivative ever enters the tree.
"""

import math
from typing import Any

from treadle._frontend import builtin
from treadle._library.arrays import in_groups
from treadle._library.custom_gradients import stop_gradient
from treadle._library.handles import raise_unless, resource
from treadle._library.primitives import cast, where
from treadle._library.searching import end_of_lower
from treadle._types import ArrayType, float32, int32, struct, uint32, uint64, vector
from treadle._types.named import mat33, vec3, vec3i

__all__ = ["bvh_get_group_root", "mesh_get_bvh", "mesh_get_group_root"]

Slot: Any = vector(8, int32)
_Pair: Any = vector(16, int32)
# The bits of a run of faces' summed vector area, and of its first moment about the box's centre.
Moments: Any = vector(12, int32)
Slots: Any = ArrayType(Slot, 1)
Integers: Any = ArrayType(int32, 1)
Points: Any = ArrayType(vec3, 1)
AllMoments: Any = ArrayType(Moments, 1)

ROOT, LINK, END = 1, 3, 7
MOST_ITEMS = 2**29
# Each level of the tree uses up a bit of the 64 in a key, or of the 29 in a position.
DEEPEST = 64 + 29
INFINITY = math.inf


@struct
class Tree:
    """What the id of a `Mesh` or a `Bvh` stands for. A `Bvh` has none of the last four arrays."""

    KIND, NAME = 2, "Mesh or Bvh"
    SHARED = ("points", "velocities", "indices")
    LENGTHS = {"points": "point_count", "velocities": "point_count", "indices": "index_count"}

    is_mesh: bool
    count: int32
    point_count: int32
    index_count: int32
    slots: Slots
    groups: Integers  # That of the item at each sorted position, if there are groups.
    nodes: Integers  # These two are the plan of a refit: see `_geometry/fitting.py`.
    starts: Integers
    points: Points
    velocities: Points
    indices: Integers
    moments: AllMoments  # For each slot, if it supports winding numbers.


@builtin
def mesh_of(id: Any) -> Any:
    mesh = resource(id, Tree)
    raise_unless(mesh.is_mesh, "ValueError", "{0} is the id of a Bvh, but this needs a Mesh", id)
    return mesh


@builtin
def lesser(a: Any, b: Any) -> Any:
    """One instruction, unlike `min`. If `a` is NaN it gives `b`."""
    return where(a < b, a, b)


@builtin
def greater(a: Any, b: Any) -> Any:
    return where(a > b, a, b)


@builtin
def box_in(slot: Any) -> Any:
    low, high = vec3(), vec3()
    for k in range(3):
        low[k], high[k] = cast(slot[k], float32), cast(slot[k + 4], float32)
    return low, high


@builtin
def moments_in(bits: Any) -> Any:
    area, moment = vec3(), mat33()
    for i in range(3):
        area[i] = cast(bits[i], float32)
        for j in range(3):
            moment[i, j] = cast(bits[3 + 3 * i + j], float32)
    return area, moment


@builtin
def moments_with(area: Any, moment: Any) -> Any:
    bits = Moments()
    for i in range(3):
        bits[i] = cast(area[i], int32)
        for j in range(3):
            bits[3 + 3 * i + j] = cast(moment[i, j], int32)
    return bits


@builtin
def run_of(number: Any, end: Any) -> Any:
    """The first and last positions under the slot with this number."""
    split, is_right = (number >> 1) - 1, (number & 1) == 1
    return where(is_right, split + 1, end), where(is_right, end, split)


@builtin
def slot_after(number: Any, end: Any) -> Any:
    """Where a walk from left to right goes on, once it is done with all that is under a slot."""
    return where((number & 1) == 1, 2 * end + 3, number + 1)


@builtin
def first_slot(tree: Any, root: int32) -> Any:
    is_slot = (root == -1) | ((root >= ROOT) & (root < 2 * tree.count))
    complaint = "{0} is no node of this tree; pass -1 or a group's root as `root`"
    raise_unless(is_slot, "IndexError", complaint, root)
    return where(root == -1, ROOT, root)


@builtin
def children(slots: Any, link: Any) -> Any:
    """Both slots, for one address and one check."""
    pair, left, right = in_groups(slots, 2, _Pair)[uint32(link) >> 1], Slot(), Slot()
    for k in range(8):
        left[k], right[k] = pair[k], pair[k + 8]
    return left, right


@builtin
def faces_of(mesh: Any) -> Any:
    return in_groups(mesh.indices, 3, vec3i)


@builtin
def at_vertices(values: Any, vertices: Any) -> Any:
    return values[uint32(vertices.x)], values[uint32(vertices.y)], values[uint32(vertices.z)]


@builtin
def corners(mesh: Any, face: Any) -> Any:
    return at_vertices(mesh.points, faces_of(mesh)[uint32(face)])


@builtin
def fixed_corners(mesh: Any, face: Any) -> Any:
    return stop_gradient(corners(mesh, face))


@builtin
def box_round(a: Any, b: Any, c: Any) -> Any:
    low, high = vec3(), vec3()
    for k in range(3):
        low[k], high[k] = lesser(a[k], lesser(b[k], c[k])), greater(a[k], greater(b[k], c[k]))
    return low, high


@builtin
def moving_as(value: Any, smooth: Any) -> Any:
    """`value`, with the derivative of `smooth`, which is the same but for rounding."""
    change = smooth - stop_gradient(smooth)
    return stop_gradient(value) + where(change == 0.0, change, 0.0)


@builtin
def _group_root(tree: Any, group: Any) -> Any:
    if tree.groups.shape[0] == 0:
        return int32(where((group == 0) & (tree.count > 0), ROOT, -1))
    first = end_of_lower(tree.groups, int32(0), tree.count, group, False)
    last = end_of_lower(tree.groups, int32(0), tree.count, group, True) - 1
    if last < first:
        return int32(-1)
    as_right_child = 2 * first + 1
    return where(tree.slots[as_right_child][END] == last, as_right_child, 2 * last + 2)


@builtin
def bvh_get_group_root(id: uint64, group: int32) -> int32:
    """The `root` that keeps a query of a `Bvh` to one group.

    For a group with no items it is -1, which queries take to mean the whole tree.
    """
    return _group_root(resource(id, Tree), group)


@builtin
def mesh_get_group_root(id: uint64, group: int32) -> int32:
    """The `root` that keeps a ray to one group of a `Mesh`'s faces, or -1 if it has none."""
    return _group_root(mesh_of(id), group)


@builtin
def mesh_get_bvh(id: uint64) -> uint64:
    """An id for the `bvh_query_…` builtins, whose items are the boxes round a `Mesh`'s faces."""
    return id
