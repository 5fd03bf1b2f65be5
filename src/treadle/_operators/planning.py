"""Divides an operator's expressions into stages, and finds the part of each that is needed.

All is fused into the kernel that uses it, unless it needs a launch of its own, or is read so often
that storing it is cheaper. The expressions are visited from the results back, so each knows all its
readers when its turn comes.
"""

import heapq
import itertools
import math
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from treadle._fields.domains import Domain
from treadle._fields.expressions import (
    Constant,
    Counting,
    Expression,
    Foreign,
    Given,
    Mapped,
    Reduced,
    Scan,
    Scanned,
    Shape,
    State,
    unmoved,
)
from treadle._fields.functions import FUNCTIONS
from treadle._fields.indices import Coordinate, Entry, Index, Point

# Writing an element and reading it back takes about as long as this many SIMD instructions.
_STORING = 64
# An expression is also stored if its copies in kernels would come to more than this.
_LONGEST = 1500
_LONGEST_VECTOR, MOST_AXES = 4, 4

Box = tuple[range, ...]


class Store(NamedTuple):
    """The part of an expression in `box`. Its last axes, as many as `components`, are unrolled."""

    expression: Expression
    box: Box
    components: int
    # Along each of the other axes, the first thread that has an element.
    shifts: Shape | None = None

    @property
    def shape(self) -> Shape:
        return tuple(map(len, self.box))

    @property
    def rank(self) -> int:
        return len(self.box) - self.components

    def points(self) -> Iterator[Point]:
        """Those that one thread has."""
        shifts = self.shifts or (0,) * self.rank
        leading = [
            Index(Coordinate(k), span.start - shift, span.start, span.stop - 1)
            for k, (span, shift) in enumerate(zip(self.box, shifts, strict=False))
        ]
        for positions in itertools.product(*self.box[self.rank :]):
            yield *leading, *map(Index.fixed, positions)


class Stage(NamedTuple):
    """One launch, which computes `stores`. What it does with them depends on its `owner`:

    - None: it stores them.
    - `Foreign`: it stores them, and the function is then applied to them.
    - `Reduced`: it reduces the one.
    - `Scan`: they are the steps, of which those in `kept` are stored.
    """

    stores: list[Store]
    owner: Expression | None = None
    kept: tuple[Scanned, ...] = ()


class Result(NamedTuple):
    expression: Expression
    domain: Domain


class _Demand(NamedTuple):
    point: Point
    evaluations: float


# By the scope that they are in, and by their point.
_Demands = dict[tuple[Hashable, Point], _Demand]


class Planner:
    def __init__(self, results: Sequence[Result]) -> None:
        self.stages: list[Stage] = []  # In the order in which they run.
        # The part that is stored of each expression that is not fused into its readers.
        self.boxes: dict[Expression, Box] = {}
        self._demands: dict[Expression, _Demands] = {}
        self._pending: list[tuple[int, Expression]] = []
        self._kept: dict[Scan, list[Scanned]] = {}
        groups = list(_groups(results))
        for group in groups:
            self._launch(Stage(group))
        while self._pending:
            _, expression = heapq.heappop(self._pending)
            self._visit(expression, self._demands.pop(expression))
        self.stages = self.stages[len(groups) :][::-1]
        for group in groups:
            if stores := [each for each in group if not self._is_at_hand(each)]:
                self.stages.append(Stage(stores))

    def _is_at_hand(self, store: Store) -> bool:
        return isinstance(store.expression, Given) or self.boxes.get(store.expression) == store.box

    def _demand(self, expression: Expression, point: Point, scope: Hashable, count: float) -> None:
        expression, point = unmoved(expression, point)
        if expression not in self._demands:
            heapq.heappush(self._pending, (-expression.serial_number, expression))
        demands = self._demands.setdefault(expression, {})
        if known := demands.get((scope, point)):
            point = tuple(map(_wider, point, known.point))
            count = max(count, known.evaluations)
        demands[scope, point] = _Demand(point, count)

    def _launch(self, stage: Stage, is_opened: bool = False) -> None:
        """If it `is_opened`, the stage is there to compute its one store from that one's parts."""
        self.stages.append(stage)
        for store in stage.stores:
            for point in store.points():
                count, scope = math.prod(store.shape[: store.rank]), len(self.stages)
                if is_opened:
                    self._open(store.expression, scope, _Demand(point, count))
                else:
                    self._demand(store.expression, point, scope, count)

    def _open(self, expression: Expression, scope: Hashable, demand: _Demand) -> None:
        for source, point, arm, share in expression.reads(demand.point):
            inner = scope if arm is None else (scope, expression.test(demand.point), arm)
            self._demand(source, point, inner, demand.evaluations * share)

    def _visit(self, expression: Expression, demands: _Demands) -> None:
        if isinstance(expression, Given | Constant | Counting | State):
            return
        box = _hull(expression.shape, [demand.point for demand in demands.values()])
        if isinstance(expression, Scanned):
            self._kept.setdefault(expression.scan, []).append(expression)
            for key, (point, count) in demands.items():
                self._demand(expression.scan, point[: expression.scan.ndim], key, count)
        elif isinstance(expression, Scan):
            self._scan(expression, box)
        elif isinstance(expression, Reduced):
            source, kept = expression.source, dict(zip(expression.kept, box, strict=True))
            self.boxes[expression] = box
            whole = tuple(kept.get(k, range(n)) for k, n in enumerate(source.shape))
            self._launch(Stage([_store(source, whole)], expression))
        elif isinstance(expression, Foreign):
            self.boxes[expression] = box
            self._launch(Stage([_store(x, box) for x in expression.operands], expression))
        elif _is_worth_storing(expression, list(demands.values()), box):
            self.boxes[expression] = box
            self._launch(Stage([_store(expression, box)]), is_opened=True)
        else:
            for (scope, _), demand in demands.items():
                self._open(expression, scope, demand)

    def _scan(self, scan: Scan, box: Box) -> None:
        k = scan.axis
        along = range(box[k].stop) if scan.forward else range(box[k].start, scan.shape[k])

        def store(expression: Expression) -> Store:
            components = tuple(map(range, expression.shape[scan.ndim :]))
            return Store(expression, (*box[:k], along, *box[k + 1 :], *components), len(components))

        kept = tuple(self._kept.pop(scan))
        self.boxes |= {member: store(member).box for member in kept}
        self._launch(Stage(list(map(store, scan.steps.values())), scan, kept))
        for first in (store(state.first) for state in scan.steps):
            for point in first.points():
                self._demand(first.expression, point, scan, 0)


