"""Checks that a user's forward rule is linear in its tangents, so that both modes agree.

A call that takes a tangent is inlined first: the rule of a solve may call that solve again, and it
is the body that is linear in the right side.
"""

from collections.abc import Hashable, Sequence

from treadle._analysis.aliases import Aliases, flows, is_array, is_float
from treadle._autodiff.activity import Activity
from treadle._diagnostics import CompileError, Span
from treadle._ir import arithmetic as op
from treadle._ir import ops
from treadle._ir.nodes import Const, Function, Instr, Value
from treadle._ir.ops import Update
from treadle._ir.rewriter import Rewriter, builder_like
from treadle._passes.dead_code import without_dead_code
from treadle._passes.inline import flattened

_SUMS = (op.ADD, op.SUB, op.NEG, op.CONVERT, ops.SELECT)
_HINT = "add tangents, choose among them, and multiply or divide them by other values"


def checked_linear(rule: Function, count: int, where: Span) -> Function:
    """The rule's last `count` parameters are the tangents. The result has no calls on them."""
    rule = without_dead_code(flattened(rule))
    while True:
        params = rule.body.params
        tangents = [x for x in params[len(params) - count :] if is_float(x)]
        activity = Activity(rule, Aliases(rule), tangents)
        users = [x for x in rule.body.walk() if any(arg in activity for arg in x.args)]
        if not (call := next((x for x in users if x.op is ops.CALL), None)):
            break
        rule = without_dead_code(_InlineOneCall(rule, call).function(rule))
    for instr in users:
        if not _is_linear(instr, activity):
            raise CompileError(
                "this rule is not linear in its tangents", instr.span or where, _HINT
            )
    offsets = _offsets(rule, activity)
    if not offsets.isdisjoint(x for x in rule.body.yields if is_float(x)):
        tainted = (x for x in users if not x.regions and not offsets.isdisjoint(x.results))
        raise CompileError(
            "this rule is not linear in its tangents: its result need not be zero where they are",
            next((x.span for x in tainted), None) or where,
            "give only the result's tangent, in which each term has an argument's as a factor",
        )
    return rule


class _InlineOneCall(Rewriter):
    def __init__(self, function: Function, call: Instr) -> None:
        super().__init__(builder_like(function))
        self._call = call

    def instruction(self, instr: Instr, args: list[Value]) -> Sequence[Value]:
        if instr is self._call:
            return Rewriter(self.builder).splice(flattened(instr.attr).body, args)
        return super().instruction(instr, args)


def _is_linear(instr: Instr, activity: Activity) -> bool:
    """For an instruction that takes a tangent."""
    if instr.op in (op.MUL, op.FMA):
        return not all(x in activity for x in instr.args[:2])
    if instr.op is op.DIV:
        return instr.args[1] not in activity
    if instr.op in ops.ACCESSES:
        return instr.attr in (None, Update.ADD)
    if instr.op in _SUMS:
        return instr.results[0] in activity
    is_on_arrays = all(is_array(x) for x in instr.args if x in activity)
    return is_on_arrays or instr.op in (ops.LOOP, ops.PRINT)


def _offsets(rule: Function, activity: Activity) -> set[Hashable]:
    """The values, and the sets of arrays, that may not be zero when all tangents are."""
    found: set[Hashable] = {x for x in rule.body.params if x not in activity}

    def has_offset(value: Value) -> bool:
        return bool(value.number) if isinstance(value, Const) else activity.node(value) in found

    def targets(instr: Instr) -> Sequence[Value]:
        if instr.regions:
            return [target for source, target in flows(instr) if has_offset(source)]
        if instr.op in ops.ACCESSES and ops.moved_type(instr).is_float:
            stored = instr.args[:1] if any(map(has_offset, ops.values_of(instr))) else ()
            return [*stored, *(instr.results if has_offset(instr.args[0]) else ())]
        operands = [has_offset(x) for x in instr.args if is_float(x)]
        if instr.op in (op.MUL, op.FMA):
            operands = [all(operands[:2]), *operands[2:]]
        elif instr.op is op.DIV:
            operands = operands[:1]
        elif instr.op not in _SUMS or not operands:
            operands = [True]
        return list(filter(is_float, instr.results)) if any(operands) else ()

    known = None
    while known != len(found):
        known = len(found)
        for instr in rule.body.walk():
            found.update(map(activity.node, targets(instr)))
    return found | {x for x in rule.body.yields if has_offset(x)}
