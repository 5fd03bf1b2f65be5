"""Raises where a line of the user's first makes a NaN or an infinity.

    %y = div(%a, %b)     ->     %y = div(%a, %b)
                                check(%y is a number, or an operand is NaN), and so for infinity

It runs before inlining, since the library's insides may pass through such values harmlessly. A
derivative has the library inlined already, so there only what reaches memory is checked.
"""

from collections.abc import Sequence

from treadle._analysis.aliases import is_float
from treadle._ir import arithmetic as op
from treadle._ir import ops
from treadle._ir.nodes import Const, Function, Instr, Value
from treadle._ir.ops import Failure
from treadle._ir.rewriter import Rewriter, builder_like

_CAN_OVERFLOW = (op.ADD, op.SUB, op.MUL, op.DIV, op.FMA, op.SQRT, op.CONVERT)
_MOST_SHOWN = 3


def checked_for_finite(function: Function, is_derivative: bool) -> Function:
    return _Finite(function, is_derivative, {}).function(function)


def _floats(values: Sequence[Value]) -> list[Value]:
    return [x for x in values if is_float(x)]


class _Finite(Rewriter):
    def __init__(self, function: Function, is_derivative: bool, done: dict[Function, Function]):
        super().__init__(builder_like(function))
        self._is_derivative, self._done = is_derivative, done

    def instruction(self, instr: Instr, args: list[Value]) -> Sequence[Value]:
        if self._is_derivative:
            if instr.op is ops.STORE or instr.op is ops.ACCUMULATE:
                written = args[ops.place_length(instr) :]
                if not (source := instr.args[0].source) or source.op is not ops.ALLOCATE:
                    self._check(_floats(written), [], "the derivative through this line is")
            return super().instruction(instr, args)
        callee = instr.attr if instr.op is ops.CALL else None
        if callee and any(inner.span for inner in callee.body.walk()):
            if callee not in self._done:
                self._done[callee] = _Finite(callee, False, self._done).function(callee)
            return self.builder.call(self._done[callee], args)
        results = super().instruction(instr, args)
        if callee or instr.op in _CAN_OVERFLOW:
            self._check(_floats(results), _floats(args), f"`{(callee or instr.op).name}` gives")
        return results

    def _check(self, results: Sequence[Value], operands: Sequence[Value], subject: str) -> None:
        builder, apply = self.builder, self.builder.apply
        shown = operands if len(operands) <= _MOST_SHOWN else ()
        source = " for " + ", ".join(f"{{{k}}}" for k in range(len(shown))) if shown else ""

        def is_number(x: Value) -> Value:
            return apply(op.EQ, x, x)

        def is_bounded(x: Value) -> Value:
            return apply(op.NE, apply(op.ABS, x), Const(x.type, float("inf")))

        for test, what in (is_number, "NaN"), (is_bounded, "an infinity"):
            results_pass = builder.all_of(map(test, results))
            operands_pass = builder.all_of(map(test, operands))
            holds = apply(op.OR, results_pass, builder.negate(operands_pass))
            builder.check(holds, Failure("FloatingPointError", f"{subject} {what}{source}"), *shown)