def components_in(shape: Shape) -> int:
    """How many of the last axes to take for a vector's or a matrix's, where nothing says."""
    short = len(list(itertools.takewhile(lambda n: 1 < n <= _LONGEST_VECTOR, reversed(shape[1:]))))
    return min(max(short, len(shape) - MOST_AXES), 2)


def _store(expression: Expression, box: Box) -> Store:
    return Store(expression, box, components_in(tuple(map(len, box))))


def _groups(results: Sequence[Result]) -> Iterator[list[Store]]:
    """Results on about the same domain share a kernel, and so what they have in common."""
    groups: list[list[Result]] = []
    for result in {each.expression: each for each in results}.values():
        if result.expression.size:
            group = next((each for each in groups if _go_together([*each, result])), None)
            if group is None:
                groups.append(group := [])
            group.append(result)
    for group in groups:
        starts = [[x.start if x.is_finite() else 0 for x in each.domain.ranges] for each in group]
        first = list(map(min, zip(*starts, strict=True)))
        yield [
            Store(
                x,
                tuple(map(range, x.shape)),
                x.ndim - len(own),
                tuple(a - b for a, b in zip(own, first, strict=True)),
            )
            for (x, _), own in zip(group, starts, strict=True)
        ]


def _go_together(group: Sequence[Result]) -> bool:
    domains = [each.domain for each in group]
    if len({domain.dims for domain in domains}) > 1 or not all(x.is_finite() for x in domains):
        return False
    columns = zip(*[domain.ranges for domain in domains], strict=True)
    hull = math.prod(max(x.stop for x in each) - min(x.start for x in each) for each in columns)
    return 2 * min(domain.size for domain in domains) >= hull


def _wider(a: Index, b: Index) -> Index:
    return Index(a.base, a.offset, min(a.low, b.low), max(a.high, b.high))


def _hull(shape: Shape, points: Sequence[Point]) -> Box:
    spans = [
        (min(x.low for x in each), max(x.high for x in each)) for each in zip(*points, strict=True)
    ]
    return tuple(range(max(a, 0), min(b + 1, n)) for (a, b), n in zip(spans, shape, strict=True))


def _is_worth_storing(expression: Expression, demands: Sequence[_Demand], box: Box) -> bool:
    size = math.prod(map(len, box))
    if expression.scans or len(box) > MOST_AXES + 2:
        return False
    # A lone number is computed once for each row, which is as good as free.
    repeats = sum(demand.evaluations for demand in demands) / size - 1 if size > 1 else 0
    enough = min(_STORING / max(repeats, 1e-9), _LONGEST / max(len(demands) - 1, 1e-9))
    return enough <= _LONGEST and _cost(expression, demands[0].point, enough) > enough


def _cost(expression: Expression, point: Point, enough: float) -> int:
    """Of one element, or at least `enough`. Parts that it reads in several places count as loads,
    since whether they are stored is a question of their own."""
    points, pending, total = {expression: {point}}, [(0, expression)], 0
    while pending and total <= enough:
        _, part = heapq.heappop(pending)
        point, *others = found = points.pop(part)
        if others or isinstance(part, Given):
            total += sum(8 if isinstance(x[-1:] and x[-1].base, Entry) else 1 for x in found)
            continue
        total += (
            FUNCTIONS[part.name].cost if isinstance(part, Mapped) and part.name in FUNCTIONS else 0
        )
        for source, at in (unmoved(*read[:2]) for read in part.reads(point)):
            if source not in points:
                heapq.heappush(pending, (-source.serial_number, source))
            points.setdefault(source, set()).add(at)
    return total
