"""The kernels that the driver launches. Each parameter is one of the launch's words.

The threads of the grid stride over a launch's, so a grid of any size covers a launch of any size.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from treadle._analysis.access.lanes import Lanes
from treadle._gpu import calling
from treadle._gpu.emitter import FLAT_THREAD, HANDLES, STATUS, TOKEN, WORKER_SIZE, GpuEmitter
from treadle._gpu.instructions import device_operation
from treadle._gpu.kernel_emitter import KernelEmitter
from treadle._gpu.plan import Keys, Plan
from treadle._gpu.routines import machine, status, turns
from treadle._gpu.steps import Run
from treadle._gpu.words import Word
from treadle._ir import blocks, ops
from treadle._ir.nodes import Function, Value
from treadle._ir.scalars import I32, I64, Scalar, scalar_type
from treadle._llvm import abi
from treadle._llvm.emitter import Threads, Unit
from treadle._llvm.entry import ArrayLayout, argument
from treadle._llvm.llvm import Body
from treadle._llvm.operands import Array, Held, Operand, uniform

# This many threads may each take all the registers that they can name. A larger block must declare
# its size, but the assembler then spills to fit more blocks.
_LARGEST_FREE_BLOCK = 256


def _finish(body: Body, name: str, parameters: Sequence[str], block: int = machine.BLOCK) -> None:
    body.do("ret void")
    listed = ", ".join(f"i64 {parameter}" for parameter in parameters)
    bound = f' "nvvm.maxntid"="{block}"' if block > _LARGEST_FREE_BLOCK else ""
    body.finish(f"ptx_kernel void @{name}({listed}) convergent{bound}")


def write_routine(unit: Unit, run: Run) -> tuple[str, list[Word]]:
    """Gives the entry's name, and the words that it takes."""
    function = calling.compiled(run.routine, run.arguments, Word, lambda _: I64)
    if function not in unit.functions:
        name = unit.functions[function] = f"{function.name}_{len(unit.functions)}"
        body, params = Body(unit.module), function.body.params
        operands = [uniform(I64, body.name()) for _ in params]
        emitter = GpuEmitter(unit, body, Lanes.of_scalar(function))
        emitter.region(function.body, operands, None)
        _finish(body, name, [operand.text for operand in operands])
    return unit.functions[function], list(calling.leaves(run.arguments, Word))


def write_kernel(
    unit: Unit, name: str, plan: Plan, kernel: Function, layouts: Sequence[ArrayLayout]
) -> list[Word]:
    """`kernel` is the plan's own, or a slice of it. Gives the words that it takes."""
    entry = _KeyListingEntry if plan.keys and kernel is not plan.kernel else _GpuEntry
    return entry(unit, plan, kernel).write(name, layouts)


