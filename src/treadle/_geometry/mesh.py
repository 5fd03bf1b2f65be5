"""`Mesh`: a tree over triangles, whose points stay the user's own array."""

# Kernels are checked by Treadle's own compiler.
# mypy: disable-error-code="valid-type, no-untyped-def, operator, index, arg-type"

from typing import Any

from treadle._arrays import array
from treadle._devices import recording
from treadle._frontend import builtin
from treadle._geometry import fitting, trees
from treadle._geometry.hierarchy import Hierarchy, check_options
from treadle._kernel import kernel
from treadle._launch import launch_beside
from treadle._library.custom_gradients import stop_gradient
from treadle._library.handles import arrays_of, raise_unless
from treadle._library.matrices import outer
from treadle._library.meshes.faces import MeshArrays
from treadle._library.meshes.layout import (
    AllMoments,
    Integers,
    Moments,
    Points,
    Slots,
    Tree,
    at_vertices,
    box_in,
    box_round,
    faces_of,
    fixed_corners,
    mesh_of,
    moments_in,
    moments_with,
)
from treadle._library.primitives import isfinite, tid, where
from treadle._library.vectors import cross
from treadle._runtime.resources import Members
from treadle._types import int32, uint32, uint64
from treadle._types.named import mat33, vec3

__all__ = ["Mesh"]

_BAD_INDEX = "face {0} of a Mesh has the index {1}, but there are {2} points"


@builtin
def _checked_corners(mesh: Any, face: Any) -> Any:
    vertices = faces_of(mesh)[uint32(face)]
    for vertex in vertices:
        is_known = uint32(vertex) < uint32(mesh.points.shape[0])
        raise_unless(is_known, "IndexError", _BAD_INDEX, face, vertex, mesh.point_count)
    return stop_gradient(at_vertices(mesh.points, vertices))


# These go by the id, so that a graph uses the points that the mesh has when it is replayed.
@kernel
def _find_centres(centres: Points, id: uint64):
    centres[tid()] = trees.centre_of(*box_round(*_checked_corners(mesh_of(id), tid())))


@builtin
def _fit_leaf(slots: Any, number: Any, face: Any, mesh: Any) -> None:
    a, b, c = _checked_corners(mesh, face)
    total = a + b + c
    fitting.set_box_if(isfinite(total.x + total.y + total.z), slots, number, *box_round(a, b, c))


@kernel
def _fit_blocks(slots: Slots, nodes: Integers, starts: Integers, count: int32, id: uint64):
    mesh = mesh_of(id)
    fitting.for_leaves(slots, count, tid(), faces_of(mesh), _fit_leaf, mesh)
    fitting.for_nodes(slots, nodes, starts, tid(), fitting.join_boxes, 0)


@builtin
def _centre(slot: Any) -> Any:
    low, high = box_in(slot)
    return (low + high) * 0.5


@builtin
def _sum_leaf(slots: Any, number: Any, face: Any, data: Any) -> None:
    mesh, moments = data
    a, b, c = fixed_corners(mesh, face)
    area, centre = cross(b - a, c - a) * 0.5, _centre(slots[number])
    moment = outer(area, ((a - centre) + (b - centre) + (c - centre)) / 3.0)
    moments[number] = where(isfinite(centre), moments_with(area, moment), Moments())


@builtin
def _join_sums(slots: Any, number: Any, left: Any, moments: Any) -> None:
    area, moment, centre = vec3(), mat33(), _centre(slots[number])
    for child in (left, left + 1):
        (its_area, its_moment), shift = moments_in(moments[child]), _centre(slots[child]) - centre
        area += its_area
        moment += its_moment + outer(its_area, where(isfinite(shift), shift, vec3()))
    moments[number] = moments_with(area, moment)


@kernel
def _sum_blocks(
    slots: Slots, nodes: Integers, starts: Integers, count: int32, moments: AllMoments, id: uint64
):
    mesh = mesh_of(id)
    fitting.for_leaves(slots, count, tid(), faces_of(mesh), _sum_leaf, (mesh, moments))
    fitting.for_nodes(slots, nodes, starts, tid(), _join_sums, moments)


@kernel
def _sum_tier(slots: Slots, nodes: Integers, starts: Integers, first: int32, moments: AllMoments):
    fitting.for_nodes(slots, nodes, starts, first + tid(), _join_sums, moments)


