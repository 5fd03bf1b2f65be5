"""Atomics, none of which needs an atomic instruction.

One that runs in thread order, or on a thread's own cell, is a plain load and store. Any other
becomes records in the worker's sinks, which the runtime combines exactly. While an address holds
still, contributions first gather in registers, in a form that loses nothing.
"""

import functools
import math
from collections.abc import Sequence
from typing import Protocol

from treadle._analysis.access.lanes import UNIFORM, VARYING
from treadle._ir import arithmetic
from treadle._ir.ops import Update
from treadle._ir.scalars import BOOL, F64, I32, I64, Number, Scalar, scalar_type
from treadle._llvm.addresses import Address
from treadle._llvm.llvm import Writer
from treadle._llvm.memory import Memory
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
    memory: Memory,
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
    memory = Memory(one, target)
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
    (start,) = update_in_place(one, Memory(one, target), counter, Update.ADD, taken, None)
    ones = w.cast("zext", BOOL, mask, I32)
    ranks = w.binary("sub", I32, _running_sum(w, I32, ones), ones)
    return Slots(I32, VARYING, w.binary("add", I32, w.splat(I32, start), ranks), start, mask)


def _running_sum(w: Writer, type: Scalar, vector: str) -> str:
    for shift in (1 << k for k in range(w.lanes.bit_length() - 1)):
        picks = [lane - shift if lane >= shift else w.lanes for lane in range(w.lanes)]
        vector = w.binary("add", type, vector, w.shuffle(type, vector, "zeroinitializer", picks))
    return vector


def _identity(update: Update, type: Scalar) -> Number:
    if type.is_float:
        return -0.0 if update is Update.ADD else math.nan
    return {Update.MIN: type.highest, Update.MAX: type.lowest, Update.AND: -1}.get(update, 0)


class Outlet(Protocol):
    """Takes contributions as `Records` does."""

    w: Writer

    def append(
        self,
        update: str,
        cell: Scalar,
        type: Scalar,
        addresses: str,
        values: Sequence[str],
        mask: str | None,
    ) -> None: ...


class Partials:
    """One atomic's running results, a set for each lane, until `flush` turns them into records.

    Floats are summed in float64: narrow ones in one, float64 itself in a pair of which the second
    takes the first's rounding errors. When an add would lose a bit even so, that lane's sum so far
    goes out as a record, and it starts afresh.
    """

    def __init__(
        self, records: Outlet, update: Update, cell: Scalar, width: int, exact: bool
    ) -> None:
        self._records, self._update, self._cell = records, update, cell
        self._w = w = records.w
        self._is_sum = exact and update is Update.ADD and cell.is_float
        self._type = F64 if update is Update.ADD and cell.is_float else cell
        self._empty = w.constant(self._type, _identity(update, cell))
        self._rows = [
            [w.body.allocate(w.type(self._type), self._empty) for _ in range(width)]
            for _ in range(2 if self._is_sum and cell is F64 else 1)
        ]
        self._addresses = w.body.allocate(w.type(I64), "zeroinitializer")

    def _read(self) -> list[list[str]]:
        return [[self._w.load(self._type, slot) for slot in row] for row in self._rows]

    def _write(self, rows: Sequence[Sequence[str]]) -> None:
        for slots, row in zip(self._rows, rows, strict=True):
            for slot, value in zip(slots, row, strict=True):
                self._w.store(self._type, value, slot)

    def add(self, address: Address, values: Sequence[Operand], mask: str | None) -> None:
        w, type = self._w, self._type
        addresses, terms = address.as_integers(), [value.vector(w) for value in values]
        if mask is not None:
            nothing = w.constant(self._cell, _identity(self._update, self._cell))
            terms = [w.select(self._cell, mask, term, nothing) for term in terms]
            if not address.is_uniform:
                addresses = w.select(I64, mask, addresses, w.load(I64, self._addresses))
        if type is not self._cell:
            terms = [w.cast("fpext", self._cell, term, type) for term in terms]
        w.store(I64, addresses, self._addresses)
        rows = self._read()
        if self._is_sum:
            return self._add_exactly(addresses, rows, terms)
        self._write(
            [[combine(w, self._update, type, *x) for x in zip(rows[0], terms, strict=True)]]
        )

    def _add_exactly(self, addresses: str, rows: list[list[str]], terms: list[str]) -> None:
        w = self._w

        def apply(opcode: str, a: str, b: str) -> str:
            return w.binary(opcode, F64, a, b)

        sums, carries = [], terms
        for row in rows:
            totals = [apply("fadd", *pair) for pair in zip(row, carries, strict=True)]
            steps = list(zip(row, carries, totals, strict=True))
            sums.append(totals)
            if row is not rows[-1]:
                carries = [_rounding_error(w, *step) for step in steps]
        # Taking away the larger term is exact, so both hold only if the sum was.
        tests = [
            apply("fcmp oeq", apply("fsub", total, one), other)
            for a, b, total in steps
            for one, other in ((a, b), (b, a))
        ]

        def restart() -> None:
            kept = functools.reduce(w.both, tests)
            self._emit(addresses, rows, w.negate(kept))
            fresh = [terms, [self._empty] * len(terms)]
            pairs = [zip(*both, strict=True) for both in zip(sums, fresh, strict=False)]
            self._write([[w.select(F64, kept, *pair) for pair in row] for row in pairs])

        w.body.either(w.all_of(F64, tests), lambda: self._write(sums), restart, expected=True)

    def _emit(self, addresses: str, rows: list[list[str]], mask: str) -> None:
        w = self._w
        for row in rows:
            if row is not rows[0]:
                # An error of +0.0 would spoil a sum of negative zeros.
                zeros = [w.binary("fcmp oeq", F64, error, self._empty) for error in row]
                row = [w.select(F64, z, self._empty, e) for z, e in zip(zeros, row, strict=True)]
            self._records.append(self._update.value, self._cell, self._type, addresses, row, mask)

    def flush(self) -> None:
        w = self._w
        addresses, nowhere = w.load(I64, self._addresses), w.constant(I64, 0)
        self._emit(addresses, self._read(), w.binary("icmp ne", I64, addresses, nowhere))
        self._write([[self._empty] * len(row) for row in self._rows])
        w.store(I64, nowhere, self._addresses)


def _rounding_error(w: Writer, a: str, b: str, total: str) -> str:
    """Knuth's two-sum. It gives NaN if anything overflows."""
    b_part = w.binary("fsub", F64, total, a)
    a_part = w.binary("fsub", F64, total, b_part)
    return w.binary("fadd", F64, w.binary("fsub", F64, a, a_part), w.binary("fsub", F64, b, b_part))