class _GpuEntry:
    def __init__(self, unit: Unit, plan: Plan, kernel: Function) -> None:
        self.unit, self.plan, self.kernel = unit, plan, kernel
        self.body = Body(unit.module)
        self.one = self.body.at(1)
        self.emitter = KernelEmitter(unit, self.body, plan, kernel, self.word)
        self.passed: dict[int, Word] = {}

    def word(self, word: Word) -> Operand:
        if word.constant is not None:
            return uniform(I64, str(word.constant))
        self.passed[word.position] = word
        return uniform(I64, f"%w{word.position}")

    def narrowed(self, word: Word, type: Scalar) -> str:
        text, bits = self.word(word).text, scalar_type("u", type.bits)
        text = text if type.bits == 64 else self.one.cast("trunc", I64, text, bits)
        return self.one.cast("bitcast", bits, text, type)

    def write(self, name: str, layouts: Sequence[ArrayLayout]) -> list[Word]:
        body, plan, emitter = self.body, self.plan, self.emitter
        body.reserve(WORKER_SIZE, "%worker")
        self._remember(STATUS, plan.words.status)
        self._remember(TOKEN, plan.words.token)
        if ops.RECORD in self.kernel.ops:
            self._remember(HANDLES, plan.words.handles)
        extents = [uniform(I32, self.narrowed(word, I32)) for word in plan.sizes.extents]
        params = zip(plan.kernel.body.params, layouts, strict=True)
        arguments = [self._argument(param, layout, extents) for param, layout in params]

        self._threads(extents, arguments)
        body.jump(done := body.name())
        body.start(emitter.checks.exit)
        self._fail()
        body.jump(done)
        body.start(done)
        _finish(body, name, [f"%w{position}" for position in self.passed], plan.block)
        return list(self.passed.values())

    def _threads(self, extents: list[Operand], arguments: list[Held]) -> None:
        one, plan, emitter = self.one, self.plan, self.emitter

        def thread(flat: str) -> None:
            one.store(I64, flat, one.advance("%worker", FLAT_THREAD))
            own = (
                [*map(self._hidden_from_llvm, arguments)]
                if plan.is_short_of_registers
                else arguments
            )
            emitter.thread(Threads(self._coordinates(flat), extents, uniform(I64, flat)), own)
            if plan.is_grid_limited and ops.DEVICE in self.kernel.ops:
                device_operation(self.body, blocks.BARRIER)  # The next block has the same tiles.

        first, end, step = emitter.call_routine(machine.share_of, self.word(plan.items), plan.block)
        emitter.place_in_grid = first.text
        if plan.fits_grid:
            has_work = one.binary("icmp ult", I64, first.text, end.text)
            self.body.either(has_work, lambda: self._part(first.text, thread))
        else:
            self._for_range(first.text, end.text, step.text, lambda item: self._part(item, thread))
        emitter.finish()

    def _hidden_from_llvm(self, argument: Held) -> Held:
        """A copy of an array's address that LLVM cannot see through.

        LLVM would otherwise work out the array's addresses ahead of the loop, and keep them in
        registers.
        """
        if not isinstance(argument, Array):
            return argument
        copy = f'call i64 asm sideeffect "mov.b64 $0, $1;", "=l,l"(i64 {argument.address.text})'
        return replace(argument, address=uniform(I64, self.body.value(copy)))

    def _fail(self) -> None:
        if counts := [len(site.formats) for site in self.unit.sites if site.failure.exception]:
            site = self.emitter.from_worker(abi.SITE)
            self.emitter.tell_runtime(status.report, site, max(counts))

    def _argument(self, param: Value, layout: ArrayLayout, extents: Sequence[Operand]) -> Held:
        words = iter(self.plan.sizes.of_parameter[param])
        return argument(
            self.one, param, layout, extents, lambda type: self.narrowed(next(words), type)
        )

    def _remember(self, offset: int, word: Word) -> None:
        self.one.store(I64, self.word(word).text, self.one.advance("%worker", offset))

    def _for_range(self, first: str, end: str, step: str, run: Callable[[str], Any]) -> None:
        def iteration(state: list[str]) -> tuple[str, list[str]]:
            run(state[0])
            following = self.one.binary("add", I64, state[0], step)
            return self.one.binary("icmp ult", I64, following, end), [following]

        self.body.repeat(self.one.binary("icmp ult", I64, first, end), ["i64"], [first], iteration)

    def _part(self, item: str, thread: Callable[[str], None]) -> None:
        """Runs the kernel's threads that make up one item of the plan: see `Plan`."""
        one, plan = self.one, self.plan
        if plan.keys:
            return self._run_of_key(plan.keys, item, thread)
        if plan.strategies.turns:
            return self._row(item, thread)
        if not plan.counters:
            return thread(item)
        parts, row, length = (self.word(x).text for x in (plan.parts, plan.row, plan.part_length))
        self.emitter.part = one.binary("urem", I64, item, parts)
        row_start = one.binary("mul", I64, one.binary("udiv", I64, item, parts), row)
        first = one.binary("add", I64, row_start, one.binary("mul", I64, self.emitter.part, length))
        ends = one.binary("add", I64, first, length), one.binary("add", I64, row_start, row)
        self._for_range(first, one.intrinsic("umin", I64, *ends), "1", thread)

    def _row(self, number: str, thread: Callable[[str], None]) -> None:
        length = self.word(self.plan.row).text
        first = self.one.binary("mul", I64, number, length)
        self._for_range(first, self.one.binary("add", I64, first, length), "1", thread)

    def _run_of_key(self, keys: Keys, item: str, thread: Callable[[str], None]) -> None:
        """Runs in turn the threads that share a key, if their run of pairs starts at this item."""
        one, sizes, call = self.one, self.plan.sizes, self.emitter.call_routine
        rows = self.word(sizes.product(sizes.extents[1 : self.plan.strategies.apart_axes])).text
        first, own = one.binary("udiv", I64, item, rows), one.binary("urem", I64, item, rows)
        pairs, count, bound = map(self.word, (keys.pairs, keys.threads, keys.bound))
        (end,) = call(turns.end_of_run, pairs, count, bound, uniform(I64, first))

        def turn(position: str) -> None:
            (outer,) = call(turns.thread_at, pairs, uniform(I64, position))
            self._row(one.binary("add", I64, one.binary("mul", I64, outer.text, rows), own), thread)

        self._for_range(first, end.text, "1", turn)

    def _coordinates(self, flat: str) -> list[Operand]:
        one, texts = self.one, []
        for extent in reversed(self.plan.sizes.extents[1:]):
            texts.append(one.binary("urem", I64, flat, self.word(extent).text))
            flat = one.binary("udiv", I64, flat, self.word(extent).text)
        return [uniform(I32, one.cast("trunc nuw nsw", I64, x, I32)) for x in (flat, *texts[::-1])]


class _KeyListingEntry(_GpuEntry):
    """The slice that lists keys, which has a thread for each place along the first axis."""

    def _threads(self, extents: list[Operand], arguments: list[Held]) -> None:
        keys, emitter = self.plan.keys, self.emitter
        assert keys
        first, end, _ = emitter.call_routine(
            machine.share_of, self.word(keys.threads), self.plan.block
        )
        listed = Array(self.word(keys.pairs), extents[:1], [uniform(I64, "8")])
        threads = Threads(
            [uniform(I32, self.one.cast("trunc", I64, first.text, I32))], extents, first
        )
        has_work = self.one.binary("icmp ult", I64, first.text, end.text)
        self.body.either(has_work, lambda: emitter.thread(threads, [*arguments, listed]))

    def _fail(self) -> None:
        """Notes that a key is unknown. The kernel itself will report any real failure."""
        assert self.plan.keys
        self.emitter.call_routine(turns.note_tangle, self.word(self.plan.keys.tangled))
