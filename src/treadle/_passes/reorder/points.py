"""Visits the points of the nest from which a source's sites reach one cell."""

import enum
from collections.abc import Callable, Sequence

from treadle._analysis.access.nest import Variable
from treadle._ir import arithmetic as op
from treadle._ir.builder import TRUE, ZERO, Builder
from treadle._ir.nodes import Const, Region, Value
from treadle._ir.scalars import I32
from treadle._passes.reorder.evaluate import times
from treadle._passes.reorder.frames import StepFunction
from treadle._passes.reorder.jobs import TermSource
from treadle._passes.reorder.maps import AxisMap
from treadle._passes.reorder.planner import GatherBox, MapStretch
from treadle._passes.reorder.replay import Replay, Terms, either_terms
from treadle._passes.reorder.slices import Slice

State = list[Value]


class Among(enum.Enum):
    """Which coordinates of one axis to try: those in the stretch, the strays, or both."""

    STRETCH = enum.auto()
    STRAYS = enum.auto()
    ALL = enum.auto()


def only_if(builder: Builder, condition: Value, state: State, step: Callable[[], State]) -> State:
    """The state that `step` gives if the condition holds, and otherwise `state`."""
    if condition == TRUE:
        return step()
    with builder.region() as then:
        then.yields = step()
    return builder.branch(condition, then, Region.yielding(state))


class Points:
    """Emits the code that finds each point, and calls `take` to add its terms to a state."""

    def __init__(
        self,
        frame: StepFunction,
        box: GatherBox,
        source: TermSource,
        slice: Slice,
        take: Callable[[State, Terms], State],
    ) -> None:
        self._frame, self._source, self._slice, self._take = frame, source, slice, take
        self._builder, self._box = frame.builder, box
        self._stretches = [MapStretch(*map(frame.fact, box.stretches[x])) for x in source.maps]
        self._coordinates: dict[int, Value] = {}

    def visit(self, cell: Sequence[Value], among: Sequence[Among], state: State) -> State:
        builder, maps = self._builder, self._source.maps
        for map, kind in zip(maps, among, strict=True):
            is_empty = map.pivot is None if kind is Among.STRETCH else not map.has_strays
            if is_empty and kind is not Among.ALL:
                return state
        looped = [
            k for k, map in enumerate(maps) if map.has_strays and among[k] is not Among.STRETCH
        ]
        bets = []
        for axis in range(len(maps)):
            if axis not in looped:
                self._coordinates[axis], is_inside = self._in_stretch(axis, cell[axis])
                # Where there is one stretch and nothing else, the box lies within it.
                if maps[axis].has_strays or self._box.maps_along[axis] > 1:
                    bets.append(is_inside)

        def along(axes: Sequence[int], state: State) -> State:
            if not axes:
                return self._over_free_variables(builder.all_of(bets), state)
            axis, stretch = axes[0], self._stretches[axes[0]]
            tries_stretch = among[axis] is Among.ALL and maps[axis].pivot is not None

            def step(number: Value, state: State) -> State:
                found = self._candidate(axis, cell[axis], number, tries_stretch)
                self._coordinates[axis], reaches = found
                return only_if(builder, reaches, state, lambda: along(axes[1:], state))

            count = builder.apply(op.ADD, stretch.strays, Const(I32, int(tries_stretch)))
            return builder.repeat(count, state, step)

        return along(looped, state)

    def _in_stretch(self, axis: int, cell: Value) -> tuple[Value, Value]:
        stretch = self._stretches[axis]
        coordinate = self._builder.apply(op.SUB, cell, stretch.shift)
        return coordinate, self._builder.is_within(stretch.first, coordinate, stretch.stop)

    def _candidate(
        self, axis: int, cell: Value, number: Value, tries_stretch: bool
    ) -> tuple[Value, Value]:
        """The coordinate to try at this number, and whether it reaches the cell.

        The strays come first, and then the one coordinate in the stretch.
        """
        builder, map, stretch = self._builder, self._source.maps[axis], self._stretches[axis]
        assert map.subscript is not None
        stray = stretch.stray(builder, number)
        index = self._frame.evaluator(map.pivot_at(builder, stray)).of(map.subscript)
        reaches = builder.apply(op.EQ, index, cell)
        if not tries_stretch:
            return stray, reaches
        coordinate, is_inside = self._in_stretch(axis, cell)
        is_last = builder.apply(op.EQ, number, stretch.strays)
        reaches = builder.select(is_last, is_inside, reaches)
        # Chosen lane by lane, so that the lanes count as probably consecutive.
        return builder.select(builder.all_of([is_last, is_inside]), coordinate, stray), reaches

    def _over_free_variables(self, is_inside: Value, state: State) -> State:
        builder, free = self._builder, self._source.free_variables(self._frame.nest)
        if not free:
            return self._at({}, is_inside, state)

        def over(point: dict[Variable, Value], state: State) -> State:
            if len(point) == len(free):
                return self._at(point, TRUE, state)
            variable = free[len(point)]
            count = self._frame.evaluator().count(variable)
            return builder.repeat(
                count, state, lambda k, state: over({**point, variable: k}, state)
            )

        return only_if(builder, builder.usually(is_inside), state, lambda: over({}, state))

    def _at(self, free: dict[Variable, Value], is_inside: Value, state: State) -> State:
        builder, point, tests = self._builder, dict(free), [is_inside]
        for axis, map in enumerate(self._source.maps):
            point.update(self._pivot(map, self._coordinates[axis], free))
            if map.pivot is not None and len(map.direction) > 1:
                count = self._frame.evaluator().count(map.pivot)
                tests.append(builder.is_within(ZERO, point[map.pivot], count))
        replay = Replay(self._frame, self._source, self._slice, point)
        if (exists := builder.usually(builder.all_of(tests))) == TRUE:
            return self._take(state, replay.terms())
        with builder.region() as then:
            terms = replay.terms()
        return self._take(
            state, either_terms(self._frame, exists, [then, Region()], [terms, {}])[1]
        )

    def _pivot(
        self, map: AxisMap, coordinate: Value, free: dict[Variable, Value]
    ) -> dict[Variable, Value]:
        builder = self._builder
        for variable, factor in map.direction[1:]:
            coordinate = builder.apply(op.SUB, coordinate, times(builder, free[variable], factor))
        return map.pivot_at(builder, coordinate)
