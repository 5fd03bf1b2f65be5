"""Splits each row into an interior, which needs no bounds checks, and its borders.

    if k == 0: out[k] = 0.0                             from 1 to min(len(u) + 1, len(out)):
    else: out[k] = u[k - 1]                       ->        out[k] = u[k - 1], unchecked

There an index that follows the thread's coordinate needs no check and no wrapping, a clamp or a
periodic remainder does nothing, and a test for the border has one outcome. The copy does just what
the kernel does for the threads in the stretch, whose ends a second function computes.

That holds in counted loops too, where the stretch must suit every trip.
"""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from treadle._analysis.access.edges import (
    Odds,
    Slopes,
    odds_of_less,
    usual_outcomes,
)
from treadle._analysis.access.forms import factors_of
from treadle._analysis.access.nest import argument_loads, is_counted
from treadle._ir import arithmetic as op
from treadle._ir import ops
from treadle._ir.builder import ZERO
from treadle._ir.nodes import Const, Function, Instr, Region, Value
from treadle._ir.rewriter import Rewriter, builder_like
from treadle._ir.scalars import BOOL, I32, I64, U32

_SHORTEST_PERIOD = 32


class Interior(NamedTuple):
    kernel: Function
    # From the kernel's arguments and all coordinates but the last: the stretch's first thread, and
    # the one past its last, as int64.
    limits: Function
    # For the atomics and loops that are left.
    originals: dict[Instr, Instr]
    # The indices that step along the row. They are their start plus their steps, with no wrapping.
    linear: set[Value]


def interior(kernel: Function, rank: int) -> Interior:
    rewriter = _Specialise(kernel, rank)
    copy = rewriter.function(kernel)
    return Interior(copy, rewriter.stretch.function(), rewriter.kept, rewriter.linear)


def _int64(number: int) -> Const:
    return Const(I64, number)


