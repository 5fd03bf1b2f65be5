"""Graph colouring, on the host. Each choice depends on the last, so it is no work for a kernel.

A Gauss-Seidel solver's results depend on its colours, so the order of ties is part of the result.
"""

import enum
import heapq
import itertools
import math
from collections import Counter
from typing import Any

import numpy as np

from treadle import _logs
from treadle._algorithms import operands
from treadle._arrays import array
from treadle._devices.devices import DeviceLike
from treadle._types import int32

Neighbours = list[list[int]]

# Groups whose sizes differ by no more than this count as even.
_EVEN_ENOUGH = 2


class GraphColoringAlgorithm(enum.IntEnum):
    """The order in which nodes take the lowest colour that their neighbours leave free."""

    MCS = 0
    """Maximum cardinality search: next is the node with the most coloured neighbours."""

    GREEDY = 1
    """By falling degree. It usually needs more colours."""


def graph_coloring_assign(
    edges: array,
    node_colors: array,
    algorithm: GraphColoringAlgorithm = GraphColoringAlgorithm.MCS,
) -> int:
    """Fill `node_colors` so that no edge joins two nodes of one colour, and count the colours.

    Both arrays hold int32 on the CPU. Each row of `edges` is a pair of nodes; one that joins a node
    to itself is ignored.
    """
    node_count = len(_on_host("node_colors", node_colors, 1))
    operands.require_writable(node_colors=node_colors)
    neighbours = _neighbours(edges, node_count)
    if not node_count:
        raise RuntimeError("cannot colour an empty graph; give `node_colors` an element a node")
    if algorithm == GraphColoringAlgorithm.MCS:
        order = _by_cardinality(neighbours)
    elif algorithm == GraphColoringAlgorithm.GREEDY:
        order = sorted(range(node_count), key=lambda node: -len(neighbours[node]))
    else:
        raise RuntimeError(f"`algorithm` must be a GraphColoringAlgorithm, not {algorithm!r}")
    colours = [-1] * node_count
    for node in order:
        taken, colour = {colours[other] for other in neighbours[node]}, 0
        while colour in taken:
            colour += 1
        colours[node] = colour
    node_colors.assign(np.array(colours, np.int32))
    return max(colours) + 1


def graph_coloring_balance(
    edges: array,
    node_colors: array,
    color_count: int,
    target_max_min_ratio: float,
    *,
    max_iterations: int | None = None,
) -> float:
    """Move nodes into the smallest group of one colour, wherever no neighbour forbids it.

    It stops when the largest group is at most `target_max_min_ratio` times the smallest, when they
    differ by at most two nodes, or when no move helps. It also stops, with a warning, after
    `max_iterations` moves, by default as many as there are nodes.

    Returns:
        The ratio of the largest group to the smallest, which is never worse than at the start.
    """
    colours = _on_host("node_colors", node_colors, 1)
    operands.require_writable(node_colors=node_colors)
    neighbours = _neighbours(edges, len(colours))
    limit = len(colours) if max_iterations is None else _checked_limit(max_iterations)
    if operands.integer("color_count", color_count) <= 0 or not len(colours):
        return 1.0
    _check_colours(colours, color_count)
    if color_count > len(colours):  # Some group must stay empty.
        return math.inf
    groups = _Groups(neighbours, colours.tolist(), color_count)
    ratio, fruitless = groups.ratio(), 0
    for moves in itertools.count():
        # Moves that leave the ratio as it is can go round in circles.
        if ratio <= target_max_min_ratio or fruitless > len(colours):
            break
        if (move := groups.next_move()) is None:
            break
        if moves == limit:
            _logs.warn(
                f"graph colouring reached its {limit}-iteration limit (achieved ratio {ratio:g}, "
                f"target {target_max_min_ratio:g}); raise `max_iterations` to go on",
                stacklevel=2,
            )
            break
        node, colour = move
        previous = groups.colours[node]
        groups.move(node, colour)
        if (reached := groups.ratio()) > ratio:
            groups.move(node, previous)
            break
        ratio, fruitless = reached, fruitless + 1 if reached == ratio else 0
    node_colors.assign(np.array(groups.colours, np.int32))
    return ratio


def graph_coloring_get_groups(
    node_colors: array, color_count: int, return_wp_array: bool = True, device: DeviceLike = "cpu"
) -> tuple[Any, ...]:
    """For each colour, its nodes in rising order: as arrays on `device`, or as NumPy's."""
    colours = _on_host("node_colors", node_colors, 1)
    if operands.integer("color_count", color_count) < 0:
        raise RuntimeError(f"`color_count` must be non-negative, but it is {color_count}")
    if not color_count:
        return ()
    _check_colours(colours, color_count)
    nodes = np.argsort(colours, kind="stable").astype(np.int32)
    groups = np.split(nodes, np.bincount(colours, minlength=color_count).cumsum()[:-1])
    return tuple(array(x, dtype=int32, device=device) if return_wp_array else x for x in groups)


def _on_host(name: str, given: array, ndim: int) -> np.ndarray[Any, Any]:
    operands.require_arrays(**{name: given})
    if not given.device.is_cpu:
        raise RuntimeError(f'`{name}` must be on the CPU; move it with .to("cpu")')
    if given.dtype is not int32:
        raise RuntimeError(f"`{name}` must have dtype int32, but it is {given!r}")
    if given.ndim != ndim:
        raise RuntimeError(f"`{name}` must be {ndim}-dimensional, but has the shape {given.shape}")
    return given.numpy()


def _check_colours(colours: np.ndarray[Any, Any], count: int) -> None:
    if len(bad := np.flatnonzero((colours < 0) | (colours >= count))):
        raise RuntimeError(
            f"node {bad[0]} has color {colours[bad[0]]}, but `color_count` allows [0, {count})"
        )


