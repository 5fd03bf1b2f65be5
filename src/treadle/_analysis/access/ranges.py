"""Bounds on int32 values, which show that an index needs no wrapping or no check."""

from treadle._ir import arithmetic as op
from treadle._ir import ops
from treadle._ir.nodes import Const, Function, Instr, Value
from treadle._ir.scalars import I32

Range = tuple[int, int]
_ANY: Range = (I32.lowest, I32.highest)


class Ranges:
    def __init__(self, function: Function) -> None:
        self._known: dict[Value, Range] = {}
        for instr in function.body.walk():
            if instr.op is ops.LOOP and instr.args[0].type is I32:
                low, high = self.of(instr.args[0])
                if low >= 0:
                    self._known[instr.regions[0].params[0]] = (0, max(high - 1, 0))
            elif len(instr.results) == 1 and instr.results[0].type is I32:
                low, high = self._infer(instr)
                if I32.lowest <= low and high <= I32.highest:
                    self._known[instr.results[0]] = (low, high)

    def of(self, value: Value) -> Range:
        if value.type is not I32:
            return value.type.lowest, value.type.highest
        if isinstance(value, Const):
            return value.number, value.number
        return self._known.get(value, _ANY)

    def _infer(self, instr: Instr) -> Range:
        kind, args = instr.op, instr.args
        if kind is ops.TID:
            return 0, I32.highest - 1
        if kind is ops.SHAPE:
            return 0, I32.highest
        if kind is ops.INDEX:
            return 0, max(self.of(args[1 + instr.attr.axis])[1] - 1, 0)
        if kind is op.CONVERT and not args[0].type.is_float:
            return self.of(args[0])
        if kind is ops.SELECT:
            lows, highs = zip(*map(self.of, args[1:]), strict=True)
            return min(lows), max(highs)
        if not isinstance(kind, op.Arithmetic) or len(args) != 2:
            return _ANY
        (a, b), (c, d) = self.of(args[0]), self.of(args[1])
        if kind in (op.ADD, op.SUB, op.MUL, op.MIN, op.MAX):
            corners = [int(kind.meaning(I32, x, y)) for x in (a, b) for y in (c, d)]
            return min(corners), max(corners)
        if kind is op.AND and (a >= 0 or c >= 0):
            return 0, min(high for low, high in ((a, b), (c, d)) if low >= 0)
        if a >= 0 and kind is op.REM:
            return 0, min(b, max(-c, d, 1) - 1)
        if a >= 0 and (kind is op.SHR or (kind is op.DIV and c >= 0)):
            return 0, b
        return _ANY