class _InteriorLimits:
    """Builds the function that gives where a row's interior starts and stops.

    The interior starts as the whole row. Each public method narrows it to the threads in which some
    condition holds. The arithmetic is in int64, so inside the interior no value has overflowed.
    """

    def __init__(self, kernel: Function, params: list[Value], slopes: Slopes, rank: int) -> None:
        self._kernel, self._slopes, self._axis = kernel, slopes, rank - 1
        self._builder = builder = builder_like(kernel)
        self._origins = dict(zip(params, builder.body.params, strict=True))
        self._first: Value = _int64(0)
        self._length = builder.convert(builder.extent(rank - 1), I64)
        self._stop = self._length

    def function(self) -> Function:
        return self._kernel.with_body(self._builder.finish([self._first, self._stop]))

    def _origin(self, value: Value) -> Value:
        """A value as it is in the row's first thread, at the first trip of any loop."""
        if isinstance(value, Const):
            return value
        if value in self._slopes.counts:
            return ZERO
        if value not in self._origins:
            instr = value.source
            assert instr is not None
            if instr.op is ops.TID and instr.attr == self._axis:
                return ZERO
            if factors_of(instr) and value.type is I32:
                return self._sum_at_origin(value)
            args, types = list(map(self._origin, instr.args)), [x.type for x in instr.results]
            results = self._builder.emit(instr.op, args, types, instr.attr)
            self._origins.update(zip(instr.results, results, strict=True))
        return self._origins[value]

    def _sum_at_origin(self, value: Value) -> Value:
        """As `_origin`, from the value's affine form.

        A term that cancels in the form need not be known before the row starts.
        """
        builder, form = self._builder, self._slopes.forms.of(value)
        if value in form.terms:
            assert value.source is not None
            return builder.emit(value.source.op, list(map(self._origin, value.source.args)))[0]
        total: Value = Const(I32, form.constant)
        for atom, factor in form.terms.items():
            if atom != self._axis:
                term = builder.tid(atom) if isinstance(atom, int) else self._origin(atom)
                total = builder.apply(
                    op.ADD, total, builder.apply(op.MUL, term, Const(I32, factor))
                )
        return total

    def _start(self, value: Value, plus: int = 0, sign: int = 1) -> Value:
        """The value in the row's first thread, plus `plus`.

        Of the trips of any loop, it takes the greatest, or the least if `sign` is negative.
        """
        apply, convert = self._builder.apply, self._builder.convert
        start = apply(op.ADD, convert(self._origin(value), I64), _int64(plus))
        for count, factor in self._slopes.loop_terms(value):
            if factor * sign > 0:
                trips = convert(convert(self._origin(count), U32), I64)
                last = apply(op.MAX, apply(op.SUB, trips, _int64(1)), _int64(0))
                start = apply(op.ADD, start, apply(op.MUL, last, _int64(factor)))
        return start

    def _between(self, low: Value, value: Value, high: Value) -> None:
        """Keeps the threads in which `low <= value <= high`."""
        apply, step = self._builder.apply, self._slopes.step(value)
        below = apply(op.SUB, low, self._start(value, sign=-1))
        above = apply(op.SUB, high, self._start(value))
        if not step:
            holds = apply(op.AND, apply(op.LE, below, _int64(0)), apply(op.LE, _int64(0), above))
            return self._only_if(holds)
        if step < 0:
            step, below, above = -step, apply(op.NEG, above), apply(op.NEG, below)

        def quotient(distance: Value, plus: int) -> Value:
            raised = apply(op.MAX, apply(op.ADD, distance, _int64(plus)), _int64(0))
            return apply(op.DIV, raised, _int64(step))

        self._first = apply(op.MAX, self._first, quotient(below, step - 1))
        self._stop = apply(op.MIN, self._stop, quotient(above, step))

    def _only_if(self, holds: Value) -> None:
        self._stop = self._builder.select(holds, self._stop, _int64(0))

    @contextlib.contextmanager
    def unless_zero(self, count: Value) -> Iterator[None]:
        """Narrowing inside this block applies only if a loop of `count` trips runs at all."""
        first, stop = self._first, self._stop
        yield
        is_idle = self._builder.apply(op.EQ, self._origin(count), ZERO)
        self._first = self._builder.select(is_idle, first, self._first)
        self._stop = self._builder.select(is_idle, stop, self._stop)

    def holds(self, condition: Value) -> None:
        self._only_if(self._origin(condition))

    def within(self, index: Value, extent: Value) -> None:
        if not self._slopes.is_fixed(index):
            return self._between(_int64(0), index, self._start(extent, -1))
        index, extent = self._origin(index), self._builder.apply(op.MAX, self._origin(extent), ZERO)
        unsigned = [self._builder.convert(value, U32) for value in (index, extent)]
        self._only_if(self._builder.apply(op.LT, *unsigned))

    def less(self, a: Value, b: Value, or_equal: bool) -> None:
        if self._slopes.is_fixed(a):
            self._between(self._start(a, int(not or_equal)), b, _int64(I32.highest))
        else:
            self._between(_int64(I32.lowest), a, self._start(b, -int(not or_equal)))

    def different(self, a: Value, b: Value) -> None:
        builder, (a, b) = self._builder, (b, a) if self._slopes.step(b) else (a, b)
        if not (step := self._slopes.step(a)):
            return self._only_if(builder.apply(op.NE, self._origin(a), self._origin(b)))
        # Keeps the side on which the middle of the row lies.
        half = builder.apply(op.SHR, self._length, _int64(1))
        middle = builder.apply(op.ADD, self._start(a), builder.apply(op.MUL, half, _int64(step)))
        is_above = builder.apply(op.LT, self._start(b), middle)
        self._between(
            builder.select(is_above, self._start(b, 1), _int64(I32.lowest)),
            a,
            builder.select(is_above, _int64(I32.highest), self._start(b, -1)),
        )