class Mesh(Hierarchy):
    """Triangles to query with rays, points and boxes. Kernels take its `id`.

    The mesh uses the arrays that it is given, and not copies. Call `refit` after changing points.

    Args:
        points: An array of `vec3`. A face with a corner that is not finite is never found.
        indices: An array of int32, with three indices into `points` for each face.
        velocities: An array like `points`, for `mesh_eval_velocity`.
        support_winding_number: Whether to prepare for `mesh_query_point_sign_winding_number`.
        bvh_constructor, bvh_leaf_size: They have no effect, since there is one builder.
        groups: An int32 for each face, by which a ray can be kept to one group.
    """

    _as_annotation_ = MeshArrays

    def __init__(
        self,
        points: array,
        indices: array,
        velocities: array | None = None,
        support_winding_number: bool = False,
        bvh_constructor: Any = None,
        bvh_leaf_size: int | None = None,
        groups: array | None = None,
    ) -> None:
        extras = {"groups": groups is not None, "support_winding_number": support_winding_number}
        check_options(bvh_constructor, bvh_leaf_size, **extras)
        self._start(self._checked("points", points, vec3).device, is_mesh=True)
        if len(self._checked("indices", indices, int32)) % 3:
            raise RuntimeError(
                f"a Mesh has three `indices` for each face, not {len(indices)} in all"
            )
        self._borrowed = {"points": points, "indices": indices}
        if velocities is not None:
            self._borrowed["velocities"] = self._checked(
                "velocities", velocities, vec3, len(points)
            )
        self.support_winding_number = bool(support_winding_number)
        self._take_items(len(indices) // 3, groups)
        self.rebuild()

    def _array(self, name: str) -> Any:
        if self._leaves is not None:
            return self._leaves[1 + list(arrays_of(Tree)).index(name)]
        if recording.is_symbolic() and not self._is_new_to_trace():
            return self._current().arrays[name]
        return self._borrowed.get(name)

    def _contents(self) -> tuple[dict[str, array], dict[str, int]]:
        numbers = {"point_count": len(self._borrowed["points"]), "index_count": 3 * self._count}
        return self._borrowed, numbers

    @property
    def points(self) -> Any:
        """The vertices. Assigning another array of the same shape also refits."""
        return self._array("points")

    @points.setter
    def points(self, points: array) -> None:
        self._replace("points", points)

    @property
    def velocities(self) -> Any:
        """One for each vertex, or None. They may be changed or assigned without a refit."""
        return self._array("velocities")

    @velocities.setter
    def velocities(self, velocities: array) -> None:
        self._replace("velocities", velocities)

    @property
    def indices(self) -> Any:
        """Three for each face."""
        return self._array("indices")

    def _replace(self, name: str, values: array) -> None:
        self._refuse_if_jax_value()
        borrowed = {name: self._checked(name, values, vec3, len(self.points))}
        if name == "points" or self._is_new_to_trace():
            self._update(rebuilds=False, **borrowed)
        else:
            with self._changing("change"):
                self._name_arrays(self._room_for({}, **borrowed), borrowed)
        if not recording.is_symbolic():
            self._borrowed |= borrowed

    def refit(self) -> None:
        """Make queries follow `points` as they are now, and keep the tree's shape."""
        self._update(rebuilds=False)

    def rebuild(self) -> None:
        """As `refit`, with a new shape. Queries are then faster if the points have moved far."""
        self._update(rebuilds=True)

    def _lengths(self) -> dict[str, int]:
        lengths = super()._lengths()
        return lengths | {"moments": lengths["slots"]} if self.support_winding_number else lengths

    def _write_centres(self, centres: array) -> None:
        launch_beside(_find_centres, self._count, [centres, self.id])

    def _fit(self, members: Members) -> None:
        tree, moments = members.arrays, members.arrays["moments"]
        fitting.run(tree, self._count, (_fit_blocks, [self.id]))
        if self.support_winding_number:
            fitting.run(
                tree, self._count, (_sum_blocks, [moments, self.id]), (_sum_tier, [moments])
            )

    def __repr__(self) -> str:
        return "<Mesh as a JAX value>" if self._leaves else f"<Mesh of {self._count:,} faces>"
