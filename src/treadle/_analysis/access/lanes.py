"""How each value differs between the neighbouring threads that share a SIMD group.

Only active lanes count. So a counter in a loop that lanes leave at different times is uniform
inside the loop, and varies only after it.
"""

import operator
from collections.abc import Sequence
from typing import NamedTuple

from treadle._analysis.access.forms import factors_of
from treadle._analysis.access.ranges import Ranges
from treadle._ir import arithmetic as op
from treadle._ir import ops
from treadle._ir.nodes import Buffer, Const, Function, Instr, Region, Value
from treadle._ir.scalars import I32


class Spread(NamedTuple):
    """How a value varies across lanes: lane `k` holds lane 0's value plus `k * step`, wrapping.

    If not `exact`, that is only likely, as for a clamped index, and worth a test at run time.
    """

    step: int | None
    exact: bool


UNIFORM = Spread(0, True)
CONSECUTIVE = Spread(1, True)
VARYING = Spread(None, False)

# Small enough that a whole group's span is far from overflowing.
_LONGEST_STEP = 1 << 16


def _stepping(step: int | None, exact: bool) -> Spread:
    return VARYING if step is None or abs(step) > _LONGEST_STEP else Spread(step, exact)


def _join(a: Spread, b: Spread) -> Spread:
    """The spread of a choice between two values that all lanes make in the same way."""
    return Spread(a.step, a.exact and b.exact) if a.step == b.step else VARYING


def _blend(a: Spread, b: Spread) -> Spread:
    """The spread of a choice between two values that each lane makes for itself.

    Such a choice often replaces an index at an edge by a fixed one, so the step is still likely.
    """
    steps = {a.step, b.step} - {0}
    return _stepping(steps.pop(), False) if len(steps) == 1 else VARYING


def _can_step(value: Value) -> bool:
    return not isinstance(value.type, Buffer) and value.type.is_integer and value.type.bits >= 32


class Lanes:
    """The spreads in one function, given those of its arguments and of the launch's axes."""

    def __init__(
        self,
        function: Function,
        arguments: Sequence[Spread],
        axes: Sequence[Spread],
        callees: "dict[tuple[Function, tuple[Spread, ...]], Lanes]",
    ) -> None:
        self.function, self.ranges = function, Ranges(function)
        self._axes, self._callees = axes, callees
        self._spreads = dict(zip(function.body.params, arguments, strict=True))
        if any(spread != UNIFORM for spread in (*arguments, *axes)):
            self._survey(function.body)

    @classmethod
    def of_scalar(cls, function: Function) -> "Lanes":
        return cls(function, [UNIFORM] * len(function.body.params), (), {})

    @classmethod
    def in_rows(cls, kernel: Function, rank: int, along: int = -1) -> "Lanes":
        """For lanes that lie along one of the launch's axes."""
        axes = [CONSECUTIVE if axis == along % rank else UNIFORM for axis in range(rank)]
        return cls(kernel, [UNIFORM] * len(kernel.body.params), axes, {})

    def of(self, value: Value) -> Spread:
        return self._spreads.get(value, UNIFORM)

    def diverges(self, loop: Instr) -> bool:
        controls = (*loop.args[:2], loop.regions[0].yields[0])
        return any(self.of(control) != UNIFORM for control in controls)

    def callee(self, call: Instr) -> "Lanes":
        key = (call.attr, tuple(map(self.of, call.args)))
        if key not in self._callees:
            self._callees[key] = Lanes(*key, (), self._callees)
        return self._callees[key]

    def _survey(self, region: Region) -> None:
        for instr in region.instrs:
            for result, spread in zip(instr.results, self._infer(instr), strict=True):
                self._spreads[result] = spread if spread.exact or _can_step(result) else VARYING

    def _infer(self, instr: Instr) -> Sequence[Spread]:
        kind, args = instr.op, [self.of(arg) for arg in instr.args]
        if kind is ops.IF:
            for arm in instr.regions:
                self._survey(arm)
            merge = _join if args[0] == UNIFORM else _blend
            return list(map(merge, *[map(self.of, arm.yields) for arm in instr.regions]))
        if kind is ops.LOOP:
            return self._loop(instr, args[2:])
        if kind is ops.CALL:
            return list(map(self.callee(instr).of, instr.attr.body.yields))
        if kind is ops.TID:
            return [self._axes[instr.attr] if instr.attr < len(self._axes) else UNIFORM]
        if kind in (ops.FETCH, ops.ALLOCATE) and self._axes:
            return [VARYING] * len(instr.results)
        if kind is ops.LANE_MIN or all(spread == UNIFORM for spread in args):
            return [UNIFORM] * len(instr.results)
        if kind is ops.SELECT:
            return [(_join if args[0] == UNIFORM else _blend)(*args[1:])]
        if kind is ops.INDEX:
            may_wrap = self.ranges.of(instr.args[0])[0] < 0 and not instr.attr.along
            is_plain = instr.args[0].type is I32 and not may_wrap
            fixed_extent = args[1 + instr.attr.axis] == UNIFORM
            return [_stepping(args[0].step, args[0].exact and is_plain and fixed_extent)]
        if isinstance(kind, op.Arithmetic | op.Conversion):
            if all(map(_can_step, (*instr.args, *instr.results))):
                return [_of_integers(instr, args)]
        return [VARYING] * len(instr.results)

    def _loop(self, loop: Instr, incoming: Sequence[Spread]) -> Sequence[Spread]:
        (body,) = loop.regions
        carried = body.params[1:]
        # An enclosing loop's earlier rounds stand, so nesting costs no more than their count.
        is_new = True
        while True:
            joined = [
                _join(self._spreads.get(param, spread), spread)
                for param, spread in zip(carried, incoming, strict=True)
            ]
            if not is_new and joined == list(map(self.of, carried)):
                return [VARYING] * len(carried) if self.diverges(loop) else joined
            self._spreads.update(zip(carried, joined, strict=True))
            self._survey(body)
            incoming, is_new = list(map(self.of, body.yields[1:])), False


def _of_integers(instr: Instr, args: Sequence[Spread]) -> Spread:
    kind, exact = instr.op, all(spread.exact for spread in args)
    steps = [spread.step for spread in args if spread.step is not None]
    if len(steps) < len(args):
        return VARYING
    if not any(steps):
        return Spread(0, False)
    if isinstance(kind, op.Conversion):
        # Lanes that wrapped in the narrow type are not neighbours in the wide one.
        return Spread(steps[0], exact and instr.results[0].type.bits <= instr.args[0].type.bits)
    if factors := factors_of(instr):
        return _stepping(sum(map(operator.mul, steps, factors)), exact)
    constants = [arg.number for arg in instr.args if isinstance(arg, Const)]
    # Clamping, wrapping round, and splitting a flat index into a row and a column.
    if kind in (op.MIN, op.MAX):
        return _blend(*args)
    if len(steps) == 2 and not steps[1] and not (constants and abs(constants[0]) < 31):
        if kind in (op.REM, op.AND, op.DIV):
            return Spread(0 if kind is op.DIV else steps[0], False)
    return VARYING
