"""The function that the runtime calls: it runs a range of a launch's threads, group by group.

Groups usually lie along one row, the launch's last axis, so that the other coordinates are
uniform. If rows are shorter than a group, groups run straight across them instead.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from treadle._analysis.lanes import CONSECUTIVE, UNIFORM, VARYING, Lanes
from treadle._backend import abi
from treadle._backend.atomics import Partials
from treadle._backend.emitter import Emitter, Threads, Unit
from treadle._backend.growing import Heap
from treadle._backend.llvm import Body, Writer
from treadle._backend.operands import Array, Held, Operand, uniform
from treadle._ir.nodes import Buffer, Function, Instr, Value
from treadle._ir.scalars import BOOL, I32, I64, U8, Scalar

# Up to this size a kernel is written twice, so that only a row's last group needs a mask.
_DUPLICATED = 1200


class ArrayLayout(NamedTuple):
    is_strided: bool = False
    conforms: bool = False


def write_entry(
    unit: Unit,
    name: str,
    kernel: Function,
    rank: int,
    in_rows: bool,
    layouts: Sequence[ArrayLayout],
) -> None:
    """`layouts` has an entry for each of the kernel's IR parameters."""
    _Entry(unit, kernel, rank, in_rows or unit.lanes == 1).write(name, layouts)


def argument(
    one: Writer,
    param: Value,
    layout: ArrayLayout,
    extents: Sequence[Operand],
    next_word: Callable[[Scalar], str],
) -> Held:
    type = param.type
    if type is BOOL:
        return uniform(BOOL, one.binary("icmp ne", U8, next_word(U8), "0"))
    if not isinstance(type, Buffer):
        return uniform(type, next_word(type))
    address = uniform(I64, next_word(I64))
    shape = [uniform(I32, next_word(I32)) for _ in range(type.ndim)]
    strides = [uniform(I64, next_word(I64)) for _ in range(type.ndim)]
    if strides and not layout.is_strided:
        strides[-1] = uniform(I64, str(type.element_size))
    return Array(address, extents if layout.conforms else shape, strides, layout.conforms)


