"""Derives the triangles that marching cubes puts in a cell, for each *case*.

Bit k of a case is set if corner k is *outside*: at or above the threshold. The rules are:

1. On each face, a line cuts off each run of neighbouring outside corners. That depends on the face
   alone, so the two cells that share it agree, and the surface has no holes.
2. Those lines join into loops, which run anticlockwise as seen from outside the surface.
3. A loop is split by the shortest diagonals that do not lie in a face, where the next cell might
   put the same one. So no edge has more than two triangles.
"""

import functools
import itertools
from collections.abc import Iterator

Triangle = tuple[int, int, int]

_SQUARE = (0, 0), (1, 0), (1, 1), (0, 1)
CORNERS = tuple((x, y, z) for z in (0, 1) for x, y in _SQUARE)
# Round the bottom, round the top, then the uprights. Each starts at its lower corner.
_PAIRS = [(z + k, z + (k + 1) % 4) for z in (0, 4) for k in range(4)]
_PAIRS += [(k, k + 4) for k in range(4)]
EDGES = tuple((a, b) if CORNERS[a] < CORNERS[b] else (b, a) for a, b in _PAIRS)


def _faces() -> Iterator[list[int]]:
    """The corners of each, anticlockwise as seen from outside the cell."""
    for axis, side in itertools.product(range(3), (0, 1)):
        turned = [(side, u, v) for u, v in (_SQUARE if side else _SQUARE[::-1])]
        yield [CORNERS.index((p[-axis], p[1 - axis], p[2 - axis])) for p in turned]


_FACES = list(_faces())


def _edge(a: int, b: int) -> int:
    return EDGES.index((a, b) if (a, b) in EDGES else (b, a))


def _loops(case: int) -> Iterator[list[int]]:
    following = {}
    for face in _FACES:
        outside = [case >> corner & 1 for corner in face]
        for last in range(4):
            if outside[last] and not outside[last - 3]:
                first = last
                while outside[first - 1]:
                    first -= 1
                following[_edge(face[last], face[last - 3])] = _edge(face[first - 1], face[first])
    while following:
        loop = [min(following)]
        while (edge := following.pop(loop[-1])) != loop[0]:
            loop.append(edge)
        yield loop


def _splits(loop: list[int]) -> Iterator[list[Triangle]]:
    """Every triangulation."""
    if len(loop) < 3:
        yield []
    for apex in range(1, len(loop) - 1):
        for before, after in itertools.product(_splits(loop[: apex + 1]), _splits(loop[apex:])):
            yield [*before, (loop[0], loop[apex], loop[-1]), *after]


@functools.cache
def _cost(a: int, b: int) -> int:
    """The squared length of a line between two edges' middles, and much more in a face."""
    ends = [CORNERS[corner] for corner in (*EDGES[a], *EDGES[b])]
    is_in_face = any({*EDGES[a], *EDGES[b]} <= {*face} for face in _FACES)
    squared = sum((p + q - r - s) ** 2 for p, q, r, s in zip(*ends, strict=True))
    return squared + 1000 if is_in_face else squared


def _total_cost(split: list[Triangle]) -> int:
    """The loop's own lines add the same to every split."""
    return sum(_cost(a, b) + _cost(b, c) + _cost(c, a) for a, b, c in split)


@functools.cache
def triangles_by_case() -> tuple[tuple[Triangle, ...], ...]:
    """A triangle names the three edges that its vertices lie on."""
    return tuple(
        tuple(each for loop in _loops(case) for each in min(_splits(loop), key=_total_cost))
        for case in range(256)
    )
