"""What a launch's arguments say of its size: threads, the cells of arrays, and trips of loops."""

import functools
import itertools
import operator
from collections.abc import Sequence

from treadle._analysis.access.ranges import Ranges
from treadle._gpu.words import Word, Words
from treadle._ir import arithmetic as op
from treadle._ir import ops
from treadle._ir.nodes import Const, Function, Instr, Value
from treadle._ir.scalars import I32, Scalar
from treadle._llvm.operands import piece_types

Interval = tuple[Word, Word]

# A bound that only a type gives, such as that of any int32, is no use for sizing memory.
_LARGEST_FIXED = 1 << 16


class LaunchSizes:
    def __init__(self, kernel: Function, rank: int) -> None:
        params = kernel.body.params
        lengths = [len(piece_types(param.type)) for param in params]
        *starts, end = itertools.accumulate(lengths, initial=rank)
        self.words = words = Words(end)
        self.extents = [words.argument(axis) for axis in range(rank)]
        self.threads = self.product(self.extents)
        self.of_parameter = {
            param: [words.argument(start + k) for k in range(length)]
            for param, start, length in zip(params, starts, lengths, strict=True)
        }
        self._ranges = Ranges(kernel)
        loops = [instr for instr in kernel.body.walk() if instr.op is ops.LOOP]
        self._loop_of = {loop.regions[0].params[0]: loop for loop in loops}
        self._intervals: dict[Value, Interval | None] = {}

    def product(self, factors: Sequence[Word]) -> Word:
        return functools.reduce(operator.mul, factors, self.words.of(1))

    def stretch(self, array: Value, cell: Scalar) -> tuple[Word, Word]:
        """An array's lowest address, and its cells from there to the highest, gaps included."""
        (address, *rest), (element_size, ndim) = self.of_parameter[array], array.type
        below, size, has_elements = self.words.of(0), self.words.of(element_size), self.words.of(1)
        for extent, stride in zip(rest[:ndim], rest[ndim:], strict=True):
            reach = (extent - 1) * stride
            below, size = below + reach.min(0), size + reach.max(0) - reach.min(0)
            has_elements = has_elements.min(extent)
        return address + below, size.divided_up(cell.size) * has_elements

    def repeats(self, loops: Sequence[Instr]) -> Word | None:
        """The most times that one thread can run the innermost of these nested loops' bodies."""
        counts = [self._interval(loop.args[0]) for loop in loops]
        known = [count[1].max(0) for count in counts if count]
        return self.product(known) if len(known) == len(loops) else None

    def _interval(self, value: Value) -> Interval | None:
        """Bounds on an integer.

        They hold unless the kernel's own arithmetic overflows, so code that relies on them must
        check.
        """
        if value not in self._intervals:
            self._intervals[value] = self._derive(value) or self._fixed(value)
        return self._intervals[value]

    def _fixed(self, value: Value) -> Interval | None:
        if not value.type.is_integer:
            return None
        low, high = (value.number,) * 2 if isinstance(value, Const) else self._ranges.of(value)
        limit = I32.highest if isinstance(value, Const) else _LARGEST_FIXED
        return (self.words.of(low), self.words.of(high)) if max(-low, high) <= limit else None

    def _derive(self, value: Value) -> Interval | None:
        zero, source = self.words.of(0), value.source
        if value in self.of_parameter and value.type is I32:
            return (self.of_parameter[value][0].as_int32(),) * 2
        if value in self._loop_of:
            count = self._interval(self._loop_of[value].args[0])
            return count and (zero, count[1])
        if source is None or not value.type.is_integer:
            return None
        if source.op is ops.SHAPE and source.args[0] in self.of_parameter:
            return (self.of_parameter[source.args[0]][1 + source.attr],) * 2
        if source.op is ops.TID:
            return zero, self.extents[source.attr] if source.attr < len(self.extents) else zero
        return self._of_arithmetic(source)

    def _as_large_as(self, interval: Interval) -> Interval:
        size = interval[1].max(self.words.of(0) - interval[0])
        return self.words.of(0) - size, size

    def _of_arithmetic(self, instr: Instr) -> Interval | None:
        kind = instr.op
        if kind is op.CONVERT:
            return self._interval(instr.args[0])
        if kind is op.REM and (divisor := self._interval(instr.args[1])):
            return self._as_large_as(divisor)
        if kind not in (op.ADD, op.SUB, op.MUL, op.DIV, op.MIN, op.MAX, ops.SELECT):
            return None
        first, second = map(self._interval, instr.args[-2:])
        if kind is op.MIN and bool(first) != bool(second):
            return self.words.of(I32.lowest), (first or second)[1]  # type: ignore[index]
        if kind is op.DIV and first:
            return self._as_large_as(first)
        if not (first and second):
            return None
        (a, b), (c, d) = first, second
        if kind is op.MUL:
            least = (a * c).min(a * d).min(b * c).min(b * d)
            return least, (a * c).max(a * d).max(b * c).max(b * d)
        if kind in (op.ADD, op.SUB):
            return (a + c, b + d) if kind is op.ADD else (a - d, b - c)
        return a.max(c) if kind is op.MAX else a.min(c), b.min(d) if kind is op.MIN else b.max(d)
