"""The function that the runtime calls: it runs a range of a launch's threads, group by group.

Groups usually lie along one row, the launch's last axis, so that the other coordinates are
uniform. If rows are shorter than a group, groups run straight across them instead.

A small kernel is written twice. Whole groups clear of any edge run a copy that has no mask and few
checks (`_passes/interior.py`), and the rest run the kernel as it is.
"""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from treadle._analysis.access.lanes import CONSECUTIVE, UNIFORM, VARYING, Lanes
from treadle._analysis.strategies import strategies_for_copy
from treadle._ir import ops
from treadle._ir.nodes import Buffer, Function, Instr, Value
from treadle._ir.scalars import BOOL, I32, I64, U8, Scalar
from treadle._llvm import abi
from treadle._llvm.emitter import Emitter, Threads, Unit
from treadle._llvm.growing import Heap
from treadle._llvm.llvm import Body, Writer
from treadle._llvm.operands import Array, Held, Operand, pieces, uniform
from treadle._llvm.partials import Partials
from treadle._llvm.streaming import Streams, streams_of, walks_of
from treadle._passes.interior import Interior, interior
from treadle._passes.jam import jammed

# Up to this size a kernel is written twice.
_DUPLICATED = 1200
_ATOMIC_SIZE = 20  # How many instructions an atomic counts as, for that.


class ArrayLayout(NamedTuple):
    is_strided: bool = False
    conforms: bool = False


class _KernelCopy(NamedTuple):
    unit: Unit
    kernel: Function
    facts: Lanes
    linear: Collection[Value] = ()


class Traversal(NamedTuple):
    """How the entry goes through a launch.

    `in_rows` says whether groups lie along rows. `layouts` has an entry for each of the kernel's
    arrays.
    """

    rank: int
    in_rows: bool
    layouts: Sequence[ArrayLayout]
    rows_at_once: int = 1


def write_entry(unit: Unit, name: str, kernel: Function, traversal: Traversal) -> None:
    rank, in_rows, layouts, rows_at_once = traversal
    _CpuEntry(unit, kernel, rank, in_rows or unit.lanes == 1, rows_at_once).write(name, layouts)


def interior_of(kernel: Function, rank: int, in_rows: bool, lanes: int) -> Interior | None:
    """The copy for the middle of a row, if the kernel gets one."""
    return _interior(kernel, rank) if in_rows and _is_duplicated(kernel, lanes) else None


_interior = functools.lru_cache(maxsize=8)(interior)


def _is_duplicated(kernel: Function, lanes: int) -> bool:
    atomics = sum(instr.op in ops.ATOMICS for instr in kernel.body.walk())
    return lanes > 1 and kernel.size + _ATOMIC_SIZE * atomics <= _DUPLICATED


def argument(
    one: Writer,
    param: Value,
    layout: ArrayLayout,
    extents: Sequence[Operand],
    next_word: Callable[[Scalar], str],
) -> Held:
    """A kernel's argument, from as many calls of `next_word` as it has words."""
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


def _read_words(
    one: Writer, rank: int, params: Sequence[Value], layouts: Sequence[ArrayLayout]
) -> tuple[list[Operand], list[Held]]:
    """The extents and the arguments. Parameters past those that have layouts are scalars."""
    words = (one.advance("%args", 8 * k) for k in range(1 << 31))
    extents = [uniform(I32, one.load(I32, next(words))) for _ in range(rank)]
    padded = itertools.chain(layouts, itertools.repeat(ArrayLayout()))
    return extents, [
        argument(one, param, layout, extents, lambda type: one.load(type, next(words)))
        for param, layout in zip(params, padded, strict=False)
    ]


def write_planner(
    unit: Unit, name: str, planner: Function, rank: int, layouts: Sequence[ArrayLayout]
) -> None:
    """Writes a function that stores each of the planner's results in a word.

    The planner's last parameter is the number of workers, and is not among the launch's arguments.
    """
    body = Body(unit.module)
    one = body.at(1)
    extents, arguments = _read_words(one, rank, planner.body.params[:-1], layouts)
    emitter = Emitter(unit, body, Lanes.of_scalar(planner), Threads((), extents))
    results = emitter.region(planner.body, [*arguments, uniform(I32, "%workers")], None)
    for k, result in enumerate(results):
        assert isinstance(result, Operand)
        type, text = result.type, result.text
        if type.size < I64.size and not type.is_float:
            type, text = I64, one.cast("zext", type, text, I64)
        one.store(type, text, one.advance("%results", 8 * k))
    body.do("ret void")
    body.finish(f"void @{name}(ptr noalias %args, i32 %workers, ptr noalias %results)")