def _checked_limit(limit: int) -> int:
    if isinstance(limit, bool) or not hasattr(limit, "__index__"):
        raise TypeError(f"max_iterations must be an integer or None, not {limit!r}")
    if limit < 0:
        raise ValueError(f"max_iterations must be non-negative, but it is {limit}")
    if limit >= 2**31:
        raise ValueError(f"max_iterations must not exceed {2**31 - 1}, but it is {limit}")
    return limit


def _neighbours(edges: array, node_count: int) -> Neighbours:
    """Those of each node, in the order of the edges."""
    pairs = _on_host("edges", edges, 2)
    if pairs.shape[1] != 2:
        raise RuntimeError(f"`edges` must have the shape (edge_count, 2), not {pairs.shape}")
    if len(bad := np.flatnonzero(((pairs < 0) | (pairs >= node_count)).any(axis=1))):
        raise RuntimeError(
            f"edge {bad[0]} has endpoints {tuple(pairs[bad[0]].tolist())}, but `node_colors` has "
            f"only the nodes in the range [0, {node_count})"
        )
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    others = pairs[:, ::-1].ravel()[np.argsort(pairs.ravel(), kind="stable")].tolist()
    ends = np.bincount(pairs.ravel(), minlength=node_count).cumsum().tolist()
    return [others[start:end] for start, end in itertools.pairwise([0, *ends])]


def _take_out(members: list[int], places: list[int], node: int) -> None:
    """The last member fills the gap."""
    if (last := members.pop()) != node:
        members[places[node]], places[last] = last, places[node]


def _by_cardinality(neighbours: Neighbours) -> list[int]:
    """A node's weight is the number of its neighbours that come before it, or -1 once it has come.

    Those of positive weight wait in buckets. When there are none, the lowest node that is left
    starts a new component.
    """
    weights, places = [0] * len(neighbours), [0] * len(neighbours)
    buckets: list[list[int]] = [[] for _ in range(max(map(len, neighbours)) + 1)]
    starts = (node for node, weight in enumerate(weights) if not weight)
    order, heaviest = [], 0
    for _ in neighbours:
        while heaviest and not buckets[heaviest]:
            heaviest -= 1
        if heaviest:
            _take_out(buckets[heaviest], places, node := buckets[heaviest][0])
        else:
            node = next(starts)
        order.append(node)
        weights[node] = -1
        for other in neighbours[node]:
            if (weight := weights[other]) < 0:
                continue
            if weight:
                _take_out(buckets[weight], places, other)
            weights[other] = weight = weight + 1
            places[other] = len(buckets[weight])
            buckets[weight].append(other)
            if weight > heaviest:
                heaviest = weight
    return order


class _Search:
    """How far one group has been searched for nodes that may take one other colour."""

    def __init__(self) -> None:
        self.reached = 0
        self.changed: list[int] = []  # A heap of the places before that to look at again.

    def reconsider(self, place: int) -> None:
        if place < self.reached:
            heapq.heappush(self.changed, place)


class _Groups:
    """The nodes of each colour. Searches go on where they stopped, or they would be quadratic."""

    def __init__(self, neighbours: Neighbours, colours: list[int], count: int) -> None:
        self.neighbours, self.colours = neighbours, colours
        self._members: list[list[int]] = [[] for _ in range(count)]
        self._places = []
        for node, colour in enumerate(colours):
            self._places.append(len(self._members[colour]))
            self._members[colour].append(node)
        self._searches: list[dict[int, _Search]] = [{} for _ in range(count)]
        self._around: dict[int, Counter[int]] = {}  # The colours of a node's neighbours.

    def ratio(self) -> float:
        sizes = list(map(len, self._members))
        return max(sizes) / min(sizes) if min(sizes) else math.inf

    def next_move(self) -> tuple[int, int] | None:
        """A node and the smallest group's colour. The largest group is asked first."""
        sizes = list(map(len, self._members))
        largest, smallest = sizes.index(max(sizes)), sizes.index(min(sizes))
        if sizes[largest] - sizes[smallest] <= _EVEN_ENOUGH:
            return None
        for source in largest, *range(len(sizes)):
            if source != smallest and (node := self._first_free(source, smallest)) is not None:
                return node, smallest
        return None

    def _first_free(self, source: int, colour: int) -> int | None:
        members, search = self._members[source], self._searches[source].get(colour)
        if search is None:
            search = self._searches[source][colour] = _Search()
        while search.changed:
            if search.changed[0] < len(members):
                if self._is_free(node := members[search.changed[0]], colour):
                    return node
            heapq.heappop(search.changed)
        while search.reached < len(members):
            if self._is_free(node := members[search.reached], colour):
                return node
            search.reached += 1
        return None

    def _is_free(self, node: int, colour: int) -> bool:
        if node not in self._around:
            self._around[node] = Counter([self.colours[x] for x in self.neighbours[node]])
        return not self._around[node][colour]

    def move(self, node: int, colour: int) -> None:
        previous, places = self.colours[node], self._places
        _take_out(self._members[previous], places, node)
        for search in self._searches[previous].values():
            search.reconsider(places[node])
        self.colours[node], places[node] = colour, len(self._members[colour])
        self._members[colour].append(node)
        for search in self._searches[colour].values():
            search.reconsider(places[node])
        for other in self.neighbours[node]:
            if (around := self._around.get(other)) is not None:
                around[previous] -= 1
                around[colour] += 1
                searches = self._searches[self.colours[other]]
                if not around[previous] and previous in searches:
                    searches[previous].reconsider(places[other])
