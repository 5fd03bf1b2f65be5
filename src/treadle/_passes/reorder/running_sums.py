"""Sums in registers that can tell whether their result is the exact sum, rounded once.

A sum's state is a list of values. In the rare case that it cannot be sure, the cell's terms go the
general way, as records.
"""

from collections.abc import Sequence

from treadle._ir import arithmetic as op
from treadle._ir.builder import FALSE, TRUE, Builder
from treadle._ir.nodes import Const, Value
from treadle._ir.scalars import F32, F64, I32, U32, Scalar

# Up to this many terms, a float32 sum of magnitudes is short of the truth by under a quarter.
MOST_TERMS = 1 << 22
# These are float32 bits. A sum is exact if its magnitudes total under 2**28 times the least.
WIDEST_RATIO = 28 << 23
# With this cap on the least, magnitudes that overflow fail that test too.
HIGHEST_LEAST = (127 + 99) << 23


class RunningSum:
    """Ordinary adds, for when any rounding will do."""

    def __init__(self, builder: Builder) -> None:
        self.builder, self.apply = builder, builder.apply

    def start(self, first: Value) -> list[Value]:
        return [first]

    def add(self, state: Sequence[Value], term: Value) -> list[Value]:
        return [self.apply(op.ADD, state[0], term)]

    def result(self, state: Sequence[Value]) -> Value:
        return state[0]

    def is_exact(self, state: Sequence[Value]) -> Value:
        """A quick test, which nearly all sums pass."""
        return TRUE

    def rounds_alike(self, state: Sequence[Value], terms: Value) -> Value:
        """A second chance: whether the error is too small to change the result."""
        return FALSE


class _InFloat64(RunningSum):
    """For float32. The state is the sum, that of the magnitudes, and the least magnitude but zero.

    Every partial sum is a multiple of the least term's last place, and is no larger than the
    magnitudes. If those are under 2**53 such places, nothing has been rounded.
    """

    def start(self, first: Value) -> list[Value]:
        size = self.apply(op.ABS, first)
        # Zero wraps round to the greatest integer.
        below = self.apply(op.SUB, self.builder.convert(size, U32, op.BITCAST), Const(U32, 1))
        return [self.builder.convert(first, F64), size, below]

    def add(self, state: Sequence[Value], term: Value) -> list[Value]:
        steps = zip((op.ADD, op.ADD, op.MIN), state, self.start(term), strict=True)
        return [self.apply(kind, a, b) for kind, a, b in steps]

    def result(self, state: Sequence[Value]) -> Value:
        return self.builder.convert(state[0], F32)

    def is_exact(self, state: Sequence[Value]) -> Value:
        convert, (_, size, least) = self.builder.convert, state
        least = self.apply(op.MIN, least, Const(U32, HIGHEST_LEAST))
        ratio = self.apply(op.SUB, convert(size, I32, op.BITCAST), convert(least, I32))
        return self.apply(op.LT, ratio, Const(I32, WIDEST_RATIO))

    def rounds_alike(self, state: Sequence[Value], terms: Value) -> Value:
        """Ziv's test. Each add, and this test's own, is off by 2**-53 of the magnitudes at most."""
        apply, convert = self.apply, self.builder.convert
        share = apply(op.MUL, apply(op.ADD, terms, Const(F64, 2)), Const(F64, 2.0**-52))
        error = apply(op.MUL, convert(state[1], F64), share)
        return apply(op.EQ, *[convert(apply(x, state[0], error), F32) for x in (op.SUB, op.ADD)])


class _InPairs(RunningSum):
    """For float64. The state is the sum, the sum of its errors, and whether that one is exact."""

    def start(self, first: Value) -> list[Value]:
        return [first, Const(F64, 0), TRUE]

    def add(self, state: Sequence[Value], term: Value) -> list[Value]:
        apply, (high, low, is_exact) = self.apply, state
        # Knuth's two-sum. It gives NaN if anything overflows, which fails the tests below.
        total = apply(op.ADD, high, term)
        part = apply(op.SUB, total, high)
        lost = apply(op.SUB, high, apply(op.SUB, total, part))
        error = apply(op.ADD, lost, apply(op.SUB, term, part))
        errors = apply(op.ADD, low, error)
        tests = [apply(op.EQ, apply(op.SUB, errors, a), b) for a, b in ((low, error), (error, low))]
        return [total, errors, self.builder.all_of([is_exact, *tests])]

    def result(self, state: Sequence[Value]) -> Value:
        high, low, _ = state
        # An error of +0.0 would spoil a sum of negative zeros.
        is_whole = self.apply(op.EQ, low, Const(F64, 0))
        return self.builder.select(is_whole, high, self.apply(op.ADD, high, low))

    def is_exact(self, state: Sequence[Value]) -> Value:
        return state[2]


def running_sum(builder: Builder, type: Scalar, exact: bool) -> RunningSum:
    return (RunningSum if not exact else _InFloat64 if type is F32 else _InPairs)(builder)
