"""The step in which each thread is a cell, and collects that cell's terms.

    sum = the cell's value + the terms from the stretches
    if a stray may reach the cell: sum += the terms from strays
    if the sum is sure to be exact: store it
    else: accumulate all the terms, as the kernel would have

Away from the edges only the first line and the store are left. `maps.py` defines stretches and
strays, and `running_sums.py` says when a sum is sure to be exact.
"""

import functools
import itertools
from collections.abc import Callable, Sequence

from treadle._ir import arithmetic as op
from treadle._ir import ops
from treadle._ir.builder import FALSE, TRUE
from treadle._ir.nodes import Const, Function, Value
from treadle._ir.ops import Place, Update
from treadle._ir.scalars import I32, I64, scalar_type
from treadle._passes.dead_code import without_dead_code
from treadle._passes.reorder.frames import PlannerFacts, StepFunction
from treadle._passes.reorder.jobs import Gather, SumComponent
from treadle._passes.reorder.planner import GatherBox
from treadle._passes.reorder.points import Among, Points, State, only_if
from treadle._passes.reorder.replay import Terms
from treadle._passes.reorder.running_sums import RunningSum, running_sum
from treadle._passes.reorder.slices import Slice


class GatherWriter:
    def __init__(
        self,
        facts: PlannerFacts,
        gather: Gather,
        box: GatherBox,
        slices: Sequence[Slice],
        fillable: Sequence[Value],
        exact: bool,
    ) -> None:
        self._facts, self._gather, self._box, self._exact = facts, gather, box, exact
        self._slices, self._fillable, self._rank = slices, fillable, len(box.spans)
        self._parts_of = {site: x for each in gather.sources for site, x in each.sites.items()}
        self._runs = _runs_of(gather.components)
        self._where: dict[SumComponent, slice] = {}  # In the state of all the sums.
        self._adders: dict[tuple[SumComponent, ...], Function] = {}

    def kernel(self) -> Function:
        frame = StepFunction(self._facts)
        builder, spans = frame.builder, self._box.spans
        cell = [
            builder.apply(op.ADD, frame.fact(x.first), builder.tid(k)) for k, x in enumerate(spans)
        ]
        starts: dict[SumComponent, Value] = {}
        for run in self._runs:
            starts.update(zip(run, self._starts(frame, run, cell), strict=True))
        state: State = []
        for part, start in starts.items():
            own = self._sum(frame, part).start(start)
            self._where[part] = slice(len(state), len(state) + len(own))
            state += own
        state = self._visit(frame, cell, [Among.STRETCH] * self._rank, state, self._added)
        for axis in range(self._rank):
            state = self._with_strays(frame, axis, cell, state)
        sums = {part: (self._sum(frame, part), state[where]) for part, where in self._where.items()}
        is_sure = builder.all_of([each.is_exact(own) for each, own in sums.values()])
        results = {part: each.result(own) for part, (each, own) in sums.items()}

        def second_chance() -> State:
            terms = frame.fact(self._box.terms)
            tests = [(x.is_exact(own), x.rounds_alike(own, terms)) for x, own in sums.values()]
            return [builder.all_of([builder.apply(op.OR, *pair) for pair in tests])]

        def redo() -> State:
            frame.call(self._redoing(cell), cell)
            return [starts[part] for part in results]

        if is_sure != TRUE:
            # Apart from the call, so that the sums' states need not outlive one.
            (is_sure,) = only_if(builder, builder.negate(is_sure), [TRUE], second_chance)
            kept = only_if(builder, builder.negate(is_sure), list(results.values()), redo)
            results = dict(zip(results, kept, strict=True))
        for run in self._runs:
            self._store(frame, run, cell, [starts[x] for x in run], [results[x] for x in run])
        return without_dead_code(frame.finish(self._facts.nest.kernel.name))

    def _sum(self, frame: StepFunction, part: SumComponent) -> RunningSum:
        return running_sum(frame.builder, part.type, self._exact)

    def _place(self, frame: StepFunction, part: SumComponent, cell: Sequence[Value]) -> Place:
        evaluator, moving = frame.evaluator(), iter(cell)
        indices = [evaluator.of(index) if index else next(moving) for index in part.fixed]
        return Place(evaluator.of(part.array), Const(I32, part.offset), indices)

    def _is_unset(self, frame: StepFunction, array: Value) -> Value:
        if array not in self._fillable:
            return FALSE
        apply, bit = frame.builder.apply, Const(I64, 1 << self._fillable.index(array))
        return apply(op.EQ, apply(op.AND, frame.unset, bit), bit)

    def _starts(
        self, frame: StepFunction, run: Sequence[SumComponent], cell: Sequence[Value]
    ) -> State:
        builder, first = frame.builder, run[0]
        load = functools.partial(
            builder.load, self._place(frame, first, cell), first.type, len(run)
        )
        is_set = builder.negate(self._is_unset(frame, first.array))
        return only_if(builder, is_set, [Const(first.type, 0)] * len(run), load)

    def _store(
        self,
        frame: StepFunction,
        run: Sequence[SumComponent],
        cell: Sequence[Value],
        starts: Sequence[Value],
        results: Sequence[Value],
    ) -> None:
        """Leaves alone a cell that gets nothing, as another launch may be using it."""
        builder, bits = frame.builder, scalar_type("u", run[0].type.bits)
        place, is_unset = self._place(frame, run[0], cell), self._is_unset(frame, run[0].array)
        with builder.only_if(is_unset):
            builder.store(place, results)
        with builder.only_if(builder.negate(is_unset)):
            same = [
                builder.apply(op.EQ, *[builder.convert(x, bits, op.BITCAST) for x in pair])
                for pair in zip(starts, results, strict=True)
            ]
            with builder.only_if(builder.negate(builder.all_of(same))):
                builder.store(place, results)

    def _visit(
        self,
        frame: StepFunction,
        cell: Sequence[Value],
        among: Sequence[Among],
        state: State,
        take: Callable[[StepFunction, State, Terms], State],
    ) -> State:
        for source, slice in zip(self._gather.sources, self._slices, strict=True):
            points = Points(frame, self._box, source, slice, functools.partial(take, frame))
            state = points.visit(cell, among, state)
        return state

    def _added(self, frame: StepFunction, state: State, terms: Terms) -> State:
        state = list(state)
        for site, values in terms.items():
            for part, value in zip(self._parts_of[site], values, strict=True):
                where = self._where[part]
                state[where] = self._sum(frame, part).add(state[where], value)
        return state

    def _with_strays(
        self, frame: StepFunction, axis: int, cell: Sequence[Value], state: State
    ) -> State:
        """Adds the points whose last stray coordinate is on this axis."""
        if not any(source.maps[axis].has_strays for source in self._gather.sources):
            return state
        inner = StepFunction(self._facts, [*cell, *state])
        rank = self._rank
        span = self._box.spans[axis]
        among = [*[Among.ALL] * axis, Among.STRAYS, *[Among.STRETCH] * (rank - axis - 1)]
        after = self._visit(inner, inner.own[:rank], among, inner.own[rank:], self._added)
        call = functools.partial(
            frame.call, without_dead_code(inner.finish("strays", after)), [*cell, *state]
        )
        builder = frame.builder
        first = frame.fact(span.clear_first)
        stop = frame.fact(span.clear_stop)
        is_clear = builder.usually(builder.is_within(first, cell[axis], stop))
        return only_if(builder, builder.negate(is_clear), state, call)

    def _redoing(self, cell: Sequence[Value]) -> Function:
        """The function that accumulates all of a cell's terms, for a sum that may have rounded.

        The step stores to these cells too. That is safe because a helper's sums get no window, so
        the runtime leaves the array alone until the merge.
        """
        frame = StepFunction(self._facts, cell)
        nest, cell = frame.nest, frame.own
        looped = {
            x for each in self._gather.sources if each.free_variables(nest) for x in each.sites
        }

        def record(frame: StepFunction, state: State, terms: Terms) -> State:
            for site, values in terms.items():
                parts = self._parts_of[site]
                if site in looped:
                    self._accumulate(frame, parts[0], cell, values)
                else:
                    frame.call(self._adder(parts, cell, values), [*cell, *values])
            return state

        self._visit(frame, cell, [Among.ALL] * self._rank, [], record)
        return without_dead_code(frame.finish("redo"))

    def _accumulate(
        self,
        frame: StepFunction,
        first: SumComponent,
        cell: Sequence[Value],
        values: Sequence[Value],
    ) -> None:
        operands = [*self._place(frame, first, cell).operands, *values]
        frame.builder.emit(ops.ACCUMULATE, operands, (), Update.ADD)

    def _adder(
        self, parts: Sequence[SumComponent], cell: Sequence[Value], values: Sequence[Value]
    ) -> Function:
        """A function that makes one record. That takes much code, so sites share it."""
        if (key := tuple(parts)) not in self._adders:
            frame = StepFunction(self._facts, [*cell, *values])
            self._accumulate(frame, parts[0], frame.own[: self._rank], frame.own[self._rank :])
            self._adders[key] = frame.finish("add")
        return self._adders[key]


def _runs_of(components: Sequence[SumComponent]) -> list[list[SumComponent]]:
    """Groups the components that lie side by side in one element, to move as one access."""
    runs: list[list[SumComponent]] = []
    for element in dict.fromkeys(part.element for part in components):
        parts = sorted((x for x in components if x.element == element), key=lambda x: x.offset)
        places = itertools.groupby(enumerate(parts), lambda x: x[1].offset - x[0] * x[1].type.size)
        runs += [[part for _, part in run] for _, run in places]
    return runs
