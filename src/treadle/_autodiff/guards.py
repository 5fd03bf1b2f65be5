"""Refusals that wait for the launch, since only its data says whether a derivative is right.

A plain check would be pruned from later derivatives. A guard is the identity on a value, so it
stays in every mode and order for just as long as that value's derivative is needed.
"""

import functools

from treadle._ir.builder import Builder
from treadle._ir.nodes import Function, Rule, Value
from treadle._ir.ops import Failure
from treadle._ir.scalars import BOOL, Scalar


@functools.cache
def guard(type: Scalar, failure: Failure, is_tangent: bool = False) -> Function:
    """Gives back its first operand. Its derivatives raise where the second is true.

    With `is_tangent`, the operand is a derivative already, so the guard itself raises too.
    """

    def tangent() -> Function:
        builder = Builder([Value(each) for each in (type, BOOL, type, type)])
        _, is_refused, _, change = builder.body.params
        checked = builder.call(guard(type, failure, is_tangent=True), [change, is_refused])
        return Function("the tangent of a guard", builder.finish(checked))

    builder = Builder([value := Value(type), is_refused := Value(BOOL)])
    if is_tangent:
        builder.check(builder.negate(is_refused), failure)
    tangents = [(slice(0, 1), functools.cache(tangent))]
    rule = Rule(tangents, keeps_precision=True, is_own_transpose=is_tangent)
    return Function("guard", builder.finish([value]), True, rule)
