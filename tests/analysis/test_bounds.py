"""The pieces of an integer never leave out a value that it takes."""

import random

import numpy as np
import pytest

from treadle._analysis.access.bounds import Bounds, Sizes
from treadle._ir import arithmetic as op
from treadle._ir import interpreter, ops
from treadle._ir.builder import ZERO, Builder
from treadle._ir.nodes import Buffer, Const, Function, Value
from treadle._ir.scalars import I32

EXTENTS, LENGTH = (13, 3), 40
BINARY = (
    op.ADD,
    op.SUB,
    op.ADD,
    op.MUL,
    op.MIN,
    op.MAX,
    op.REM,
    op.DIV,
    op.AND,
    op.XOR,
    op.SHR,
    op.SHL,
)


def random_kernel(draw):
    """Each thread marks the cell at its index, if that is in range, on each trip of a loop."""
    builder = Builder([marks := Value(Buffer(4, 2))])
    values = [builder.tid(0), builder.tid(0), builder.tid(1), builder.shape(marks, 1)]

    def pick():
        return draw.choice(values[-3:] + values[:2])

    def operand():
        return (
            pick() if draw.random() < 0.4 else Const(I32, draw.choice([-2, 1, 2, 3, 7, 13, 2**30]))
        )

    def extend(count):
        for _ in range(count):
            if (kind := draw.random()) < 0.7:
                values.append(builder.apply(draw.choice(BINARY), pick(), operand()))
            elif kind < 0.8:
                values.append(builder.apply(draw.choice([op.ABS, op.NEG]), pick()))
            else:
                test = builder.apply(draw.choice([op.LT, op.LE, op.EQ, op.NE]), pick(), operand())
                values.append(builder.select(test, pick(), operand()))

    def trip(counter, _):
        values.append(builder.apply(op.ADD, pick(), counter))
        extend(3)
        index, extent = values[-1], Const(I32, LENGTH)
        tests = (
            builder.apply(op.LE, Const(I32, -LENGTH), index),
            builder.apply(op.LT, index, extent),
        )
        with builder.only_if(builder.apply(op.AND, *tests)):
            place = builder.index(index, [extent], ops.Subscript(0, "marks"))
            builder.store(ops.Place(marks, ZERO, [values[0], place]), [Const(I32, 1)])
        return []

    extend(3)
    count = builder.apply(op.MIN, builder.apply(op.MAX, pick(), Const(I32, 1)), Const(I32, 4))
    builder.repeat(count, [], trip)
    return Function("random", builder.finish())


@pytest.mark.parametrize("seed", range(8))
def test_every_cell_that_a_thread_reaches_is_in_one_of_its_pieces(seed):
    draw, reached = random.Random(seed), 0
    for _ in range(60):
        kernel, marks = random_kernel(draw), np.zeros((EXTENTS[0], LENGTH), np.int32)
        memory = interpreter.Memory(marks.ctypes.data, marks.shape, marks.strides)
        interpreter.launch(kernel, EXTENTS, [memory])
        bounds = Bounds(kernel, Sizes(EXTENTS, (marks.shape,)), 0)
        pieces = [piece for _, columns in bounds.indices.values() for piece in columns]
        assert all(x in bounds.safe for x in kernel.body.walk() if x.op is ops.INDEX)
        for t, cell in np.argwhere(marks).tolist():
            reached += 1
            assert any(
                x.first <= t <= x.last
                and x.least <= cell <= x.most
                and x.low <= cell - x.slope * t <= x.high
                for x in pieces
            )
    assert reached > 500
