"""Marching cubes: the surface on which a field of samples takes a given value.

Each node of the grid owns the cell, and the three edges, that start at it. Threads take an atomic's
results in their own order, so vertices and triangles come out in the order of their nodes.
"""

# Kernels are checked by Treadle's own compiler.
# mypy: disable-error-code="valid-type, no-untyped-def, operator, index, arg-type"

import functools
from typing import Any, NamedTuple

import numpy as np

from treadle._arrays import array, moves
from treadle._arrays.memory import Memory
from treadle._devices import recording
from treadle._frontend import builtin
from treadle._geometry.cube_cases import CORNERS, EDGES, triangles_by_case
from treadle._kernel import kernel
from treadle._launch import launch_beside
from treadle._library.atomics import atomic_add
from treadle._library.handles import raise_unless
from treadle._library.primitives import bit_count, isinf, isnan, min, tid, where
from treadle._types import ArrayType, float32, float64, int32, int64, uint8, uint64
from treadle._types.named import vec2i, vec3, vec3d, vec3i, vec4i

MOST_VERTICES = 2**31 - 1
MOST_TRIANGLES = MOST_VERTICES // 3

Field: Any = ArrayType(float32, 3)
Cases: Any = ArrayType(uint8, 3)
Firsts: Any = ArrayType(vec2i, 3)  # The numbers of a node's first vertex and first triangle.
Totals: Any = ArrayType(int64, 1)  # Of vertices and of triangles.
Table: Any = ArrayType(uint64, 1)
Integers: Any = ArrayType(int32, 1)
# A node, and then the axis of a vertex's edge, or a triangle's rank among its cell's.
Places: Any = ArrayType(vec4i, 1)

# A case's word in the table has four bits for each corner of its triangles, and then their number.
_COUNT_SHIFT = 60
_NEXT_CORNERS = tuple(CORNERS.index(step) for step in ((1, 0, 0), (0, 1, 0), (0, 0, 1)))
_NAN = "`field` is NaN at [{0}, {1}, {2}]; replace NaNs with a value outside the surface"
_OVERFLOW = (
    "the surface has {0} vertices and {1} triangles, but there is room for {2} and {3}; raise "
    "`vertex_capacity` and `triangle_capacity`"
)


def _edges_with(offsets: list[tuple[int, ...]]) -> tuple[int, ...]:
    """For each axis, a bit for each edge."""
    return tuple(sum(each[axis] << k for k, each in enumerate(offsets)) for axis in range(3))


_STARTS_LATER = _edges_with([CORNERS[start] for start, _ in EDGES])
_RUNS_ALONG = _edges_with([tuple(map(int.__sub__, CORNERS[b], CORNERS[a])) for a, b in EDGES])


@functools.cache
def _table() -> Memory:
    words = [
        sum(edge << 4 * k for k, edge in enumerate(sum(each, ()))) | len(each) << _COUNT_SHIFT
        for each in triangles_by_case()
    ]
    return np.array(words, np.uint64)


@builtin
def _crossed_axes(case: Any) -> Any:
    """A bit for each of a node's own edges that the surface crosses."""
    crossed = int32(0)
    for axis in range(3):
        crossed |= ((int32(case) ^ int32(case) >> _NEXT_CORNERS[axis]) & 1) << axis
    return crossed


@builtin
def _triangle_count(word: Any, node: Any, cases: Any) -> Any:
    has_cell = True
    for axis in range(3):
        has_cell &= node[axis] + 1 < cases.shape[axis]
    return where(has_cell, int32(word >> _COUNT_SHIFT), 0)


@builtin
def _case_at(field: Any, threshold: Any, i: Any, j: Any, k: Any) -> Any:
    """Past the end of the grid the last node repeats, so no edge there is crossed."""
    case = int32(0)
    for corner in range(8):
        x, y, z = CORNERS[corner]
        x, y = min(i + x, field.shape[0] - 1), min(j + y, field.shape[1] - 1)
        case |= int32(field[x, y, min(k + z, field.shape[2] - 1)] >= threshold) << corner
    return uint8(case)


@kernel
def _classify(field: Field, threshold: float32, cases: Cases):
    i, j, k = tid()
    raise_unless(not isnan(field[i, j, k]), "ValueError", _NAN, i, j, k)
    cases[i, j, k] = _case_at(field, threshold, i, j, k)


@kernel(deterministic=True)
def _number(cases: Cases, table: Table, totals: Totals, firsts: Firsts):
    i, j, k = tid()
    case = cases[i, j, k]
    if case != 0 and case != 255:
        vertex = atomic_add(totals, 0, int64(bit_count(_crossed_axes(case))))
        triangle = atomic_add(totals, 1, int64(_triangle_count(table[case], vec3i(i, j, k), cases)))
        firsts[i, j, k] = vec2i(int32(vertex), int32(triangle))


@kernel
def _check_room(totals: Totals, threshold: float32, room: vec2i, counts: Integers):
    raise_unless(not isnan(threshold), "ValueError", "`threshold` must be a number, not NaN")
    fits = totals[0] <= int64(room.x) and totals[1] <= int64(room.y)
    raise_unless(fits, "ValueError", _OVERFLOW, totals[0], totals[1], room.x, room.y)
    counts[0], counts[1] = int32(totals[0]), int32(totals[1])


