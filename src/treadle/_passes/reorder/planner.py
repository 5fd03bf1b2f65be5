"""Writes the function that sizes a reordered launch, and decides whether to reorder it at all.

It takes the kernel's parameters and the number of workers. It yields what native/core/reordering.h
lists, and runs in a time that does not depend on the launch's size.
"""

import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from treadle._analysis.access.forms import form_of
from treadle._analysis.access.nest import Nest, Variable
from treadle._analysis.effects import positions
from treadle._ir import arithmetic as op
from treadle._ir import ops
from treadle._ir.builder import TRUE, ZERO, Builder
from treadle._ir.nodes import Const, Function, Instr, Value
from treadle._ir.rewriter import Rewriter, fresh
from treadle._ir.scalars import F64, I32, I64, U32
from treadle._passes.reorder.evaluate import Arguments, Evaluator
from treadle._passes.reorder.frames import PlannerFacts
from treadle._passes.reorder.jobs import Gather, TermSource
from treadle._passes.reorder.maps import AxisMap, Maps
from treadle._passes.reorder.running_sums import MOST_TERMS

_MOST_STRAYS = 64
# Coordinates stay this far from overflowing.
_FARTHEST = 1 << 30
_MOST_STAGED_THREADS = 2.0**40
# Beyond this many bytes, a thread may stage only twice what an element of each target holds.
_MODEST_SCRATCH = 64 << 20
_BLOCK_THREADS = 1 << 13
# How many of a gather's terms take as long as one record.
_ADVANTAGE = 4.0
# Staged arrays start this far apart in their pages, so as not to compete for sets of the cache.
_SKEW = 320


class MapStretch(NamedTuple):
    """An `AxisMap`'s stretch, as the planner computes it: the coordinates from `first` to `stop`.

    All the coordinates start at `least`. The number of them outside the stretch is `strays`.
    """

    shift: Value
    first: Value
    stop: Value
    least: Value
    strays: Value

    def stray(self, builder: Builder, number: Value) -> Value:
        apply = builder.apply
        before = apply(op.ADD, self.least, number)
        after = apply(op.ADD, before, apply(op.SUB, self.stop, self.first))
        return builder.select(apply(op.LT, before, self.first), before, after)


class CellRange(NamedTuple):
    """The cells along one axis that a gather visits, and a run of them that no stray reaches."""

    first: Value
    stop: Value
    clear_first: Value
    clear_stop: Value


class GatherBox(NamedTuple):
    """The cells that a gather visits, as values of the planner."""

    spans: list[CellRange]
    stretches: dict[AxisMap, MapStretch]
    maps_along: list[int]  # How many different maps each axis has.
    terms: Value  # The most that a cell can have, as a float64.


