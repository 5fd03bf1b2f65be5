"""Which points of the nest reach a given position along one axis of an array.

The index must be a function of one *coordinate*, a linear combination of the nest's variables. Over
most of its range, the *stretch*, the index is the coordinate plus a shift. The few coordinates
outside it, such as those that wrap or are clamped, are *strays*, and may lead anywhere.

    index(rem(add(tid, n - 1), n)):     shift -1, stretch [1, n), and the stray 0
"""

from collections.abc import Iterator
from typing import NamedTuple

from treadle._analysis.access.forms import form_of, unchecked
from treadle._analysis.access.nest import Nest, Variable, sources_of
from treadle._ir import arithmetic as op
from treadle._ir import ops
from treadle._ir.builder import Builder
from treadle._ir.nodes import Function, Value
from treadle._ir.rewriter import fresh
from treadle._ir.scalars import I32
from treadle._passes.interior import Interior, interior
from treadle._passes.reorder.evaluate import Arguments, Evaluator, times

Direction = tuple[tuple[Variable, int], ...]

_LARGEST_FACTOR = 1 << 8


class AxisMap(NamedTuple):
    """How the index along one axis of an array follows from the nest's variables.

    `direction` gives the coordinate, as variables and their factors. `pivot` is the variable that
    is solved for, given the coordinate and the other variables.

    A map without strays is the coordinate plus `shift`. A map with strays has the index itself as
    its `subscript`. With no pivot, that index is the same throughout the launch.
    """

    direction: Direction = ()
    pivot: Variable | None = None
    shift: int = 0
    subscript: Value | None = None

    @property
    def has_strays(self) -> bool:
        return self.subscript is not None

    def pivot_at(self, builder: Builder, coordinate: Value) -> dict[Variable, Value]:
        """The variables at one point with this coordinate, those that are zero left out."""
        if self.pivot is None:
            return {}
        return {self.pivot: times(builder, coordinate, dict(self.direction)[self.pivot])}


class Maps:
    def __init__(self, nest: Nest) -> None:
        self._nest = nest
        # For each map with a pivot and strays, from `_index_function`.
        self.interiors: dict[AxisMap, Interior] = {}
        self._known: dict[Value, AxisMap | None] = {}

    def of(self, index: Value) -> AxisMap | None:
        if index not in self._known:
            self._known[index] = self._infer(index)
        return self._known[index]

    def _infer(self, index: Value) -> AxisMap | None:
        nest = self._nest
        if not (variables := nest.variables(index)):
            return None if variables is None else AxisMap(subscript=index)
        direction, *others = [*self._directions(index, set())] or [()]
        opposite = tuple((variable, -factor) for variable, factor in direction)
        pivot = _pivot_of(direction)
        if pivot is None or any(each not in (direction, opposite) for each in others):
            return None
        if nest.is_rising(unchecked(index)):
            return AxisMap(direction, pivot, nest.forms.of(unchecked(index)).constant)
        for each in (direction, opposite):
            found = AxisMap(each, pivot, subscript=index)
            inner = interior(self._index_function(found), 1)
            terms = dict(form_of(inner.kernel.body.yields[0]).terms)
            is_fixed = Nest(inner.kernel, 1).is_invariant
            if terms.pop(0, 0) == 1 and all(isinstance(x, Value) and is_fixed(x) for x in terms):
                self.interiors[found] = inner
                return found
        return None

    def _directions(self, value: Value, seen: set[Value]) -> Iterator[Direction]:
        """Each combination of variables that goes into a value."""
        nest = self._nest
        if value in seen or nest.is_invariant(value):
            return
        seen.add(value)
        terms = nest.forms.of(value).terms
        if own := [(atom, factor) for atom, factor in terms.items() if nest.is_variable(atom)]:
            yield tuple(sorted(own, key=lambda term: nest.position_of(term[0])))
        for atom in terms:
            if isinstance(atom, Value) and atom.source:
                for source in sources_of(atom):
                    yield from self._directions(source, seen)

    def _index_function(self, map: AxisMap) -> Function:
        """A kernel of one axis that yields the index. It takes the launch's extents and then the
        least coordinate, after the parameters, and its threads count coordinates from there."""
        nest = self._nest
        arguments = Arguments(
            fresh(nest.kernel.body.params), [Value(I32) for _ in range(nest.rank)]
        )
        builder = Builder([*arguments.params, *arguments.extents, least := Value(I32)])
        coordinate = builder.tid(0)
        if any(factor < 0 for _, factor in map.direction):
            coordinate = builder.apply(op.ADD, coordinate, least)
        assert map.subscript is not None
        evaluator = _CheckingEvaluator(builder, nest, arguments, map.pivot_at(builder, coordinate))
        return Function("index", builder.finish([evaluator.of(map.subscript)]))


class _CheckingEvaluator(Evaluator):
    """Keeps each `index`, from which `interior` learns where it neither wraps nor fails."""

    def index(self, position: Value, extent: Value, subscript: ops.Subscript) -> Value:
        return self.builder.index(position, [extent], ops.Subscript(0, subscript.name))


def _pivot_of(direction: Direction) -> Variable | None:
    """The outermost variable, which in `tid + k` is the long one."""
    has_small_factors = all(abs(factor) <= _LARGEST_FACTOR for _, factor in direction)
    return (
        direction[0][0] if direction and has_small_factors and abs(direction[0][1]) == 1 else None
    )