@builtin
def _vertex_on(edge: Any, node: Any, cases: Any, firsts: Any) -> Any:
    for axis in range(3):
        node[axis] += _STARTS_LATER[axis] >> edge & 1
    earlier_axes = (_RUNS_ALONG[1] >> edge & 1) + 3 * (_RUNS_ALONG[2] >> edge & 1)
    crossed = _crossed_axes(cases[node.x, node.y, node.z])
    return firsts[node.x, node.y, node.z].x + bit_count(crossed & earlier_axes)


@kernel
def _list(cases: Cases, table: Table, firsts: Firsts, vertices: Places, triangles: Places):
    """Few nodes are on the surface. Later kernels run over these lists, and keep all lanes busy."""
    i, j, k = tid()
    case = cases[i, j, k]
    if case != 0 and case != 255:
        vertex, triangle = firsts[i, j, k]
        for axis in range(3):
            if _crossed_axes(case) >> axis & 1:
                vertices[vertex] = vec4i(i, j, k, axis)
                vertex += 1
        for rank in range(_triangle_count(table[case], vec3i(i, j, k), cases)):
            triangles[triangle + rank] = vec4i(i, j, k, rank)


@kernel
def _connect(
    cases: Cases, table: Table, firsts: Firsts, counts: Integers, places: Places, indices: Integers
):
    corners = vec3i()
    if tid() < counts[1]:
        i, j, k, rank = places[tid()]
        edges = int32(table[cases[i, j, k]] >> uint64(12 * rank))
        for corner in range(3):
            corners[corner] = _vertex_on(edges >> 4 * corner & 15, vec3i(i, j, k), cases, firsts)
    for corner in range(3):
        indices[3 * tid() + corner] = corners[corner]


@builtin
def _crossing(start: Any, end: Any, threshold: Any) -> Any:
    """How far along an edge the field meets the threshold. An infinite end pushes it away."""
    if isinf(start) or isinf(end):
        return 0.5 * float64(1 + int32(isinf(start)) - int32(isinf(end)))
    return (float64(threshold) - float64(start)) / (float64(end) - float64(start))


@kernel
def _interpolate(
    field: Field,
    threshold: float32,
    lower: vec3,
    upper: vec3,
    counts: Integers,
    places: Places,
    vertices: ArrayType(vec3, 1),
):
    position = vec3d()
    if counts[0] > 0:
        i, j, k, axis = places[tid() if tid() < counts[0] else 0]
        step = vec3i(int32(axis == 0), int32(axis == 1), int32(axis == 2))
        along = _crossing(field[i, j, k], field[i + step.x, j + step.y, k + step.z], threshold)
        position = vec3d(vec3i(i, j, k)) + vec3d(step) * along
    for axis in range(3):
        spacing = (float64(upper[axis]) - float64(lower[axis])) / float64(field.shape[axis] - 1)
        position[axis] = float64(lower[axis]) + position[axis] * spacing
    vertices[tid()] = vec3(position)


class Surface(NamedTuple):
    vertices: array
    indices: array
    counts: array  # Of the vertices and the triangles that are not padding.


def march(
    field: array, threshold: Any, lower: Any, upper: Any, room: tuple[int, int] | None
) -> Surface:
    """With `room` for so many vertices and triangles, nothing is read back to the host."""
    device, shape = field.device, field.shape

    def empty(dtype: Any, *extents: int) -> array:
        return array._allocate(extents, dtype, zeroed=False, device=device)

    with recording.paused():  # Only the last launch has a derivative.
        cases, firsts, counts = empty(uint8, *shape), empty(vec2i, *shape), empty(int32, 2)
        totals = moves.scratch((2,), np.int64, True, device)
        moves.fill(table := moves.scratch((256,), np.uint64, device=device), _table())
        launch_beside(_classify, shape, [field, threshold, cases])
        launch_beside(_number, shape, [cases, table, totals, firsts])

        vertex_room, triangle_room = room or _room_needed(totals)
        launch_beside(
            _check_room, 1, [totals, threshold, vec2i(vertex_room, triangle_room), counts]
        )
        edges, cells = empty(vec4i, vertex_room), empty(vec4i, triangle_room)
        vertices, indices = empty(vec3, vertex_room), empty(int32, 3 * triangle_room)
        launch_beside(_list, shape, [cases, table, firsts, edges, cells])
        launch_beside(_connect, triangle_room, [cases, table, firsts, counts, cells, indices])
        if field.requires_grad:  # Setting it to False would stop a tape's hidden gradient.
            vertices.requires_grad = True
    arguments = [field, threshold, lower, upper, counts, edges, vertices]
    launch_beside(_interpolate, vertex_room, arguments)
    return Surface(vertices, indices, counts)


def _room_needed(totals: Memory) -> tuple[int, int]:
    what = "marching cubes without `vertex_capacity` and `triangle_capacity`"
    moves.needs_host(totals, what)
    vertices, triangles = moves.on_host(totals, what).tolist()
    if vertices > MOST_VERTICES or triangles > MOST_TRIANGLES:
        raise ValueError(
            f"the surface has {vertices:,} vertices and {triangles:,} triangles, which int32 "
            "indices cannot count; extract it in parts"
        )
    return vertices, triangles
