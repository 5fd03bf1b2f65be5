"""Atomics, none of which needs an atomic instruction.

One that runs in thread order, or on a thread's own cell, is a plain load and store. Any other
becomes records in the worker's sinks, which the runtime combines exactly.
"""

from collections.abc import Sequence

from treadle._analysis.access.lanes import UNIFORM, VARYING
from treadle._ir import arithmetic
from treadle._ir.ops import Update
from treadle._ir.scalars import BOOL, I32, I64, Scalar, scalar_type
from treadle._llvm.addresses import Address
from treadle._llvm.llvm import Writer
from treadle._llvm.memory import MemoryAccess
from treadle._llvm.operands import Operand, Slots, uniform
from treadle._llvm.target import Target


def combine(w: Writer, update: Update, type: Scalar, old: str, value: str) -> str:
    if update is Update.EXCHANGE:
        return value
    op: arithmetic.Arithmetic = getattr(arithmetic, update.name)
    result = op.llvm(w, type, old, value)
    if not type.is_float or update is Update.ADD:
        return result
    # Equal floats differ at most in the sign of zero, which a bitwise operation settles.
    bits = scalar_type("u", type.bits)
    a, b = (w.cast("bitcast", type, x, bits) for x in (old, value))
    tie = w.cast(
        "bitcast", bits, w.binary("or" if update is Update.MIN else "and", bits, a, b), type
    )
    return w.select(type, w.binary("fcmp oeq", type, old, value), tie, result)


def update_in_place(
    w: Writer,
    memory: MemoryAccess,
    address: Address,
    update: Update,
    values: Sequence[Operand],
    mask: str | None,
) -> list[str]:
    """Gives the old values. No two active lanes may share a cell."""
    type, operands = values[0].type, [value.vector(w) for value in values]
    old = memory.load(address, type, 1 if update is Update.CAS else len(values), mask)
    if update is Update.CAS:
        bits = scalar_type("u", type.bits) if type.is_float else type
        found, expected = (w.cast("bitcast", type, x, bits) for x in (old[0], operands[0]))
        new = [w.select(type, w.binary("icmp eq", bits, found, expected), operands[1], old[0])]
    else:
        new = [combine(w, update, type, *pair) for pair in zip(old, operands, strict=True)]
    spread = UNIFORM if w.lanes == 1 else VARYING
    memory.store(address, [Operand(type, spread, text) for text in new], mask)
    return old


def update_in_lane_order(
    w: Writer,
    target: Target,
    address: Address,
    update: Update,
    values: Sequence[Operand],
    mask: str | None,
) -> list[str]:
    """Gives the old values. Lanes that share a cell take their turns from lane 0 up."""
    one, type = w.body.at(1), values[0].type
    memory = MemoryAccess(one, target)
    if address.is_uniform and update is Update.ADD and type.is_integer:
        zero = w.constant(type, 0)
        amounts = [w.select(type, mask, x.vector(w), zero) if mask else x.vector(w) for x in values]
        running = [_running_sum(w, type, amount) for amount in amounts]
        totals = [uniform(type, w.lane(type, each, w.lanes - 1)) for each in running]
        starts = update_in_place(one, memory, address, update, totals, None)
        return [
            w.binary("add", type, w.splat(type, start), w.binary("sub", type, *pair))
            for start, *pair in zip(starts, running, amounts, strict=True)
        ]
    addresses = address.as_integers()

    def turn(lane: str, olds: list[str]) -> list[str]:
        own = Address(one, uniform(I64, w.lane(I64, addresses, lane)), ())
        scalars = [uniform(type, value.in_lane(w, lane)) for value in values]
        found = update_in_place(one, memory, own, update, scalars, None)
        return [
            w.body.value(f"insertelement {w.type(type)} {vector}, {one.type(type)} {x}, i64 {lane}")
            for vector, x in zip(olds, found, strict=True)
        ]

    count = 1 if update is Update.CAS else len(values)
    return w.each_lane(mask, [w.type(type)] * count, ["zeroinitializer"] * count, turn)


def take_slots(w: Writer, target: Target, counter: Address, mask: str | None) -> Slots:
    """Each active lane adds one to an int32."""
    one, mask = w.body.at(1), mask or w.constant(BOOL, True)
    taken = [uniform(I32, w.count(mask))]
    (start,) = update_in_place(one, MemoryAccess(one, target), counter, Update.ADD, taken, None)
    ones = w.cast("zext", BOOL, mask, I32)
    ranks = w.binary("sub", I32, _running_sum(w, I32, ones), ones)
    return Slots(I32, VARYING, w.binary("add", I32, w.splat(I32, start), ranks), start, mask)


def _running_sum(w: Writer, type: Scalar, vector: str) -> str:
    for shift in (1 << k for k in range(w.lanes.bit_length() - 1)):
        picks = [lane - shift if lane >= shift else w.lanes for lane in range(w.lanes)]
        vector = w.binary("add", type, vector, w.shuffle(type, vector, "zeroinitializer", picks))
    return vector