class _CpuEntry:
    def __init__(
        self, unit: Unit, kernel: Function, rank: int, in_rows: bool, rows_at_once: int
    ) -> None:
        self.unit, self.kernel, self.rank, self.in_rows = unit, kernel, rank, in_rows
        self.body = Body(unit.module)
        self.w, self.one = self.body.at(unit.lanes), self.body.at(1)
        self.along = CONSECUTIVE if unit.lanes > 1 else UNIFORM
        axes = [*[UNIFORM] * (rank - 1), self.along] if in_rows else [VARYING] * rank
        moving = axes if unit.lanes > 1 else ()

        def version(unit: Unit, kernel: Function) -> _KernelCopy:
            return _KernelCopy(
                unit, kernel, Lanes(kernel, [UNIFORM] * len(kernel.body.params), moving, {})
            )

        self.general = self.unmasked = version(unit, kernel)
        self.is_duplicated = _is_duplicated(kernel, unit.lanes)
        self.limits: Function | None = None
        self.streams, self.is_streaming = Streams(), "false"
        self.rows_at_once, self.jammed = 1, self.general
        if inner := interior_of(kernel, rank, in_rows, unit.lanes):
            unit.strategies = unit.strategies | strategies_for_copy(
                unit.strategies, inner.originals
            )
            self.unmasked = version(dataclasses.replace(unit, remarks={}), inner.kernel)
            self.unmasked = self.unmasked._replace(linear=inner.linear)
            self.limits = inner.limits
            if rows_at_once > 1:
                several, self.rows_at_once = jammed(inner, rank, rows_at_once), rows_at_once
                strategies = unit.strategies | {
                    x: unit.strategies[y] for x, y in several.originals.items()
                }
                own = dataclasses.replace(unit, strategies=strategies, remarks={})
                self.jammed = version(own, several.kernel)
            elif unit.cache_bytes:
                self.streams = streams_of(inner.kernel, inner.linear)
        self.prefetched = walks_of(self.unmasked.kernel, self.unmasked.facts)
        self.partials: dict[Instr, Partials] = {}
        self.heap = Heap(self.body)
        self.extents: list[Operand] = []
        self.arguments: list[Held] = []

    def write(self, name: str, layouts: Sequence[ArrayLayout]) -> None:
        one, body = self.one, self.body
        self.extents, self.arguments = _read_words(one, self.rank, self.kernel.body.params, layouts)
        word = self.rank
        for held in self.arguments:
            if isinstance(held, Array):
                held.word = word
            word += len(pieces(held))
        if self.streams.stores:
            self.is_streaming = self.streams.overflow(one, self.extents, self.unit.cache_bytes)
        start, rest = [], "%begin"
        for extent in reversed(self.extents[1:]):
            wide = one.cast("zext", I32, extent.text, I64)
            start.append(one.cast("trunc", I64, one.binary("urem", I64, rest, wide), I32))
            rest = one.binary("udiv", I64, rest, wide)
        start.append(one.cast("trunc", I64, rest, I32))
        (self._rows if self.in_rows else self._across_rows)(start[::-1])
        self._leave(0)
        # Otherwise LLVM may spill registers across cache lines.
        aligned = f" alignstack({4 * self.unit.target.lanes})" if self.unit.lanes > 1 else ""
        body.finish(f"i32 @{name}(ptr noalias %args, i64 %begin, i64 %end, ptr %worker){aligned}")

    def _leave(self, status: int) -> None:
        self.heap.release()
        self.body.either(self.is_streaming, lambda: self.body.do("fence seq_cst"))
        self.body.do(f"ret i32 {status}")

    def _group(
        self,
        threads: Threads,
        mask: str | None,
        flat: Callable[[], str],
        version: _KernelCopy | None = None,
    ) -> None:
        """Emits the kernel for one group. A failure reports `flat`, its place in the launch."""
        one, body = self.one, self.body
        unit, kernel, facts, linear = version or (self.unmasked if mask is None else self.general)
        threads = threads._replace(
            linear=linear,
            prefetched=self.prefetched,
            bypassing=self.streams.stores,
            is_streaming=self.is_streaming,
        )
        emitter = Emitter(unit, body, facts, threads, self.partials, self.heap)
        emitter.region(kernel.body, self.arguments, mask)
        body.jump(done := body.name())
        body.start(emitter.checks.exit)
        slot = one.advance("%worker", abi.THREAD)
        one.store(I64, one.binary("add", I64, flat(), one.load(I64, slot)), slot)
        self._leave(1)
        body.start(done)

    def _groups(
        self,
        first: str,
        stop: str,
        state: list[str],
        run: Callable[[str, list[str], str | None], list[str]],
        clear: Sequence[str] = (),
    ) -> None:
        """Emits the loop over groups from position `first` to `stop`.

        `run` emits one group, and gives the next `state`, which is some i32 coordinates. `clear`
        has the limits of the interior, if there is one, and only groups inside those may run
        without a mask.
        """
        one, w, lanes = self.one, self.w, str(self.unit.lanes)
        types = ["i64", *["i32"] * len(state)]

        def is_before(position: str, limit: str) -> str:
            return one.binary("icmp slt", I64, position, limit)

        def step(state: list[str], mask: str | None) -> list[str]:
            following = run(state[0], state[1:], mask)
            return [one.binary("add nsw", I64, state[0], lanes), *following]

        def masked(state: list[str]) -> list[str]:
            left = one.intrinsic("smin", I64, one.binary("sub", I64, stop, state[0]), lanes)
            return step(state, w.leading(one.cast("trunc", I64, left, I32)))

        def sweep(
            enter: str, limit: str, state: list[str], move: Callable[[list[str]], list[str]]
        ) -> list[str]:
            def iteration(state: list[str]) -> tuple[str, list[str]]:
                following = move(state)
                return is_before(following[0], limit), following

            return self.body.repeat(
                one.both(enter, is_before(state[0], limit)), types, state, iteration
            )

        def unmasked(state: list[str]) -> list[str]:
            return step(state, None)

        def both(state: list[str]) -> list[str]:
            """Runs the whole groups that lie ahead in the interior, and then one masked group."""
            enter = one.binary("icmp sge", I64, state[0], clear[0]) if clear else "true"
            enter = self.body.shortcut(enter)
            end = one.intrinsic("smin", I64, stop, clear[1]) if clear else stop
            after = sweep(enter, one.binary("sub", I64, end, str(w.lanes - 1)), state, unmasked)
            return self.body.either(
                is_before(after[0], stop), lambda: masked(after), lambda: after, types
            )

        move = unmasked if w.lanes == 1 else both if self.is_duplicated else masked
        sweep("true", stop, [first, *state], move)

    def _clear_stretch(self, outer: Sequence[Operand]) -> list[str]:
        if self.limits is None:
            return []
        threads = Threads(outer, self.extents)
        emitter = Emitter(self.unit, self.body, Lanes.of_scalar(self.limits), threads)
        limits = emitter.region(self.limits.body, self.arguments, None)
        return [limit.text for limit in limits if isinstance(limit, Operand)]

    def _flush(self, moves: Sequence[str] = (), is_last: str = "true") -> None:
        """Flushes the partial sums whose cells are about to change.

        `moves` says for each outer axis whether its coordinate is about to change.
        """
        for instr, partials in self.partials.items():
            strategy = self.unit.strategies[instr]
            if strategy.scope is None:
                is_due = "true" if strategy.axes is None else is_last
                if strategy.axes and is_last != "true":
                    is_due = self.one.binary("or", BOOL, is_last, moves[strategy.axes - 1])
                self.body.either(is_due, partials.flush)

    def _rows(self, start: list[str]) -> None:
        one = self.one

        def row(state: list[str]) -> tuple[str, list[str]]:
            flat, *outer, column = state[: self.rank + 1]
            first = one.cast("zext", I32, column, I64)
            origin = one.binary("sub", I64, flat, first)
            length = one.cast("zext", I32, self.extents[-1].text, I64)
            stop = one.intrinsic("smin", I64, length, one.binary("sub", I64, "%end", origin))

            leading = [uniform(I32, text) for text in outer]

            def group(position: str, mask: str | None, version: _KernelCopy | None = None) -> None:
                inner = Operand(I32, self.along, one.cast("trunc nuw nsw", I64, position, I32))
                threads = Threads([*leading, inner], self.extents, column=position)
                self._group(
                    threads, mask, lambda: one.binary("add", I64, origin, position), version
                )

            def run(position: str, state: list[str], mask: str | None) -> list[str]:
                group(position, mask)
                return []

            clear, done = self._clear_stretch(leading), state[self.rank + 1 :]
            if done:
                done = self._rows_together(done, flat, leading, first, group)
                self._around(first, stop, done[1:], lambda a, b: self._groups(a, b, [], run, clear))
                done[0] = one.binary("sub", I64, done[0], "1")
            else:
                self._groups(first, stop, [], run, clear)
            following, moves, carry = [], list[str](), "true"
            for text, extent in zip(outer[::-1], self.extents[-2::-1], strict=True):
                moves.insert(0, carry)
                moved = one.binary("add", I32, text, one.cast("zext", BOOL, carry, I32))
                carry = one.binary("icmp eq", I32, moved, extent.text)
                following.append(one.select(I32, carry, "0", moved))
            flat = one.binary("add", I64, origin, stop)
            again = one.binary("icmp slt", I64, flat, "%end") if outer else "false"
            self._flush(moves, one.negate(again) if outer else "true")
            return again, [flat, *following[::-1], "0", *done]

        done = ["0"] * (3 if self.rows_at_once > 1 else 0)
        types = ["i64", *["i32"] * self.rank, *["i64"] * len(done)]
        self.body.repeat("true", types, ["%begin", *start, *done], row)

    def _rows_together(
        self,
        done: Sequence[str],
        flat: str,
        leading: Sequence[Operand],
        first: str,
        group: Callable[[str, None, _KernelCopy], None],
    ) -> list[str]:
        """Runs the interiors of this row and the next few at once, if it can (`_passes/jam.py`).

        `done` says what has been run that way already: a number of rows from this one on, and the
        first and stop of the columns. It is given back updated.
        """
        one, rows, lanes = self.one, self.rows_at_once, self.unit.lanes
        length = one.cast("zext", I32, self.extents[-1].text, I64)

        def together() -> list[str]:
            low, high = "0", length
            for k in range(rows):
                row = uniform(I32, one.binary("add", I32, leading[-1].text, str(k)))
                start, stop = self._clear_stretch([*leading[:-1], row])
                low = one.intrinsic("smax", I64, low, start)
                high = one.intrinsic("smin", I64, high, stop)
            low = one.binary("and", I64, one.binary("add", I64, low, str(lanes - 1)), str(-lanes))
            high = one.intrinsic("smax", I64, low, one.binary("and", I64, high, str(-lanes)))

            def iteration(state: list[str]) -> tuple[str, list[str]]:
                group(state[0], None, self.jammed)
                following = one.binary("add nsw", I64, state[0], str(lanes))
                return one.binary("icmp slt", I64, following, high), [following]

            self.body.repeat(one.binary("icmp slt", I64, low, high), ["i64"], [low], iteration)
            return [str(rows), low, high]

        def afresh() -> list[str]:
            end = one.binary("add", I64, flat, one.binary("mul", I64, length, str(rows)))
            left = one.binary("sub", I32, self.extents[-2].text, leading[-1].text)
            fit = one.both(
                one.binary("icmp sle", I64, end, "%end"),
                one.binary("icmp sge", I32, left, str(rows)),
            )
            are_whole = one.both(fit, one.binary("icmp eq", I64, first, "0"))
            return self.body.either(are_whole, together, lambda: ["1", "0", "0"], ["i64"] * 3)

        is_spent = one.binary("icmp eq", I64, done[0], "0")
        return self.body.either(is_spent, afresh, lambda: done, ["i64"] * 3)

    def _around(
        self, first: str, stop: str, gap: Sequence[str], cover: Callable[[str, str], None]
    ) -> None:
        """Covers what lies before a gap and what lies after it, with one copy of the code."""
        one = self.one

        def part(state: list[str]) -> tuple[str, list[str]]:
            is_before, start, end = state
            cover(start, end)
            return is_before, ["false", one.intrinsic("smax", I64, first, gap[1]), stop]

        before = ["true", first, one.intrinsic("smin", I64, gap[0], stop)]
        self.body.repeat("true", ["i1", "i64", "i64"], before, part)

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
