"""`Bvh`: a tree over boxes that the user gives."""

# Kernels are checked by Treadle's own compiler.
# mypy: disable-error-code="valid-type, no-untyped-def, operator, index, arg-type"

from typing import Any

from treadle._arrays import array
from treadle._frontend import builtin
from treadle._geometry import fitting, trees
from treadle._geometry.hierarchy import Hierarchy, check_options
from treadle._kernel import kernel
from treadle._launch import launch_beside
from treadle._library.custom_gradients import stop_gradient
from treadle._library.meshes.layout import (
    Integers,
    Points,
    Slots,
)
from treadle._library.primitives import isnan, tid
from treadle._runtime.resources import Members
from treadle._types import int32, struct, uint32, uint64
from treadle._types.named import vec3

__all__ = ["Bvh"]


@kernel
def _find_centres(centres: Points, lowers: Points, uppers: Points):
    centres[tid()] = stop_gradient(trees.centre_of(lowers[tid()], uppers[tid()]))


@builtin
def _fit_leaf(slots: Any, number: Any, item: Any, boxes: Any) -> None:
    low, high = stop_gradient((boxes[0][uint32(item)], boxes[1][uint32(item)]))
    fitting.set_box_if(~isnan(low) & ~isnan(high), slots, number, low, high)


@kernel
def _fit_blocks(
    slots: Slots, nodes: Integers, starts: Integers, count: int32, lowers: Points, uppers: Points
):
    fitting.for_leaves(slots, count, tid(), lowers, _fit_leaf, (lowers, uppers))
    fitting.for_nodes(slots, nodes, starts, tid(), fitting.join_boxes, 0)


@struct
class _Named:
    """What `Bvh` means as an annotation. No builtin takes or gives one."""

    id: uint64


class Bvh(Hierarchy):
    """Finds the boxes that touch a shape. Kernels take its `id`, and call `bvh_query_aabb` and kin.

    Args:
        lowers, uppers: Arrays of `vec3`, with the corners of each item's box. Queries see them as
            they were at the last build or refit. A box with a NaN is never found.
        constructor, leaf_size: They have no effect, since there is one builder.
        groups: An int32 for each item, by which a query can be kept to one group.
    """

    _as_annotation_ = _Named

    def __init__(
        self,
        lowers: array,
        uppers: array,
        constructor: Any = None,
        groups: array | None = None,
        leaf_size: int = 1,
    ) -> None:
        check_options(constructor, leaf_size, groups=groups is not None)
        self.lowers, self.uppers = self._checked("lowers", lowers, vec3), uppers
        self._start(lowers.device, is_mesh=False)
        self._take_items(len(lowers), groups)
        self.rebuild()

    def _check_boxes(self) -> None:
        self._refuse_if_jax_value()
        for name in "lowers", "uppers":
            self._checked(name, getattr(self, name), vec3, self._count)

    def _write_centres(self, centres: array) -> None:
        launch_beside(_find_centres, self._count, [centres, self.lowers, self.uppers])

    def _fit(self, members: Members) -> None:
        fitting.run(members.arrays, self._count, (_fit_blocks, [self.lowers, self.uppers]))

    def refit(self) -> None:
        """Take the boxes from `lowers` and `uppers` again, and keep the tree's shape."""
        self._check_boxes()
        self._update(rebuilds=False)

    def rebuild(self, constructor: Any = None) -> None:
        """As `refit`, with a new shape. Queries are then faster if the items have moved far."""
        check_options(constructor, None)
        self._check_boxes()
        self._update(rebuilds=True)

    def __repr__(self) -> str:
        return "<Bvh as a JAX value>" if self._leaves else f"<Bvh of {self._count:,} boxes>"
