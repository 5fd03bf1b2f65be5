"""Gathers an atomic's contributions in registers, exactly, while its address stays the same."""

import functools
import math
from collections.abc import Sequence
from typing import Protocol

from treadle._ir.ops import Update
from treadle._ir.scalars import F32, F64, I32, I64, Number, Scalar
from treadle._llvm.addresses import Address
from treadle._llvm.atomics import combine
from treadle._llvm.llvm import Writer
from treadle._llvm.operands import Operand
from treadle._passes.reorder.running_sums import HIGHEST_LEAST, WIDEST_RATIO

# Raising the total by this at each add makes up for its own rounding.
_GROWTH = 1 + 2.0**-22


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
    takes the first's rounding errors. For narrow ones, a bound shows that nothing rounds: see
    `_passes/reorder/running_sums.py`. When an add might lose a bit even so, that lane's sum so far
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
        self._bounds = []
        if self._is_sum and cell is not F64:
            starts = (F32, w.constant(F32, 0)), (I32, w.constant(I32, HIGHEST_LEAST))
            self._bounds = [
                [w.body.allocate(w.type(t), x) for t, x in starts] for _ in range(width)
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
        narrow = terms
        if type is not self._cell:
            terms = [w.cast("fpext", self._cell, term, type) for term in terms]
        w.store(I64, addresses, self._addresses)
        rows = self._read()
        if self._bounds:
            return self._add_within_bounds(addresses, rows[0], terms, narrow)
        if self._is_sum:
            return self._add_in_pairs(addresses, rows, terms)
        self._write(
            [[combine(w, self._update, type, *x) for x in zip(rows[0], terms, strict=True)]]
        )

    def _add_within_bounds(
        self, addresses: str, sums: list[str], terms: list[str], narrow: list[str]
    ) -> None:
        w, alone, together, tests = self._w, [], [], []
        for (size_slot, least_slot), term in zip(self._bounds, narrow, strict=True):
            term = term if self._cell is F32 else w.cast("fpext", self._cell, term, F32)
            size = w.intrinsic("fabs", F32, term)
            # Zero wraps round to the greatest integer.
            below = w.binary("sub", I32, w.cast("bitcast", F32, size, I32), w.constant(I32, 1))
            total = w.intrinsic(
                "fmuladd", F32, w.load(F32, size_slot), w.constant(F32, _GROWTH), size
            )
            least = w.intrinsic("umin", I32, w.load(I32, least_slot), below)
            # A NaN may have any sign, but then the sum is NaN whatever else is lost.
            ratio = w.binary("sub", I32, w.cast("bitcast", F32, total, I32), least)
            tests.append(w.binary("icmp slt", I32, ratio, w.constant(I32, WIDEST_RATIO)))
            alone.append((size, below))
            together.append((total, least))

        def go_on() -> None:
            self._write([[w.binary("fadd", F64, *pair) for pair in zip(sums, terms, strict=True)]])
            self._write_bounds(together)

        def restart() -> None:
            """All lanes do, since the others would soon follow."""
            nowhere = w.constant(I64, 0)
            self._emit(addresses, [sums], w.binary("icmp ne", I64, addresses, nowhere))
            self._write([terms])
            highest = w.constant(I32, HIGHEST_LEAST)
            self._write_bounds([(x, w.intrinsic("umin", I32, y, highest)) for x, y in alone])

        w.body.either(w.all_of(I32, tests), go_on, restart, expected=True)

    def _write_bounds(self, bounds: Sequence[tuple[str, str]]) -> None:
        for (size_slot, least_slot), (size, least) in zip(self._bounds, bounds, strict=True):
            self._w.store(F32, size, size_slot)
            self._w.store(I32, least, least_slot)

    def _add_in_pairs(self, addresses: str, rows: list[list[str]], terms: list[str]) -> None:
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
        self._write_bounds(
            [(w.constant(F32, 0), w.constant(I32, HIGHEST_LEAST))] * len(self._bounds)
        )
        w.store(I64, nowhere, self._addresses)


def _rounding_error(w: Writer, a: str, b: str, total: str) -> str:
    """Knuth's two-sum. It gives NaN if anything overflows."""
    b_part = w.binary("fsub", F64, total, a)
    a_part = w.binary("fsub", F64, total, b_part)
    return w.binary("fadd", F64, w.binary("fsub", F64, a, a_part), w.binary("fsub", F64, b, b_part))
