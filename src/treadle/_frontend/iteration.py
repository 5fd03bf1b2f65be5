"""What a `for` loop can run over."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from treadle._diagnostics import CompileError
from treadle._frontend import operators, references
from treadle._frontend.values import (
    Operand,
    Transient,
    Typed,
    constant_of,
    describe,
    is_array,
    is_composite,
    is_scalar,
    machine_type,
    scalar,
)
from treadle._ir import arithmetic as op
from treadle._ir.builder import Builder
from treadle._ir.nodes import Const, Value
from treadle._ir.scalars import I32, scalar_type


@dataclass(frozen=True)
class Iteration(Transient):
    """`count` items, read as unsigned. If `unrolled`, `item` takes only constants."""

    count: Value
    item: Callable[[Value], Operand]
    unrolled: bool = False

    @property
    def known_count(self) -> int | None:
        if isinstance(self.count, Const):
            return int(self.count.number % (1 << self.count.type.bits))
        return None


def iterate(builder: Builder, operand: Operand, name: str) -> Iteration:
    if isinstance(operand, Iteration):
        return operand
    if isinstance(operand, range):
        return over_range(builder, (operand.start, operand.stop, operand.step))

    def item(trip: Value) -> Operand:
        return references.read(references.subscript(builder, operand, (scalar(trip),), name))

    if isinstance(operand, tuple):
        return Iteration(Const(I32, len(operand)), item, unrolled=True)
    if is_composite(operand):
        return Iteration(Const(I32, operand.type._shape_[0]), item)
    if is_array(operand):
        return Iteration(
            builder.shape(operand.value, 0),
            lambda trip: references.read(references.nth(builder, operand, trip, name)),
        )
    raise CompileError(f"cannot loop over {describe(operand)}")


def over_range(builder: Builder, bounds: Sequence[Operand]) -> Iteration:
    if not 1 <= len(bounds) <= 3:
        raise CompileError(f"`range` takes 1 to 3 arguments, not {len(bounds)}")
    bounds = [int(constant_of(x)) if isinstance(constant_of(x), bool) else x for x in bounds]
    for bound in bounds:
        is_float = isinstance(bound, float)
        if (
            is_float
            or not is_scalar(bound)
            or (isinstance(bound, Typed) and not machine_type(bound.type).is_integer)
        ):
            raise CompileError(f"`range` takes integers, not {describe(bound)}")
    full = (0, bounds[0], 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    _, ((start,), (stop,), (step,)) = operators.align("range", *full)
    apply, type = builder.apply, start.type
    unsigned, nought, one = scalar_type("u", type.bits), Const(type, 0), Const(type, 1)

    # As in Warp, a step of zero makes an empty range.
    rises = apply(op.LT, nought, step)
    low, high = builder.select(rises, start, stop), builder.select(rises, stop, start)
    count = apply(op.SUB, apply(op.MAX, high, low), low)
    if (size := apply(op.ABS, step)) != one:
        # Unsigned, since the distance between two integers may not fit in their type.
        last = [builder.convert(x, unsigned) for x in (apply(op.SUB, count, one), size)]
        steps = apply(op.ADD, builder.convert(apply(op.DIV, *last), type), one)
        is_empty = apply(op.OR, apply(op.EQ, count, nought), apply(op.EQ, step, nought))
        count = builder.select(is_empty, nought, steps)
    return Iteration(count, lambda trip: scalar(apply(op.ADD, start, apply(op.MUL, trip, step))))


def backwards(builder: Builder, forwards: Iteration) -> Iteration:
    last = builder.apply(op.SUB, forwards.count, Const(forwards.count.type, 1))
    return Iteration(
        forwards.count,
        lambda trip: forwards.item(builder.apply(op.SUB, last, trip)),
        forwards.unrolled,
    )


def together(builder: Builder, iterations: Sequence[Iteration]) -> Iteration:
    """As `zip`."""
    type = max((each.count.type for each in iterations), key=lambda type: type.bits)
    unsigned = scalar_type("u", type.bits)
    count: Value = Const(unsigned, -1)
    for each in iterations:
        own = builder.convert(each.count, scalar_type("u", each.count.type.bits))
        count = builder.apply(op.MIN, count, builder.convert(own, unsigned))
    return Iteration(
        builder.convert(count, type),
        lambda trip: tuple(
            each.item(builder.convert(trip, each.count.type)) for each in iterations
        ),
        any(each.unrolled for each in iterations),
    )
