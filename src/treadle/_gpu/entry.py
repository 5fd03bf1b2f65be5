"""The kernels that the driver launches. Each parameter is one of the launch's words.

The threads of the grid stride over a launch's, so a grid of any size covers a launch of any size.
"""

from collections.abc import Callable, Sequence
from typing import Any

from treadle._analysis.access.lanes import Lanes
from treadle._gpu import calling
from treadle._gpu.emitter import FLAT_THREAD, HANDLES, STATUS, TOKEN, WORKER_SIZE, GpuEmitter
from treadle._gpu.kernel_emitter import KernelEmitter
from treadle._gpu.plan import Plan
from treadle._gpu.routines import machine, status
from treadle._gpu.steps import Run
from treadle._gpu.words import Word
from treadle._ir import ops
from treadle._ir.nodes import Function, Value
from treadle._ir.scalars import I32, I64, Scalar, scalar_type
from treadle._llvm import abi
from treadle._llvm.emitter import Threads, Unit
from treadle._llvm.entry import ArrayLayout, argument
from treadle._llvm.llvm import Body
from treadle._llvm.operands import Held, Operand, uniform


def _finish(body: Body, name: str, parameters: Sequence[str], block: int = machine.BLOCK) -> None:
    body.do("ret void")
    listed = ", ".join(f"i64 {parameter}" for parameter in parameters)
    body.finish(f'ptx_kernel void @{name}({listed}) convergent "nvvm.maxntid"="{block}"')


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
    """`kernel` is the plan's own, or its counting slice. Gives the words that it takes."""
    return _Entry(unit, plan, kernel).write(name, layouts)


class _Entry:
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
        body, one, plan, emitter = self.body, self.one, self.plan, self.emitter
        body.reserve(WORKER_SIZE, "%worker")
        self._remember(STATUS, plan.words.status)
        self._remember(TOKEN, plan.words.token)
        if ops.RECORD in self.kernel.ops:
            self._remember(HANDLES, plan.words.handles)
        extents = [uniform(I32, self.narrowed(word, I32)) for word in plan.sizes.extents]
        params = zip(plan.kernel.body.params, layouts, strict=True)
        arguments = [self._argument(param, layout, extents) for param, layout in params]

        def thread(flat: str) -> None:
            one.store(I64, flat, one.advance("%worker", FLAT_THREAD))
            emitter.thread(Threads(self._coordinates(flat), extents, uniform(I64, flat)), arguments)

        first, end, step = emitter.call_routine(machine.share_of, self.word(plan.items), plan.block)
        emitter.place_in_grid = first.text
        if plan.fits_grid:
            has_work = one.binary("icmp ult", I64, first.text, end.text)
            body.either(has_work, lambda: self._part(first.text, thread))
        else:
            self._sweep(first.text, end.text, step.text, lambda item: self._part(item, thread))
        emitter.finish()
        body.jump(done := body.name())
        body.start(emitter.checks.exit)
        if counts := [len(site.formats) for site in self.unit.sites if site.failure.exception]:
            emitter.tell_runtime(status.report, emitter.from_worker(abi.SITE), max(counts))
        body.jump(done)
        body.start(done)
        _finish(body, name, [f"%w{position}" for position in self.passed], plan.block)
        return list(self.passed.values())

    def _argument(self, param: Value, layout: ArrayLayout, extents: Sequence[Operand]) -> Held:
        words = iter(self.plan.sizes.of_parameter[param])
        return argument(
            self.one, param, layout, extents, lambda type: self.narrowed(next(words), type)
        )

    def _remember(self, offset: int, word: Word) -> None:
        self.one.store(I64, self.word(word).text, self.one.advance("%worker", offset))

    def _sweep(self, first: str, end: str, step: str, run: Callable[[str], Any]) -> None:
        def iteration(state: list[str]) -> tuple[str, list[str]]:
            run(state[0])
            following = self.one.binary("add", I64, state[0], step)
            return self.one.binary("icmp ult", I64, following, end), [following]

        self.body.repeat(self.one.binary("icmp ult", I64, first, end), ["i64"], [first], iteration)

    def _part(self, item: str, thread: Callable[[str], None]) -> None:
        one, plan = self.one, self.plan
        if not plan.counters:
            return thread(item)
        parts, row, length = (self.word(x).text for x in (plan.parts, plan.row, plan.part_length))
        self.emitter.part = one.binary("urem", I64, item, parts)
        row_start = one.binary("mul", I64, one.binary("udiv", I64, item, parts), row)
        first = one.binary("add", I64, row_start, one.binary("mul", I64, self.emitter.part, length))
        ends = one.binary("add", I64, first, length), one.binary("add", I64, row_start, row)
        self._sweep(first, one.intrinsic("umin", I64, *ends), "1", thread)

    def _coordinates(self, flat: str) -> list[Operand]:
        one, texts = self.one, []
        for extent in reversed(self.plan.sizes.extents[1:]):
            texts.append(one.binary("urem", I64, flat, self.word(extent).text))
            flat = one.binary("udiv", I64, flat, self.word(extent).text)
        return [uniform(I32, one.cast("trunc nuw nsw", I64, x, I32)) for x in (flat, *texts[::-1])]
