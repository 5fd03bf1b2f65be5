"""Queries of a hash grid: space is cut into cubic cells, which wrap round a table of fixed shape.

The points are sorted by cell, with x the fastest axis, then by group, then by index. So cells that
are neighbours in x hold one *run* of points, and the usual query reads 9 runs rather than 27 cells.

Neighbouring threads read much the same runs. So the lanes of a SIMD group walk the union of theirs
together, each sitting out the stretches that are not its own. Every thread sees just its own points
in its own order, but the loop's index is equal in all lanes: loads are broadcasts, not gathers.

In a periodic box, cells are slices along its edges, and a whole number of them fill it. So all the
images of a point fall in one cell, and only the choice of a query's cells differs.
"""

from typing import Any, TypeVar

from treadle._frontend import InOut, builtin
from treadle._library.handles import raise_unless, resource
from treadle._library.primitives import abs, floor, isnan, lane_min, max, min, where
from treadle._library.searching import end_of_lower
from treadle._library.vectors import dot, length
from treadle._types import (
    ArrayType,
    Float,
    canonical_type,
    float16,
    float32,
    float64,
    int32,
    struct,
    type_name,
    uint32,
    uint64,
    vector,
)
from treadle._types.named import mat33d, vec3d, vec3i, vec3ui

__all__ = ["HashGridQuery", "hash_grid_point_id", "hash_grid_query", "hash_grid_query_next"]

Point: Any = vector(3, Float)

# Up to here, float64 arithmetic on cell numbers is exact. Farther points share the last cell.
_FARTHEST_CELL = 2.0**52
# A cell's width is kept within these, so that its inverse is finite and not zero.
_WIDTHS_32, _WIDTHS_64 = (2.0**-126, 2.0**126), (2.0**-1022, 2.0**1022)
# These stand for the position of a lane whose run has ended. The next run in its row comes before
# any other lane's points, and the next row after all of them.
_NEEDS_RUN, _NEEDS_ROW = -1, 2**31 - 1

Integers: Any = ArrayType(int32, 1)


@struct
class Grid:
    """What the id of a `HashGrid` stands for. Its arrays are absent until it is built."""

    KIND, NAME = 1, "HashGrid"

    # Of a coordinate. A periodic grid negates it, so exported kernels that know no boxes refuse it.
    bits: int32
    shape: vec3i
    count: int32
    width: float64  # Of a cell.
    starts: Integers  # Cell c holds the sorted positions from starts[c] up to starts[c + 1].
    order: Integers  # The point at each sorted position.
    groups: Integers  # Its group, if there are groups.
    # Only for a periodic grid.
    axes: mat33d  # Times a point, its position in cells.
    cells: vec3i  # The part of `shape` that is in use.


_PRECISIONS = float16, float32, float64


def precision(dtype: object) -> Any:
    """The canonical form of a grid's `dtype`."""
    if canonical_type(dtype) not in _PRECISIONS:
        raise TypeError(f"`dtype` must be float16, float32 or float64, not {type_name(dtype)}")
    return canonical_type(dtype)


class HashGridQuery:
    """The state of a search of a `HashGrid`, as `hash_grid_query` returns it.

    As an annotation it takes a query of any precision, and `HashGridQuery[float64]` takes only one.
    """

    def __class_getitem__(cls, dtype: object) -> Any:
        return _QUERIES[precision(dtype)]


def _query_type(dtype: Any) -> Any:
    class Query(HashGridQuery):
        _position: int32
        _end: int32
        # The box of cells, and where its next run starts. These lie below twice the grid's shape.
        _low: vec3ui
        _high: vec3ui
        _cell: vec3ui
        _shape: vec3ui
        _starts: Integers
        _order: Integers
        _groups: Integers
        _by_group: bool
        _group: int32

    Query.__name__ = Query.__qualname__ = f"HashGridQuery[{dtype.__name__}]"
    return struct(Query)