class _Specialise(Rewriter):
    """Copies the kernel for the interior, and narrows the interior for each thing it assumes."""

    def __init__(self, kernel: Function, rank: int) -> None:
        super().__init__(builder_like(kernel))
        self._outcomes = usual_outcomes(kernel, rank)
        self._arguments = set(argument_loads(kernel, [rank - 1]))
        self._slopes = Slopes(rank, self.builder.body.params)
        self.stretch = _InteriorLimits(kernel, self.builder.body.params, self._slopes, rank)
        self.kept: dict[Instr, Instr] = {}
        self.linear: set[Value] = set()
        # In an arm that may be skipped, an index may well be out of range.
        self._open_arms = 0
        self._counts: dict[Region, Value] = {}

    def region(self, original: Region) -> Region:
        self._open_arms += 1
        copy = super().region(original)
        self._open_arms -= 1
        return copy

    def loop(self, instr: Instr, args: list[Value], kept: Iterable[int]) -> list[Value]:
        if not (is_counted(instr) and self._slopes.is_fixed(args[0])):
            return super().loop(instr, args, kept)
        self._counts[instr.regions[0]] = args[0]
        with self.stretch.unless_zero(args[0]):
            return super().loop(instr, args, kept)

    def splice(self, region: Region, arguments: Sequence[Value] = ()) -> list[Value]:
        if region in self._counts:
            self._slopes.enter(arguments[0], self._counts[region])
        return super().splice(region, arguments)

    def instruction(self, instr: Instr, args: list[Value]) -> Sequence[Value]:
        if instr.op is ops.USUALLY:
            return args
        if not self._open_arms and (simpler := self._in_the_stretch(instr, args)):
            return [simpler]
        results = super().instruction(instr, args)
        if instr.op in ops.ACCESSES and not self._open_arms:
            indices = args[2 : 2 + args[0].type.ndim]
            self.linear.update(index for index in indices if self._slopes.step(index) == 1)
        if instr in self._arguments:
            self._slopes.fix(results)
        elif instr.op in (*ops.ATOMICS, ops.LOOP) and self.builder.latest is not None:
            # A loop that turns out to make no trips leaves no copy.
            if self.builder.latest.op is instr.op:
                self.kept.setdefault(self.builder.latest, instr)
        return results

    def _in_the_stretch(self, instr: Instr, args: list[Value]) -> Value | None:
        """A simpler value for the instruction's result, if narrowing the interior allows one."""
        kind, slopes = instr.op, self._slopes
        if not args or args[0].type is not I32 or slopes.of(args[0]) is None:
            return None
        if kind is ops.INDEX:
            return self._index(args[0], args[1 + instr.attr.axis])
        if kind is op.ABS and slopes.step(args[0]) > 0 and self._is_near_the_start(args[0]):
            self.stretch.less(ZERO, args[0], or_equal=True)
            return args[0]
        if len(args) != 2 or slopes.of(args[1]) is None or not any(map(slopes.is_fixed, args)):
            return None
        if instr in self._outcomes:
            return self._comparison(instr, *args)
        if not any(map(slopes.step, args)):
            return None
        moving, bound = args if slopes.step(args[0]) else args[::-1]
        if kind in (op.MIN, op.MAX):
            a, b = (moving, bound) if kind is op.MIN else (bound, moving)
            if odds_of_less(slopes, a, b) >= Odds.LIKELY:
                self.stretch.less(a, b, or_equal=True)
                return moving
        if kind is op.REM and slopes.step(args[0]) == 1:
            return self._remainder(*args)
        if kind is op.AND and slopes.step(moving) == 1 and self._may_be_mask(bound):
            period = self.builder.apply(op.ADD, bound, Const(I32, 1))
            if wrapped := self._remainder(moving, period):
                overlap = self.builder.apply(op.AND, period, bound)
                self.stretch.holds(self.builder.apply(op.EQ, overlap, ZERO))
            return wrapped
        return None

    def _is_near_the_start(self, value: Value) -> bool:
        """Whether it is a coordinate, give or take a border."""
        form = self._slopes.forms.of(value)
        are_variables = all(isinstance(x, int) or x in self._slopes.counts for x in form.terms)
        return are_variables and abs(form.constant) <= _SHORTEST_PERIOD

    def _may_be_mask(self, value: Value) -> bool:
        """As in `(k + 1) & (n - 1)`."""
        form = self._slopes.forms.of(value)
        return form.constant == -1 if form.terms else not form.constant + 1 & form.constant

    def _index(self, index: Value, extent: Value) -> Value | None:
        slopes, form = self._slopes, self._slopes.forms.of(index)
        counts_from_the_end = form.constant < 0 and all(x in slopes.counts for x in form.terms)
        if counts_from_the_end or not slopes.is_fixed(extent):
            return None
        self.stretch.within(index, extent)
        if slopes.step(index) == 1 or (slopes.step(index) and not slopes.loop_terms(index)):
            self.linear.add(index)
        return index

    def _comparison(self, instr: Instr, a: Value, b: Value) -> Value:
        holds = self._outcomes[instr]
        if instr.op in (op.EQ, op.NE):
            self.stretch.different(a, b)
        else:
            self.stretch.less(*(a, b) if holds else (b, a), or_equal=holds == (instr.op is op.LE))
        return Const(BOOL, holds)

    def _remainder(self, dividend: Value, period: Value) -> Value | None:
        """For `(k + 1) % n` and `(k - 1 + n) % n`. A bare `k % n` would wrap all along the row."""
        form, whole = map(self._slopes.forms.of, (dividend, period))
        if isinstance(period, Const):
            if period.number < _SHORTEST_PERIOD:
                return None
            is_raised = form.constant > period.number // 2
        else:
            is_raised = bool(whole.terms) and whole.terms.items() <= form.terms.items()
        if is_raised:
            self.stretch.less(ZERO, dividend, or_equal=True)  # Else the sum has overflowed.
            dividend = self.builder.apply(op.SUB, dividend, period)
        elif not (form.constant or self._slopes.loop_terms(dividend)):
            return None
        self.stretch.within(dividend, period)
        return dividend
