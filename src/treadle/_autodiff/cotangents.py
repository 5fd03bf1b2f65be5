"""Cotangents under construction.

Each has a *guard*: a condition without which it is zero, whatever its value holds. The guard is
applied last, so an infinite factor on a path that was not taken never turns a zero into NaN.
"""

from typing import NamedTuple

from treadle._ir import arithmetic as op
from treadle._ir.builder import FALSE, TRUE, Builder
from treadle._ir.nodes import Const, Value


class Cotangent(NamedTuple):
    value: Value
    guard: Value = TRUE

    @staticmethod
    def none(like: Value) -> "Cotangent":
        return Cotangent(Const(like.type, 0), FALSE)

    def applied(self, builder: Builder) -> Value:
        return builder.select(self.guard, self.value, Const(self.value.type, 0))


def _are_opposite(a: Value, b: Value) -> bool:
    return any(
        x.source and x.source.op is op.XOR and tuple(x.source.args) == (y, TRUE)
        for x, y in ((a, b), (b, a))
    )


def summed(builder: Builder, a: Cotangent, b: Cotangent) -> Cotangent:
    if FALSE in (a.guard, b.guard):
        return b if a.guard == FALSE else a
    if _are_opposite(a.guard, b.guard):
        return Cotangent(builder.select(a.guard, a.value, b.value))
    if a.guard == b.guard:
        return Cotangent(_add(builder, a.value, b.value), a.guard)
    total = _add(builder, a.applied(builder), b.applied(builder))
    return Cotangent(total, builder.apply(op.OR, a.guard, b.guard))


def _add(builder: Builder, a: Value, b: Value) -> Value:
    for product, addend in ((b, a), (a, b)):
        if product.source and product.source.op is op.MUL and not a.type.is_half:
            return builder.apply(op.FMA, *product.source.args, addend)
    return builder.apply(op.ADD, a, b)
