"""The displacement to a point's nearest image, in the periodic box of a hash grid.

A *lattice* is a matrix of seven rows. The first three are the box's shortest edges, and the next
three are their duals, whose products with a vector count the edges in it. An open axis has zeros.
"""

from typing import Any

from treadle._frontend import builtin
from treadle._library.custom_gradients import stop_gradient
from treadle._library.factories import matrix_from_rows
from treadle._library.handles import resource
from treadle._library.hash_grid import Grid, Point, check_precision
from treadle._library.primitives import abs, copysign, rint
from treadle._library.ranges import widened
from treadle._library.vectors import dot, length_sq
from treadle._types import ArrayType, float32, float64, int32, matrix, struct, uint64

__all__ = ["hash_grid_displacement"]

DUALS = 3
SURE = 6  # This row starts with a squared distance within which an image must be the nearest.

_FIELDS = {name: field.type for name, field in Grid._fields_.items()}
# JAX may have no float64, so each precision has its own array. At most one is present.
_FIELDS["lattice32"] = ArrayType(matrix((7, 3), float32), 1)
_FIELDS["lattice64"] = ArrayType(matrix((7, 3), float64), 1)


@struct
class GridWithBox:
    """All of a `HashGrid`. Queries read only the `Grid` in it, and so have no floats to track."""

    KIND, NAME = Grid.KIND, Grid.NAME
    SHARED = ()
    __annotations__ = _FIELDS


@builtin
def _further_steps(offset: Any, edges: Any) -> Any:
    """With the shortest edges, rounding misses the nearest image by at most one of each."""
    best, best_gain, code = type(offset)(), offset.dtype(0.0), int32(14)
    while code < 27:  # In base 3, one of each pair of opposite steps.
        steps = type(offset)(code // 9 - 1, code // 3 % 3 - 1, code % 3 - 1)
        shift = steps * edges
        along = dot(offset, shift)
        gain = 2.0 * abs(along) - length_sq(shift)
        if gain > best_gain:
            best, best_gain = steps * copysign(offset.dtype(1.0), along), gain
        code += 1
    return best


@builtin
def _nearest(offset: Any, lattice: Any) -> Any:
    edges = matrix_from_rows(lattice[0], lattice[1], lattice[2])
    fixed, steps = stop_gradient(lattice), type(offset)()
    for axis in range(3):
        steps[axis] = rint(dot(fixed[DUALS + axis], stop_gradient(offset)))
    offset -= steps * edges
    if length_sq(offset) > fixed[SURE, 0]:
        offset -= _further_steps(stop_gradient(offset), stop_gradient(edges)) * edges
    return offset


@builtin
def hash_grid_displacement(id: uint64, start: Point, end: Point) -> Point:
    """The vector from `start` to the nearest image of `end`, in a `HashGrid`'s periodic box.

    It has derivatives by both points and by the box. For a grid without a box it is `end - start`.
    """
    grid = resource(id, GridWithBox)
    check_precision(grid, start.x)
    offset = widened(end) - widened(start)
    if grid.bits < 0:
        lattice = grid.lattice64 if start.dtype == float64 else grid.lattice32
        offset = _nearest(offset, lattice[0])
    return type(start)(offset)
