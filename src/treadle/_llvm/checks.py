"""Bounds checks and other failures.

A failing lane writes its site, its lane and the values for the message to the worker, and the
function gives up at once.
"""

from collections.abc import Sequence

from treadle._analysis.access.lanes import UNIFORM, Spread
from treadle._diagnostics import Span
from treadle._ir import arithmetic
from treadle._ir.ops import Failure
from treadle._ir.scalars import BOOL, F64, I32, I64, U64
from treadle._llvm import abi
from treadle._llvm.llvm import Writer
from treadle._llvm.operands import Operand, Slots, WrappedIndex


class Checks:
    def __init__(self, w: Writer, sites: dict[abi.Site, int]) -> None:
        self._w, self._one, self._body, self._sites = w, w.body.at(1), w.body, sites
        self.exit = self._body.name()

    def require(
        self,
        holds: Operand,
        mask: str | None,
        failure: Failure,
        values: Sequence[Operand],
        span: Span | None,
    ) -> None:
        w, one, body = self._w, self._one, self._body
        passed, failed = body.name(), body.name()
        if holds.spread == UNIFORM:
            culprits = mask
            body.fork(holds.text, passed, failed, expected=True)
        else:
            culprits = w.both(mask, w.negate(holds.text))
            body.fork(w.any(culprits), failed, passed, expected=False)
        body.start(failed)
        with body.conditionally():
            lane = "0" if culprits is None else w.first_lane(culprits)
            number = self.report(failure, values, lane, span)
            one.store(I64, str(number), one.advance("%worker", abi.SITE))
            one.store(I64, lane, one.advance("%worker", abi.THREAD))
        body.jump(self.exit)
        body.start(passed)

    def report(self, text: Failure, values: Sequence[Operand], lane: str, span: Span | None) -> int:
        """Hands one lane's values to the worker, and gives the number of their site."""
        w, one = self._w, self._one
        for k, value in enumerate(values):
            wide = F64 if value.type.is_float else I64 if value.type.is_signed else U64
            word = value.in_lane(w, lane)
            if value.type is not wide:
                word = arithmetic.CONVERT.llvm(one, value.type, word, wide)
            one.store(wide, word, one.advance("%worker", abi.VALUES + 8 * k))
        site = abi.Site(text, "".join(value.type.kind for value in values), span)
        return self._sites.setdefault(site, len(self._sites))

    def print(self, text: str, values: Sequence[Operand]) -> None:
        """For scalar code only, which keeps each thread's output together."""
        number = self.report(Failure("", text), values, "0", None)
        function = self._body.value(f"load ptr, ptr {self._one.advance('%worker', abi.PRINT)}")
        self._body.do(f"call void {function}(ptr %worker, i64 {number})")

    def index(
        self,
        index: Operand,
        extent: Operand,
        result: Spread,
        may_wrap: bool,
        mask: str | None,
        report: tuple[Failure, Sequence[Operand], Span | None] | None,
    ) -> Operand:
        """An index with a negative value wrapped once, and checked unless `report` is None."""
        w = self._one if result == UNIFORM else self._w
        type = index.type

        def limit() -> str:
            text = extent.vector(w)
            return text if type is I32 else w.cast("zext", I32, text, type)

        def wrapped() -> str:
            text = index.vector(w)
            if not may_wrap:
                return text
            is_negative = w.binary("icmp slt", type, text, w.constant(type, 0))
            return w.select(type, is_negative, w.binary("add", type, text, limit()), text)

        def checked() -> str:
            position = wrapped()
            if report:
                within = w.binary("icmp ult", type, position, limit())
                spread = UNIFORM if w.lanes == 1 else Spread(None, False)
                self.require(Operand(BOOL, spread, within), mask, *report)
            return position

        if isinstance(index, Slots) and extent.spread == UNIFORM:
            one = self._one
            room = one.intrinsic("usub.sat", I32, extent.text, w.count(index.mask))
            inside = one.both(index.are_packed, one.binary("icmp ule", I32, index.start, room))
            (position,) = self._body.either(
                inside, lambda: [index.text], lambda: [checked()], [w.type(I32)], True
            )
            return Slots(I32, result, position, index.start, index.mask, inside)
        step = index.spread.step
        if not (step and index.spread.exact and type is I32 and extent.spread == UNIFORM):
            position = checked()
            return Operand(
                I32, result, position if type is I32 else w.cast("trunc", type, position, I32)
            )
        if not (report or may_wrap):
            return index

        def near_an_edge() -> list[str]:
            checked()
            negative = w.binary("icmp slt", I32, index.vector(w), w.constant(I32, 0))
            return [self._one.negate(w.any(w.both(mask, negative)))]

        # One scalar comparison covers the whole group, if all of it lies within the array.
        one, span = self._one, abs(step) * (w.lanes - 1)
        lowest = index.text if step > 0 else one.binary("sub", I32, index.text, str(span))
        room = one.intrinsic("usub.sat", I32, extent.text, str(span))
        inside = one.binary("icmp ult", I32, lowest, room)
        (unwrapped,) = self._body.either(inside, lambda: ["true"], near_an_edge, ["i1"], True)
        return WrappedIndex(I32, result, index.text, unwrapped, wrapped) if may_wrap else index
