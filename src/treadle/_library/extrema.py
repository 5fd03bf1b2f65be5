"""The public `min` and `max`.

A chain of comparisons would halve the derivative at each tie, so that three equal values got 1/4,
1/4 and 1/2. Three or more floats therefore go through a function whose rule counts the ties.
"""

import functools
from typing import Any

from treadle._autodiff.rules import shared_among_ties
from treadle._frontend import intrinsic, operators
from treadle._frontend.calls import Caller
from treadle._frontend.values import Operand, Typed, flatten, is_composite, scalar
from treadle._ir import arithmetic as op
from treadle._ir.builder import Builder
from treadle._ir.nodes import Const, Function, Rule, Value
from treadle._ir.scalars import Scalar
from treadle._library import primitives
from treadle._types import Vector

__all__ = ["max", "min"]


@functools.cache
def _reduction(operation: op.Arithmetic, type: Scalar, count: int) -> Function:
    @functools.cache
    def tangent() -> Function:
        builder = Builder([Value(type) for _ in range(2 * count + 1)])
        params = builder.body.params
        found = shared_among_ties(builder, params[:count], params[count], params[count + 1 :])
        return Function(f"the tangent of {operation.name}", builder.finish([found]))

    builder = Builder([Value(type) for _ in range(count)])
    best = functools.reduce(functools.partial(builder.apply, operation), builder.body.params)
    return Function(
        operation.name, builder.finish([best]), True, Rule([(slice(0, count), tangent)])
    )


def _extremum(caller: Caller, operation: op.Arithmetic, *operands: Operand) -> Any:
    chained = caller.call(getattr(primitives, operation.name), operands)
    if len(operands) == 1 and is_composite(operands[0], Vector):
        # In the order of the chain, which decides the sign of a zero.
        operands = tuple(map(scalar, operands[0].parts[::-1]))
    elif len(operands) == 1:
        operands = operands[0]
    varies = any(part.type.is_float and not isinstance(part, Const) for part in flatten(chained))
    if len(operands) < 3 or not varies:
        return chained
    type, parts = operators.align(operation.name, *operands)
    reduction = _reduction(operation, parts[0][0].type, len(operands))
    return Typed(type, [caller.builder.call(reduction, x)[0] for x in zip(*parts, strict=True)])


@intrinsic
def min(caller: Caller, a: Any, b: Any = None, *others: Any) -> Any:
    """The lesser value, component by component, or one vector's least component. Ignores NaN."""
    return _extremum(caller, op.MIN, *((a,) if b is None else (a, b, *others)))


@intrinsic
def max(caller: Caller, a: Any, b: Any = None, *others: Any) -> Any:
    """The greater value, component by component, or one vector's greatest. Ignores NaN."""
    return _extremum(caller, op.MAX, *((a,) if b is None else (a, b, *others)))