class _Entry:
    def __init__(self, unit: Unit, kernel: Function, rank: int, in_rows: bool) -> None:
        self.unit, self.kernel, self.rank, self.in_rows = unit, kernel, rank, in_rows
        self.body = Body(unit.module)
        self.w, self.one = self.body.at(unit.lanes), self.body.at(1)
        self.along = CONSECUTIVE if unit.lanes > 1 else UNIFORM
        axes = [*[UNIFORM] * (rank - 1), self.along] if in_rows else [VARYING] * rank
        moving = axes if unit.lanes > 1 else ()
        self.facts = Lanes(kernel, [UNIFORM] * len(kernel.body.params), moving, {})
        self.partials: dict[Instr, Partials] = {}
        self.heap = Heap(self.body)
        self.extents: list[Operand] = []
        self.arguments: list[Held] = []

    def write(self, name: str, layouts: Sequence[ArrayLayout]) -> None:
        one, body = self.one, self.body
        words = (one.advance("%args", 8 * k) for k in range(1 << 31))
        self.extents = [uniform(I32, one.load(I32, next(words))) for _ in range(self.rank)]
        pairs = zip(self.kernel.body.params, layouts, strict=True)
        self.arguments = [
            argument(one, param, layout, self.extents, lambda type: one.load(type, next(words)))
            for param, layout in pairs
        ]
        start, rest = [], "%begin"
        for extent in reversed(self.extents[1:]):
            wide = one.cast("zext", I32, extent.text, I64)
            start.append(one.cast("trunc", I64, one.binary("urem", I64, rest, wide), I32))
            rest = one.binary("udiv", I64, rest, wide)
        start.append(one.cast("trunc", I64, rest, I32))
        (self._rows if self.in_rows else self._across_rows)(start[::-1])
        self.heap.release()
        body.do("ret i32 0")
        body.finish(f"i32 @{name}(ptr noalias %args, i64 %begin, i64 %end, ptr %worker)")

    def _group(self, threads: Threads, mask: str | None, flat: Callable[[], str]) -> None:
        one, body = self.one, self.body
        emitter = Emitter(self.unit, body, self.facts, threads, self.partials, self.heap)
        emitter.region(self.kernel.body, self.arguments, mask)
        body.jump(done := body.name())
        body.start(emitter.checks.exit)
        slot = one.advance("%worker", abi.THREAD)
        one.store(I64, one.binary("add", I64, flat(), one.load(I64, slot)), slot)
        self.heap.release()
        body.do("ret i32 1")
        body.start(done)

    def _groups(
        self,
        first: str,
        stop: str,
        state: list[str],
        run: Callable[[str, list[str], str | None], list[str]],
    ) -> None:
        """Covers positions `first` to `stop`. `run` also steps a state of i32 coordinates."""
        one, w, lanes = self.one, self.w, str(self.unit.lanes)

        def left(position: str) -> str:
            return one.binary("sub", I64, stop, position)

        def mask_at(position: str) -> str:
            count = one.cast("trunc", I64, one.intrinsic("smin", I64, left(position), lanes), I32)
            return w.binary("icmp slt", I32, w.steps(I32, 1), w.splat(I32, count))

        def sweep(state: list[str], masked: bool, once: bool = False) -> list[str]:
            limit = stop if masked else one.binary("sub", I64, stop, str(self.unit.lanes - 1))

            def iteration(state: list[str]) -> tuple[str, list[str]]:
                following = run(state[0], state[1:], mask_at(state[0]) if masked else None)
                position = one.binary("add", I64, state[0], lanes)
                again = "false" if once else one.binary("icmp slt", I64, position, limit)
                return again, [position, *following]

            types = ["i64", *["i32"] * (len(state) - 1)]
            return self.body.repeat(
                one.binary("icmp slt", I64, state[0], limit), types, state, iteration
            )

        if self.unit.lanes == 1:
            sweep([first, *state], masked=False)
        elif self.kernel.size <= _DUPLICATED:
            sweep(sweep([first, *state], masked=False), masked=True, once=True)
        else:
            sweep([first, *state], masked=True)

    def _flush(self) -> None:
        for instr, partials in self.partials.items():
            if self.unit.strategies[instr].scope is None:
                partials.flush()

    def _rows(self, start: list[str]) -> None:
        one = self.one

        def row(state: list[str]) -> tuple[str, list[str]]:
            flat, *outer, column = state
            first = one.cast("zext", I32, column, I64)
            origin = one.binary("sub", I64, flat, first)
            length = one.cast("zext", I32, self.extents[-1].text, I64)
            stop = one.intrinsic("smin", I64, length, one.binary("sub", I64, "%end", origin))

            def run(position: str, state: list[str], mask: str | None) -> list[str]:
                inner = Operand(I32, self.along, one.cast("trunc nuw nsw", I64, position, I32))
                threads = Threads([*[uniform(I32, text) for text in outer], inner], self.extents)
                self._group(threads, mask, lambda: one.binary("add", I64, origin, position))
                return []

            self._groups(first, stop, [], run)
            self._flush()
            following, carry = [], "true"
            for text, extent in zip(outer[::-1], self.extents[-2::-1], strict=True):
                moved = one.binary("add", I32, text, one.cast("zext", BOOL, carry, I32))
                carry = one.binary("icmp eq", I32, moved, extent.text)
                following.append(one.select(I32, carry, "0", moved))
            flat = one.binary("add", I64, origin, stop)
            again = one.binary("icmp slt", I64, flat, "%end") if outer else "false"
            return again, [flat, *following[::-1], "0"]

        self.body.repeat("true", ["i64", *["i32"] * self.rank], ["%begin", *start], row)

    def _across_rows(self, start: list[str]) -> None:
        def run(position: str, state: list[str], mask: str | None) -> list[str]:
            texts = self._offset(self.w, state, self.w.steps(I32, 1))
            coordinates = [Operand(I32, VARYING, text) for text in texts]
            flat = Operand(I64, CONSECUTIVE, position)
            self._group(Threads(coordinates, self.extents, flat), mask, lambda: position)
            return self._offset(self.one, state, str(self.unit.lanes))

        self._groups("%begin", "%end", start, run)
        self._flush()

    def _offset(self, w: Writer, start: Sequence[str], distance: str) -> list[str]:
        """The coordinates of the thread that lies at most 64 places after `start`."""
        one, moved = self.one, []
        for text, extent in zip(start[:0:-1], self.extents[:0:-1], strict=True):
            total, size = w.binary("add", I32, w.splat(I32, text), distance), extent.vector(w)
            # A long axis wraps at most once. On a short one, numbers are so small that a product
            # with a 16-bit reciprocal divides exactly.
            rounded_up = one.binary("add", I32, extent.text, "65535")
            reciprocal = w.splat(I32, one.binary("udiv", I32, rounded_up, extent.text))
            scaled = w.binary("mul", I32, total, reciprocal)
            distance = w.select(
                I32,
                w.binary("icmp ugt", I32, size, w.constant(I32, 64)),
                w.cast("zext", BOOL, w.binary("icmp uge", I32, total, size), I32),
                w.binary("lshr", I32, scaled, w.constant(I32, 16)),
            )
            moved.append(w.binary("sub", I32, total, w.binary("mul", I32, distance, size)))
        return [w.binary("add", I32, w.splat(I32, start[0]), distance), *moved[::-1]]