_QUERIES = {dtype: _query_type(dtype) for dtype in _PRECISIONS}
_Query16, _Query32, _Query64 = _QUERIES[float16], _QUERIES[float32], _QUERIES[float64]
Query = TypeVar("Query", _Query16, _Query32, _Query64)


@builtin
def _widened(x: Any) -> Any:
    return x if type(x) == float64 else float32(x)


@builtin
def _limited(number: Any) -> Any:
    return where(isnan(number), 0.0, min(max(number, -_FARTHEST_CELL), _FARTHEST_CELL))


@builtin
def _cell_number(x: Any, width: Any) -> Any:
    """Along one axis, before wrapping. It never falls as `x` rises, so no query misses a point."""
    narrowest, widest = _WIDTHS_64 if type(x) == float64 else _WIDTHS_32
    return _limited(float64(floor(x * (1.0 / min(max(type(x)(width), narrowest), widest)))))


@builtin
def _wrapped(number: Any, extent: Any) -> Any:
    return int32(number - floor(number / float64(extent)) * float64(extent))


@builtin
def cell_of(point: Any, shape: Any, width: Any) -> Any:
    cell = int32(0)
    for axis in (2, 1, 0):
        number = _cell_number(_widened(point[axis]), width)
        cell = cell * shape[axis] + _wrapped(number, shape[axis])
    return cell


@builtin
def periodic_cell_of(point: Any, axes: Any, cells: Any) -> Any:
    cell = int32(0)
    for axis in (2, 1, 0):
        number = _limited(floor(dot(axes[axis], vec3d(point))))
        cell = cell * cells[axis] + _wrapped(number, cells[axis])
    return cell


@builtin
def _periodic_span(grid: Any, axis: Any, point: Any, max_dist: Any) -> Any:
    """The first and the last cell that a ball touches, along one axis and before wrapping."""
    along, wide = grid.axes[axis], vec3d(point)
    middle, reach = dot(along, wide), float64(max_dist) * length(along)
    # A displacement is rounded, so a point that is just too far away may seem near enough.
    size = dot(abs(along), abs(wide)) + float64(grid.cells[axis]) + abs(reach)
    reach += size * (2.0**-49 if type(max_dist) == float64 else 2.0**-20)
    return _limited(floor(middle - reach)), _limited(floor(middle + reach))


@builtin
def check_precision(grid: Any, coordinate: Any) -> None:
    own, bits = abs(grid.bits), int32(8 * type(coordinate)._size_)
    complaint = "a HashGrid of float{0} cannot take a query in float{1}; convert the point"
    raise_unless(own == bits, "TypeError", complaint, own, bits)


@builtin
def _begin(grid: Any, point: Any, max_dist: Any) -> Any:
    if type(max_dist) == float16:
        query = _Query16()
    elif type(max_dist) == float32:
        query = _Query32()
    else:
        query = _Query64()
    check_precision(grid, max_dist)

    shape, low, high = grid.shape, vec3d(), vec3d()
    if grid.bits < 0:
        shape = grid.cells
        for axis in range(3):
            low[axis], high[axis] = _periodic_span(grid, axis, point, max_dist)
    else:
        for axis in range(3):
            low[axis] = _cell_number(_widened(point[axis]) - _widened(max_dist), grid.width)
            high[axis] = _cell_number(_widened(point[axis]) + _widened(max_dist), grid.width)

    is_empty = grid.count == 0
    for axis in range(3):
        # A box that is wider than the grid must not meet a cell twice.
        width = int32(min(high[axis] - low[axis] + 1.0, float64(shape[axis])))
        query._low[axis] = uint32(_wrapped(low[axis], shape[axis]))
        query._high[axis] = query._low[axis] + uint32(width)
        is_empty |= width <= 0
    query._high.z = where(is_empty, 0, query._high.z)
    query._cell, query._shape = query._low, vec3ui(shape)
    query._starts, query._order, query._groups = grid.starts, grid.order, grid.groups
    return query