class Planner:
    """Builds the planner's function. Each `require` adds a condition for reordering at all."""

    def __init__(self, nest: Nest, is_forced: bool) -> None:
        self._nest, self._is_forced = nest, is_forced
        params, self._workers = fresh(nest.kernel.body.params), Value(I32)
        self.builder = builder = Builder([*params, self._workers])
        self.extents = [builder.extent(k) for k in range(nest.rank)]
        self._arguments = Arguments(params, self.extents)
        self._evaluator = Evaluator(builder, nest, self._arguments)
        scalars = [value for load in nest.argument_loads for value in load.results]
        self.facts = PlannerFacts(nest, self.extents, {x: self._evaluator.of(x) for x in scalars})
        # The arrays that steps can fill, so that they need no zeroing.
        self.fillable: list[Value] = []
        self._applies: Value = TRUE
        self._scratch: Value = Const(I64, 0)
        self._filled: Value = Const(I64, 0)
        self._step_extents = list(self.extents)  # The first step has the launch's.

    def finish(self) -> Function:
        results = [self._applies, self._scratch, self._filled, *self._step_extents]
        return Function("planner", self.builder.finish([*results, *self.facts.values]))

    def sweep_over(self, source: TermSource) -> Value:
        """Gives the length of a block, along the outer one of the launch's last two axes.

        All trips of the loops visit one block before the next, while it is in the cache.
        """
        apply, split = self.builder.apply, max(self._nest.rank - 2, 0)
        length: Value = Const(I32, _BLOCK_THREADS)
        for extent in self.extents[split + 1 :]:
            length = apply(op.MAX, apply(op.DIV, length, extent), Const(I32, 1))
        length = apply(op.MIN, length, self.extents[split])
        blocks = apply(op.DIV, apply(op.SUB, self.extents[split], Const(I32, 1)), length)
        counters = self._nest.variables_within(source.loops)[self._nest.rank :]
        self._step_extents += [*self.extents[:split], apply(op.ADD, blocks, Const(I32, 1))]
        self._step_extents += [
            *map(self._evaluator.count, counters),
            length,
            *self.extents[split + 1 :],
        ]
        self._require(apply(op.LE, self.extents[split], Const(I32, _FARTHEST)))
        self.facts.add(length)
        return length

    def require_long(self, axis: int, least: int) -> None:
        self._prefer(self.builder.apply(op.LE, Const(I32, least), self.extents[axis]))

    def require_trips(self, sources: Iterable[TermSource]) -> None:
        """Each loop must run, and the nest's points must be few enough to count."""
        for loop in dict.fromkeys(loop for source in sources for loop in source.loops):
            self._require(self.builder.apply(op.LT, ZERO, self._evaluator.of(loop.args[0])))
        for source in sources:
            points = self._product(
                map(self._evaluator.count, self._nest.variables_within(source.loops))
            )
            self._require(self.builder.apply(op.LT, points, Const(F64, 2.0**62)))

    def require_no_wrapping(self, indices: Iterable[Instr]) -> None:
        forms = [self._nest.forms.of(x.args[0]) for x in indices if self._nest.is_rising(x.args[0])]
        for terms in dict.fromkeys(tuple(form.terms.items()) for form in forms):
            self._bounds(terms)

    def require_apart(self, written: int, read: int) -> None:
        """Later steps must find the parameters that they `read` as the first one did."""
        apply, params = self.builder.apply, self._arguments.params
        for pair in itertools.product(positions(written), positions(read)):
            (a, b), (c, d) = (self._bytes_of(params[k]) for k in pair)
            self._require(apply(op.OR, apply(op.LE, b, c), apply(op.LE, d, a)))

    def stage(self, values: Sequence[Value], targets: Iterable[Value]) -> None:
        apply, threads = self.builder.apply, self._product(self.extents)
        for value in values:
            self._require(apply(op.LT, threads, Const(F64, _MOST_STAGED_THREADS)))
            self.facts.planes[value] = self._scratch
            self.facts.add(self._scratch)
            size = apply(op.MUL, self.builder.convert(threads, I64), Const(I64, value.type.size))
            pages = apply(op.AND, apply(op.ADD, size, Const(I64, 4095)), Const(I64, -4096))
            self._scratch = apply(op.ADD, self._scratch, apply(op.ADD, pages, Const(I64, _SKEW)))
        if sum(x.type.size for x in values) > 2 * sum(x.type.element_size for x in targets):
            self._prefer(apply(op.LE, self._scratch, Const(I64, _MODEST_SCRATCH)))

    def box_for(self, gather: Gather, maps: Maps, lanes: int) -> GatherBox:
        builder, apply = self.builder, self.builder.apply
        columns = [dict.fromkeys(x) for x in zip(*[x.maps for x in gather.sources], strict=True)]
        stretches = {map: self._stretch(map, maps) for column in columns for map in column}
        elements = dict.fromkeys(part.element for part in gather.components)
        shapes = [self._moving_shape(*element) for element in elements]
        spans = []
        for column, lengths in zip(columns, zip(*shapes, strict=True), strict=True):
            longest = functools.reduce(functools.partial(apply, op.MAX), lengths)
            spans.append(span := self._span({map: stretches[map] for map in column}, longest))
            self._require(apply(op.LT, span.first, span.stop))
            self._require(*[apply(op.LE, span.stop, length) for length in lengths])
        extents = [apply(op.SUB, span.stop, span.first) for span in spans]
        self._step_extents += extents
        terms = self._most_terms(gather, stretches)
        self._require(apply(op.LE, terms, Const(F64, MOST_TERMS)))
        self._prefer(self._gather_pays(gather, extents, lanes))
        for (array, fixed), shape in zip(elements, shapes, strict=True):
            own = [part.type.size for part in gather.components if part.array is array]
            if not any(fixed) and sum(own) == array.type.element_size and len(self.fillable) < 32:
                is_whole = builder.all_of(map(functools.partial(apply, op.EQ), extents, shape))
                bit = builder.select(is_whole, Const(I64, 1 << len(self.fillable)), Const(I64, 0))
                self._filled = apply(op.OR, self._filled, bit)
                self.fillable.append(array)
        self.facts.add(terms, *itertools.chain(*spans, *stretches.values()))
        return GatherBox(spans, stretches, list(map(len, columns)), terms)

    def _require(self, *conditions: Value) -> None:
        self._applies = self.builder.all_of([self._applies, *conditions])

    def _prefer(self, condition: Value) -> None:
        """Requires a condition that only speed depends on, unless a test forces the reordering."""
        if not self._is_forced:
            self._require(condition)

    def _product(self, counts: Iterable[Value]) -> Value:
        total: Value = Const(F64, 1)
        for count in counts:
            total = self.builder.apply(op.MUL, total, self.builder.convert(count, F64))
        return total

    def _range_of(self, start: Value, steps: Iterable[tuple[Value, Value]]) -> list[Value]:
        """The least and the greatest of `start` plus multiples of each step, up to its count."""
        apply, ends = self.builder.apply, [start, start]
        for count, step in steps:
            last = apply(op.SUB, self.builder.convert(count, I64), Const(I64, 1))
            for k, kind in enumerate((op.MIN, op.MAX)):
                reach = apply(op.MUL, last, apply(kind, step, Const(I64, 0)))
                ends[k] = apply(op.ADD, ends[k], reach)
        return ends

    def _bytes_of(self, array: Value) -> tuple[Value, Value]:
        builder, ndim = self.builder, array.type.ndim
        address, *strides = builder.emit(ops.UNWRAP, [array], [I64] * (1 + ndim))
        shape = [builder.shape(array, axis) for axis in range(ndim)]
        first, last = self._range_of(address, zip(shape, strides, strict=True))
        return first, builder.apply(op.ADD, last, Const(I64, array.type.element_size))

    def _bounds(self, terms: Iterable[tuple[Variable, int]]) -> tuple[Value, Value]:
        """The least value of a combination of variables, and the length of its range."""
        builder, apply = self.builder, self.builder.apply
        steps = [(self._evaluator.count(variable), Const(I64, k)) for variable, k in terms]
        least, most = self._range_of(Const(I64, 0), steps)
        length = apply(op.ADD, apply(op.SUB, most, least), Const(I64, 1))
        self._require(apply(op.LE, length, Const(I64, _FARTHEST)))
        return builder.convert(least, I32), builder.convert(length, I32)

    def _moving_shape(self, array: Value, fixed: Sequence[Value | None]) -> list[Value]:
        """An array's extents along the axes that a gather runs over.

        It also requires the indices along its other axes to be in range.
        """
        shape = [self.builder.shape(self._evaluator.of(array), k) for k in range(len(fixed))]
        for index, length in zip(fixed, shape, strict=True):
            if index:
                self._require(self.builder.is_within(ZERO, self._evaluator.of(index), length))
        return [length for index, length in zip(fixed, shape, strict=True) if not index]

    def _stretch(self, map: AxisMap, maps: Maps) -> MapStretch:
        builder, apply = self.builder, self.builder.apply
        if map.pivot is None:
            return MapStretch(ZERO, ZERO, ZERO, ZERO, Const(I32, 1))
        least, length = self._bounds(map.direction)
        if not map.has_strays:
            return MapStretch(Const(I32, map.shift), ZERO, length, ZERO, ZERO)
        inner, arguments = maps.interiors[map], [*self._arguments.params, *self.extents, least]
        first, stop = _WithExtent(builder, length).splice(inner.limits.body, arguments)
        first = apply(op.MIN, first, builder.convert(length, I64))
        first, stop = (builder.convert(x, I32) for x in (first, apply(op.MAX, first, stop)))
        strays = apply(op.SUB, length, apply(op.SUB, stop, first))
        self._require(apply(op.LE, strays, Const(I32, _MOST_STRAYS)))
        at_start = Evaluator(builder, Nest(inner.kernel, 1), Arguments(arguments, ()))
        shift = apply(op.SUB, at_start.of(inner.kernel.body.yields[0]), least)
        if not (form := form_of(shift)).terms:
            shift = Const(I32, form.constant)
        return MapStretch(
            shift, apply(op.ADD, least, first), apply(op.ADD, least, stop), least, strays
        )

    def _span(self, stretches: dict[AxisMap, MapStretch], length: Value) -> CellRange:
        apply, span = self.builder.apply, CellRange(length, ZERO, ZERO, length)
        for map, stretch in stretches.items():
            first, stop = (apply(op.ADD, x, stretch.shift) for x in (stretch.first, stretch.stop))
            is_empty = apply(op.EQ, first, stop)
            self._require(apply(op.LE, first, stop))
            span = self._widened(span, self.builder.negate(is_empty), first, stop)
            if map.has_strays:
                half = apply(op.SHR, apply(op.SUB, stop, first), Const(I32, 1))
                middle = apply(op.SHR, length, Const(I32, 1))
                middle = self.builder.select(is_empty, middle, apply(op.ADD, first, half))
                span = self._with_strays(span, map, stretch, middle, length)
        return span._replace(
            first=apply(op.MAX, span.first, ZERO), stop=apply(op.MIN, span.stop, length)
        )

    def _widened(self, span: CellRange, condition: Value, first: Value, stop: Value) -> CellRange:
        apply, select = self.builder.apply, self.builder.select
        return span._replace(
            first=select(condition, apply(op.MIN, span.first, first), span.first),
            stop=select(condition, apply(op.MAX, span.stop, stop), span.stop),
        )

    def _with_strays(
        self, span: CellRange, map: AxisMap, stretch: MapStretch, middle: Value, length: Value
    ) -> CellRange:
        builder, apply = self.builder, self.builder.apply
        assert map.subscript is not None
        with builder.region(fresh([ZERO, *span])) as body:
            number, so_far = body.params[0], CellRange(*body.params[1:])
            point = map.pivot_at(builder, stretch.stray(builder, number))
            cell = Evaluator(builder, self._nest, self._arguments, point).of(map.subscript)
            following = apply(op.ADD, cell, Const(I32, 1))
            # The first step raises if a thread takes one that is out of range.
            wider = self._widened(so_far, builder.is_within(ZERO, cell, length), cell, following)
            is_early = apply(op.LT, cell, middle)
            first, stop = so_far.clear_first, so_far.clear_stop
            body.yields = [TRUE, wider.first, wider.stop]
            body.yields.append(builder.select(is_early, apply(op.MAX, first, following), first))
            body.yields.append(builder.select(is_early, stop, apply(op.MIN, stop, cell)))
        count = apply(op.MIN, builder.convert(stretch.strays, U32), Const(U32, _MOST_STRAYS))
        return CellRange(*builder.loop(builder.convert(count, I32), TRUE, span, body))

    def _most_terms(self, gather: Gather, stretches: dict[AxisMap, MapStretch]) -> Value:
        apply = self.builder.apply
        terms: Value = Const(F64, 1)  # The cell's own value.
        for source in gather.sources:
            counts = [apply(op.ADD, stretches[map].strays, Const(I32, 1)) for map in source.maps]
            counts += map(self._evaluator.count, source.free_variables(self._nest))
            terms = apply(op.ADD, terms, self._product([Const(I32, len(source.sites)), *counts]))
        return terms

    def _gather_pays(self, gather: Gather, extents: Sequence[Value], lanes: int) -> Value:
        """Whether a gather is faster than the kernel as it is.

        It is not if most cells get no term, or if there are too few cells for the lanes and cores.
        """
        builder, apply, count = self.builder, self.builder.apply, self._evaluator.count
        spare = apply(op.AND, apply(op.NEG, extents[-1]), Const(I32, lanes - 1))
        padded = [
            *extents[:-1],
            apply(op.ADD, builder.convert(extents[-1], I64), builder.convert(spare, I64)),
        ]
        gathered: Value = Const(F64, 0)
        scattered = gathered
        for source in gather.sources:
            cells = [x for x, map in zip(padded, source.maps, strict=True) if map.pivot is not None]
            visits = self._product([*cells, *map(count, source.free_variables(self._nest))])
            points = self._product(map(count, self._nest.variables_within(source.loops)))
            gathered, scattered = apply(op.ADD, gathered, visits), apply(op.ADD, scattered, points)
        workers, cells_in_all = builder.convert(self._workers, F64), self._product(padded)
        busy = apply(op.MIN, workers, apply(op.DIV, cells_in_all, Const(F64, lanes)))
        budget = apply(op.DIV, apply(op.MUL, scattered, Const(F64, _ADVANTAGE)), workers)
        return apply(op.LE, apply(op.DIV, apply(op.MAX, gathered, cells_in_all), busy), budget)


class _WithExtent(Rewriter):
    """For a function of a launch with one axis."""

    def __init__(self, builder: Builder, extent: Value) -> None:
        super().__init__(builder)
        self._extent = extent

    def instruction(self, instr: Instr, args: list[Value]) -> Sequence[Value]:
        return [self._extent] if instr.op is ops.EXTENT else super().instruction(instr, args)
