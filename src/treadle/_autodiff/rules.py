"""The forward derivative of each arithmetic operation.

A rule takes the operands, the result and the operands' tangents, of which None is zero and at
least one is not. It only adds tangents, negates them, selects among them, and multiplies or
divides them by other values; that is what lets it be transposed.
"""

from collections.abc import Callable, Sequence

from treadle._ir import arithmetic as op
from treadle._ir import ops
from treadle._ir.builder import Builder
from treadle._ir.nodes import Const, Instr, Op, Value
from treadle._ir.scalars import F32

Tangent = Value | None
ForwardRule = Callable[[Builder, Sequence[Value], Value, Sequence[Tangent]], Tangent]


def or_zero(tangent: Tangent, like: Value) -> Value:
    return Const(like.type, 0) if tangent is None else tangent


def plus(builder: Builder, a: Tangent, b: Tangent) -> Tangent:
    return builder.apply(op.ADD, a, b) if a and b else a or b


def _minus(builder: Builder, a: Tangent, b: Tangent) -> Tangent:
    return builder.apply(op.SUB, a, b) if a and b else a or (b and builder.apply(op.NEG, b))


def _scaled(builder: Builder, tangent: Tangent, factor: Value, addend: Tangent = None) -> Tangent:
    if tangent and addend and not factor.type.is_half:
        return builder.apply(op.FMA, tangent, factor, addend)
    return plus(builder, tangent and builder.apply(op.MUL, tangent, factor), addend)


def _product(builder: Builder, x: Sequence[Value], y: Value, dx: Sequence[Tangent]) -> Tangent:
    addend = dx[2] if len(dx) == 3 else None
    return _scaled(builder, dx[0], x[1], _scaled(builder, dx[1], x[0], addend))


def _quotient(builder: Builder, x: Sequence[Value], y: Value, dx: Sequence[Tangent]) -> Tangent:
    numerator = or_zero(_scaled(builder, dx[1], builder.apply(op.NEG, y), dx[0]), y)
    if y.type.is_half or not dx[1]:
        return builder.apply(op.DIV, numerator, x[1])
    # The components of a vector share one reciprocal.
    return _scaled(builder, numerator, builder.apply(op.DIV, Const(y.type, 1), x[1]))


def _root(builder: Builder, x: Sequence[Value], y: Value, dx: Sequence[Tangent]) -> Tangent:
    return _scaled(builder, dx[0], builder.apply(op.DIV, Const(y.type, 0.5), y))


def _sign(builder: Builder, x: Value) -> Value:
    """Both zeros count as positive."""
    is_negative = builder.apply(op.LT, x, Const(x.type, 0))
    return builder.select(is_negative, Const(x.type, -1), Const(x.type, 1))


def _magnitude(builder: Builder, x: Sequence[Value], y: Value, dx: Sequence[Tangent]) -> Tangent:
    return _scaled(builder, dx[0], _sign(builder, x[0]))


def _with_sign(builder: Builder, x: Sequence[Value], y: Value, dx: Sequence[Tangent]) -> Tangent:
    # At zero it takes the side that `abs` does, so that `copysign(abs(x), x)` has slope 1 at -0.0.
    is_zero = builder.apply(op.EQ, y, Const(y.type, 0))
    signs = _sign(builder, x[0]), _sign(builder, builder.select(is_zero, x[1], y))
    return _scaled(builder, dx[0], builder.apply(op.MUL, *signs))


def first_wins(builder: Builder, is_min: bool, a: Value, b: Value) -> Value:
    """A tie goes to the second operand, and NaN wins only against NaN."""
    is_better = builder.apply(op.LT, *((a, b) if is_min else (b, a)))
    is_alone = builder.apply(op.AND, builder.apply(op.NE, b, b), builder.apply(op.EQ, a, a))
    return builder.apply(op.OR, is_better, is_alone)


def _extremum(builder: Builder, x: Sequence[Value], y: Value, dx: Sequence[Tangent]) -> Tangent:
    """A tie is split evenly, so that `max(x, 0) + min(x, 0)` has slope 1 at 0."""
    is_tie = builder.apply(op.EQ, *x)
    share = builder.select(is_tie, Const(y.type, 0.5), Const(y.type, 1))
    return _shares(builder, x, y, dx, share)


def _shares(
    builder: Builder, x: Sequence[Value], y: Value, dx: Sequence[Tangent], share: Value
) -> Tangent:
    """The sum of the tangents of the operands that equal the result, each times `share`."""
    total = None
    for operand, tangent in zip(x, dx, strict=True):
        if tangent:
            own = builder.select(builder.apply(op.EQ, operand, y), tangent, Const(y.type, 0))
            total = _scaled(builder, own, share, total)
    return total


def shared_among_ties(builder: Builder, x: Sequence[Value], y: Value, dx: Sequence[Value]) -> Value:
    """The tangent of `y`, the least or the greatest of any number of values."""
    # float16 could not count past 2,048.
    type = F32 if y.type.is_half else y.type
    count: Value = Const(type, 0)
    for operand in x:
        is_tied = builder.convert(builder.apply(op.EQ, operand, y), type)
        count = builder.apply(op.ADD, count, is_tied)
    share = builder.apply(op.DIV, Const(type, 1), builder.apply(op.MAX, count, Const(type, 1)))
    return or_zero(_shares(builder, x, y, dx, builder.convert(share, y.type)), y)


RULES: dict[Op, ForwardRule] = {
    op.ADD: lambda builder, x, y, dx: plus(builder, *dx),
    op.SUB: lambda builder, x, y, dx: _minus(builder, *dx),
    op.NEG: lambda builder, x, y, dx: _minus(builder, None, dx[0]),
    op.MUL: _product,
    op.FMA: _product,
    op.DIV: _quotient,
    op.SQRT: _root,
    op.ABS: _magnitude,
    op.COPYSIGN: _with_sign,
    op.MIN: _extremum,
    op.MAX: _extremum,
    op.CONVERT: lambda builder, x, y, dx: builder.convert(or_zero(dx[0], x[0]), y.type),
    ops.SELECT: lambda builder, x, y, dx: builder.select(
        x[0], or_zero(dx[1], y), or_zero(dx[2], y)
    ),
}


def differentiable_operands(instr: Instr) -> Sequence[Value]:
    """The rest, such as the operand of `floor`, have a derivative of zero."""
    if instr.op not in RULES:
        return ()
    return instr.args[:1] if instr.op is op.COPYSIGN else instr.args
