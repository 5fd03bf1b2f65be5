"""Visits a loop's iterations last to first, with the state that each began with.

The trips are taken in blocks, as long as the back end has room for. Each block is run forwards
once, to remember its states. A loop that fits in one block needs nothing more.

The states at which blocks begin are kept on a small stack. While there is room for all that remain,
each is kept; otherwise only the one halfway to the block that is wanted. So a loop of n trips takes
constant memory and O(n log n) steps.
"""

import functools
import math
from collections.abc import Callable, Sequence

from treadle._ir import arithmetic as op
from treadle._ir import ops
from treadle._ir.builder import ZERO, Builder
from treadle._ir.nodes import Buffer, Const, Value
from treadle._ir.ops import Place
from treadle._ir.rewriter import fresh
from treadle._ir.scalars import I32, U64, Scalar, scalar_type

# Enough for 2**40 blocks.
_DEPTH = 42
_SHORTEST_BLOCK = 32
_STACK = ops.Subscript(0, "the checkpoints of this loop")

Advance = Callable[[Value, list[Value]], Sequence[Value]]
Undo = Callable[[Value, list[Value], list[Value]], Sequence[Value]]


def backwards(
    builder: Builder,
    trips: Value,
    first: Sequence[Value],
    advance: Advance,
    remembered: Sequence[int],
    last: Sequence[Value],
    undo: Undo,
) -> list[Value]:
    """Emits a loop that undoes `trips` trips, from the last to the first.

    The state starts as `first`, and `advance` takes it through one trip. `undo` gets a trip's
    number, the `remembered` parts of the state that the trip began with, and its own previous
    result, which starts as `last`. Its final result is returned.
    """
    apply, type = builder.apply, scalar_type("u", max(trips.type.bits, 32))
    total = builder.convert(builder.convert(trips, scalar_type("u", trips.type.bits)), type)
    known = total.number if isinstance(total, Const) else math.inf
    is_short = known <= _SHORTEST_BLOCK
    shape = (max(int(known), 1),) if is_short else ops.Elastic([_SHORTEST_BLOCK])
    logs = [
        builder.emit(ops.ALLOCATE, (), [Buffer(first[k].type.size, 1)], shape)[0]
        for k in remembered
    ]

    def trip_at(start: Value, distance: Value) -> Value:
        return builder.convert(apply(op.ADD, start, builder.convert(distance, type)), trips.type)

    def block(
        start: Value, count: Value, state: Sequence[Value], last: Sequence[Value]
    ) -> list[Value]:
        def remember(k: Value, state: list[Value]) -> Sequence[Value]:
            for log, part in zip(logs, remembered, strict=True):
                builder.store(Place(log, ZERO, [k]), [state[part]])
            return advance(trip_at(start, k), state)

        def recall(k: Value, carried: list[Value]) -> Sequence[Value]:
            k = apply(op.SUB, apply(op.SUB, count, Const(I32, 1)), k)
            pairs = zip(logs, remembered, strict=True)
            parts = [
                builder.load(Place(log, ZERO, [k]), first[part].type)[0] for log, part in pairs
            ]
            return undo(trip_at(start, k), parts, carried)

        count = builder.convert(count, I32)
        builder.repeat(count, state, remember)
        return builder.repeat(count, last, recall)

    nought, one = Const(type, 0), Const(type, 1)
    if is_short:
        return block(nought, total, first, last)
    length = builder.convert(
        functools.reduce(functools.partial(apply, op.MIN), [builder.shape(x, 0) for x in logs]),
        type,
    )
    # The first block is the short one, so that the least is run twice.
    whole = apply(op.DIV, apply(op.SUB, total, one), length)
    blocks = builder.select(apply(op.EQ, total, nought), nought, apply(op.ADD, whole, one))
    head = apply(op.SUB, total, apply(op.MUL, whole, length))

    def bounds(number: Value) -> tuple[Value, Value]:
        is_head = apply(op.EQ, number, nought)
        start = apply(op.ADD, head, apply(op.MUL, apply(op.SUB, number, one), length))
        return builder.select(is_head, nought, start), builder.select(is_head, head, length)

    def skip(number: Value, state: list[Value]) -> Sequence[Value]:
        start, count = bounds(number)
        return builder.repeat(count, state, lambda k, state: advance(trip_at(start, k), state))

    stack = _Checkpoints(builder, type, first, skip)

    def step(undone: Value, carried: list[Value]) -> Sequence[Value]:
        state, depth = stack.state_at(number := apply(op.SUB, whole, undone), carried[0])
        return [depth, *block(*bounds(number), state, carried[1:])]

    return builder.repeat(blocks, [ZERO, *last], step)[1:]


class _Checkpoints:
    """`advance` takes a block's number and its state, and gives the next block's."""

    def __init__(
        self, builder: Builder, type: Scalar, first: Sequence[Value], advance: Advance
    ) -> None:
        self.builder, self.type, self.advance = builder, type, advance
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

    def state_at(self, wanted: Value, depth: Value) -> tuple[list[Value], Value]:
        """The state at which block `wanted` begins, and the stack's new depth.

        Each call must ask for the block just before the previous call's.
        """
        builder, apply, type = self.builder, self.builder.apply, self.type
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
                return self.advance(apply(op.ADD, position, taken), state)

            entry = [apply(op.ADD, position, steps), *builder.repeat(steps, state, step)]
            self._keep(depth, entry)
            body.yields = [apply(op.LT, entry[0], wanted), depth, *entry]
        enter = apply(op.LT, first[1], wanted)
        depth, _, *state = builder.loop(Const(U64, ops.NO_TRIP_LIMIT), enter, first, body)
        return state, depth
