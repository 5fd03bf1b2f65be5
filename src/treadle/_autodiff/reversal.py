"""Visits a loop's iterations last to first, with the state that each began with.

States are kept on a small stack. While there is room for all that remain, each is kept; otherwise
only the one halfway to the iteration that is wanted. So a loop of n trips takes constant memory
and O(n log n) steps, and a short one is just run once and remembered.
"""

from collections.abc import Callable, Sequence

from treadle._ir import arithmetic as op
from treadle._ir import ops
from treadle._ir.builder import TRUE, ZERO, Builder
from treadle._ir.nodes import Buffer, Const, Value
from treadle._ir.ops import Place
from treadle._ir.rewriter import fresh
from treadle._ir.scalars import I32, U64, Scalar, scalar_type

# Enough for 2**40 trips.
_DEPTH = 42
_STACK = ops.Subscript(0, "the checkpoints of this loop")

Step = Callable[[Value, list[Value]], Sequence[Value]]


def repeat(builder: Builder, count: Value, first: Sequence[Value], step: Step) -> list[Value]:
    with builder.region(fresh([count, *first])) as body:
        body.yields = [TRUE, *step(body.params[0], body.params[1:])]
    return builder.loop(count, TRUE, first, body)


class Checkpoints:
    """`advance` takes a trip's number and its state, and gives the next trip's."""

    def __init__(
        self, builder: Builder, trip_type: Scalar, first: Sequence[Value], advance: Step
    ) -> None:
        self.builder, self.trip_type, self.advance = builder, trip_type, advance
        self.type = scalar_type("u", max(trip_type.bits, 32))
        entry = [Const(self.type, 0), *first]
        self._types = [value.type for value in entry]
        self._stacks = [
            builder.emit(ops.ALLOCATE, (), [Buffer(type.size, 1)], (_DEPTH,))[0]
            for type in self._types
        ]
        self._keep(ZERO, entry)

    def _keep(self, depth: Value, entry: Sequence[Value]) -> None:
        depth = self.builder.index(depth, [Const(I32, _DEPTH)], _STACK)
        for stack, value in zip(self._stacks, entry, strict=True):
            self.builder.store(Place(stack, ZERO, [depth]), [value])

    def _recall(self, depth: Value) -> list[Value]:
        pairs = zip(self._stacks, self._types, strict=True)
        return [self.builder.load(Place(stack, ZERO, [depth]), type)[0] for stack, type in pairs]

    def state_at(self, trip: Value, depth: Value) -> tuple[list[Value], Value]:
        """The state of a trip that is just before the last one asked for, and the stack's depth."""
        builder, apply, type = self.builder, self.builder.apply, self.type
        wanted = builder.convert(builder.convert(trip, scalar_type("u", self.trip_type.bits)), type)
        is_spent = apply(op.LT, wanted, self._recall(depth)[0])
        depth = apply(op.SUB, depth, builder.convert(is_spent, I32))
        first = [depth, *self._recall(depth)]
        with builder.region([Value(U64), *fresh(first)]) as body:
            _, depth, position, *state = body.params
            distance, depth = apply(op.SUB, wanted, position), apply(op.ADD, depth, Const(I32, 1))
            room = builder.convert(apply(op.SUB, Const(I32, _DEPTH), depth), type)
            half = apply(op.SUB, distance, apply(op.SHR, distance, Const(type, 1)))
            steps = builder.select(apply(op.LE, distance, room), Const(type, 1), half)

            def step(taken: Value, state: list[Value]) -> Sequence[Value]:
                return self.advance(
                    builder.convert(apply(op.ADD, position, taken), self.trip_type), state
                )

            entry = [apply(op.ADD, position, steps), *repeat(builder, steps, state, step)]
            self._keep(depth, entry)
            body.yields = [apply(op.LT, entry[0], wanted), depth, *entry]
        enter = apply(op.LT, first[1], wanted)
        depth, _, *state = builder.loop(Const(U64, ops.NO_TRIP_LIMIT), enter, first, body)
        return state, depth