@builtin
def hash_grid_query(id: uint64, point: Point, max_dist: Float, group: Any = None) -> HashGridQuery:
    """Start a search of a `HashGrid` for the points within `max_dist` of `point`.

    Loop over the result with `for`, or call `hash_grid_query_next`. It gives each point in the
    cells that the search touches, once and in a fixed order. Some are too far away, so test their
    distance. With `group`, a grid that was built with groups gives only the points of that group.
    In a periodic box, distances are those of `hash_grid_displacement`.
    """
    query = _begin(resource(id, Grid), point, max_dist)
    if group is not None:
        query._by_group, query._group = query._groups.shape[0] != 0, group
    return query


@builtin
def _open_next_run(query: InOut[Any]) -> None:
    cell, shape = query._cell, query._shape
    # Unsigned, so the subtraction wins only where it does not go below zero.
    x, y, z = min(cell, cell - shape)
    width = where(query._by_group, 1, min(query._high.x - cell.x, shape.x - x))
    first = (z * shape.y + y) * shape.x + x
    low, high = uint32(query._starts[first]), uint32(query._starts[first + width])
    if query._by_group:
        low = end_of_lower(query._groups, low, high, query._group, False)
        high = end_of_lower(query._groups, low, high, query._group, True)
    query._position, query._end = int32(low), int32(high)

    row_ends = cell.x + width >= query._high.x
    plane_ends = row_ends & (cell.y + 1 >= query._high.y)
    query._cell = vec3ui(
        where(row_ends, query._low.x, cell.x + width),
        where(plane_ends, query._low.y, cell.y + uint32(row_ends)),
        cell.z + uint32(plane_ends),
    )


@builtin
def _has_more(query: Any) -> Any:
    return (query._position < query._end) | (query._cell.z < query._high.z)


@builtin
def _share(query: InOut[Any]) -> Any:
    """The lanes that are furthest behind go on, until one's run ends or they catch up another.

    Opening a run costs the same for one lane as for all, so lanes start each row of cells together.
    """
    is_idle, is_within_row = query._position >= query._end, query._cell.x != query._low.x
    need = where(is_within_row, _NEEDS_RUN, _NEEDS_ROW)
    start = lane_min(where(is_idle, need, query._position))
    if (start == _NEEDS_RUN) | (start == _NEEDS_ROW):
        if is_idle & (need == start):
            _open_next_run(query)
        start = lane_min(where(query._position < query._end, query._position, _NEEDS_ROW))
    is_busy = query._position < query._end
    is_mine = is_busy & (query._position == start)
    stop = where(is_mine, query._end, where(is_busy, query._position, _NEEDS_ROW))
    return is_mine, start, lane_min(stop)


@builtin
def _take(query: InOut[Any], position: Any) -> Any:
    query._position = position + 1
    # The mask changes nothing, but shows that the index needs no wrapping where it is used.
    return query._order[uint32(position)] & 0x7FFFFFFF


@builtin
def hash_grid_query_next(query: InOut[Query], index: InOut[int32]) -> bool:
    """Set `index` to a search's next point, and say whether there was one."""
    while (query._position >= query._end) & _has_more(query):
        _open_next_run(query)
    found = query._position < query._end
    if found:
        index = _take(query, query._position)  # noqa: F841
    return found


for _type in _QUERIES.values():
    _type._next_ = hash_grid_query_next
    _type._has_more_, _type._share_, _type._take_ = _has_more, _share, _take


@builtin
def hash_grid_point_id(id: uint64, index: int32) -> int32:
    """The point at position `index` when a `HashGrid`'s points are sorted by cell.

    Give each thread the point at its own position, and neighbouring threads search the same cells,
    which is much faster. A grid that has not been built gives -1.
    """
    grid = resource(id, Grid)
    if grid.starts.shape[0] == 0:
        return int32(-1)
    complaint = "position {0} is out of bounds for a HashGrid of {1} points"
    raise_unless(uint32(index) < uint32(grid.count), "IndexError", complaint, index, grid.count)
    return grid.order[index]
