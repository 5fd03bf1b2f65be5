"""Writes one thread of a user's kernel, or of a slice of it, with the plan's atomics."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from treadle._analysis.access.lanes import UNIFORM, Lanes
from treadle._analysis.effects import effects_of
from treadle._gpu import calling
from treadle._gpu.emitter import GpuEmitter
from treadle._gpu.instructions import device_operation, shared_memory
from treadle._gpu.plan import NumberedCells, Plan, Sums
from treadle._gpu.routines import last_store, limbs, slots
from treadle._gpu.routines.cells import position_of
from treadle._gpu.routines.machine import WARP
from treadle._gpu.strategies import GpuMethod
from treadle._gpu.words import Word
from treadle._ir import ops
from treadle._ir.nodes import Function, Instr
from treadle._ir.ops import Failure
from treadle._ir.scalars import BOOL, I32, I64, U64, Scalar, scalar_type
from treadle._llvm.atomics import update_in_place
from treadle._llvm.emitter import Threads, Unit
from treadle._llvm.llvm import Body
from treadle._llvm.operands import Array, Held, Operand, uniform
from treadle._llvm.partials import Partials

# With more sums than this, they all call one copy of the routine.
_MOST_INLINED_SUMS = 6
_WIDEST_CALL = 4

_OVERRUN = Failure("RuntimeError", "a loop runs longer than its bounds allow, as an integer wraps")
_TOO_MANY = Failure("ValueError", "on a GPU, ordered stores need a launch of under 2**32 threads")


class KernelEmitter(GpuEmitter):
    def __init__(
        self, unit: Unit, body: Body, plan: Plan, kernel: Function, word: Callable[[Word], Operand]
    ) -> None:
        super().__init__(unit, body, Lanes.of_scalar(kernel))
        self.effects = effects_of(kernel)
        self._plan, self._strategies, self._word = plan, plan.strategies, word
        self._kernel, self._is_counting = kernel, kernel is not plan.kernel
        self._word_sizes, self._pitch = plan.frame.interleaved, WARP
        self._touched: dict[int, tuple[Sums, str]] = {}
        self._sites_used = dict.fromkeys(plan.counters, 0)
        # The entry sets these: the part of its row, and the GPU's own number for the thread.
        self.part = self.place_in_grid = "0"

    def thread(self, threads: Threads, arguments: Sequence[Held]) -> None:
        self.threads = threads
        self.region(self._kernel.body, arguments, None)

    def finish(self) -> None:
        """After this GPU thread's last kernel thread."""
        if lasting := self._unflushed.pop(None, ()):
            device_operation(self.body, "gather_warp")  # Lanes that flush together can combine.
        for partials in lasting:
            partials.flush()
        for sums, variable in self._touched.values():
            touched = uniform(I64, self.one.load(I64, variable))
            self.call_routine(limbs.note_touched, self._word(sums.mask), touched)

    def _sum(self, *terms: str) -> str:
        total, *rest = terms
        for term in rest:
            total = self.one.binary("add", I64, total, term)
        return total

    def _times(self, a: str, b: str | int) -> str:
        return self.one.binary("mul", I64, a, str(b))

    def _words(self, words: Any) -> Any:
        return calling.mapped(words, Word, self._word)

    def _position(self, cells: NumberedCells, address: str) -> str:
        arguments = uniform(I64, address), self._words(cells.stretches), cells.type.size
        position: Operand = self.call_routine(position_of, *arguments)[0]
        return position.text

    def _require_room(self, atomic: Instr, sums: Sums, fits: Operand) -> None:
        if sums.may_fill:
            self.checks.require(fits, None, _OVERRUN, (), atomic.span)

    def contribute(self, atomic: Instr, address: str, values: Sequence[Operand]) -> None:
        """`values` may be partial results, which for float sums are float64."""
        if self._strategies.of[atomic] is GpuMethod.NATIVE:
            self.native(atomic.attr, address, values)
            return
        one, sums = self.one, self._plan.sums[atomic]
        if id(sums) not in self._touched:
            self._touched[id(sums)] = sums, self.body.allocate("i64", "0")
        variable = self._touched[id(sums)][1]
        inline = sum(len(ops.values_of(x)) for x in self._plan.sums) <= _MOST_INLINED_SUMS
        formats = limbs.FORMATS[values[0].type.name], limbs.FORMATS[sums.cell.name]
        for k in range(0, len(values), _WIDEST_CALL):
            first = uniform(I64, self._sum(address, str(k * sums.cell.size)))
            terms, table = tuple(values[k : k + _WIDEST_CALL]), self._words(sums.table)
            touched, fits = self.call_routine(
                limbs.add, first, terms, table, *formats, inline=inline
            )
            one.store(I64, one.binary("or", I64, one.load(I64, variable), touched.text), variable)
            self._require_room(atomic, sums, fits)

    def _fetch(self, instr: Instr, args: list[Any], mask: str | None) -> list[Held]:
        method = GpuMethod.SLOTS if self._is_counting else self._strategies.of[instr]
        address, values = self._place(instr, args)
        old: Sequence[str] = ()
        if instr in self._strategies.partials:
            type, exact = values[0].type, self.unit.exact
            partials = Partials(_AtomicOutlet(self, instr), instr.attr, type, len(values), exact)
            partials.add(address, values, None)
            self._unflushed.setdefault(self._strategies.partials[instr], []).append(partials)
        elif method is GpuMethod.LIMBS:
            self.contribute(instr, address.as_integers(), values)
        elif method in (GpuMethod.NATIVE, GpuMethod.SHARED):
            old = self.native(instr.attr, address.as_integers(), values, method is GpuMethod.NATIVE)
        elif method is GpuMethod.SLOTS:
            start, size = address.as_integers(), values[0].type.size
            old = [self._slot(self._sum(start, str(k * size)), x) for k, x in enumerate(values)]
        else:
            self._settle(instr, address.as_integers(), values)
            old = update_in_place(self.one, self.memory, address, instr.attr, values, None)
            if method is GpuMethod.LAST:
                self._offer(instr, address.as_integers(), values)
        return self._results(instr, old, UNIFORM)

    _accumulate = _fetch

    def _settle(self, instr: Instr, address: str, values: Sequence[Operand]) -> None:
        size = ops.moved_count(instr) * values[0].type.size
        pending = [self._plan.sums[atomic] for atomic in self._strategies.settling.get(instr, ())]
        for sums in {id(each): each for each in pending}.values():
            table, form = self._words(sums.table), limbs.FORMATS[sums.cell.name]
            first = self.one.binary("and", I64, address, str(-form.size))
            for offset in range(0, size, form.size):
                cell = uniform(I64, self._sum(first, str(offset)))
                (fits,) = self.call_routine(limbs.settle_early, cell, table, form, inline=False)
                self._require_room(instr, sums, fits)

    def _offer(self, instr: Instr, address: str, values: Sequence[Operand]) -> None:
        one, type, thread = self.one, values[0].type, self.threads.flat
        cells, words = self._plan.last_stores[type]
        halves, whole = 2 if type.size == 8 else 1, scalar_type("u", type.bits)
        for k, value in enumerate(values):
            position = self._position(cells, self._sum(address, str(k * type.size)))
            own = self._sum(self._word(words).text, self._times(position, 8 * halves))
            bits = value.text if type is BOOL else one.cast("bitcast", type, value.text, whole)
            bits = (
                bits
                if type.size == 8
                else one.cast("zext", BOOL if type is BOOL else whole, bits, U64)
            )
            self.call_routine(
                last_store.offer, uniform(I64, own), thread, uniform(U64, bits), halves
            )
        assert thread
        fits = one.binary("icmp ult", I64, thread.text, str(last_store.MOST_THREADS))
        self.checks.require(uniform(BOOL, fits), None, _TOO_MANY, (), instr.span)

    def _slot(self, address: str, amount: Operand) -> str:
        one, type, thread = self.one, amount.type, self.threads.flat
        assert thread
        counters, site = self._plan.counters[type.size], self._sites_used[type.size]
        self._sites_used[type.size] += 1
        cell, pairs = self._position(counters.cells, address), self._word(counters.pairs)
        index = one.select(
            I64,
            one.binary("icmp eq", I64, pairs.text, "0"),
            self._sum(self._times(cell, self._word(self._plan.parts).text), self.part),
            self._sum(self._times(thread.text, counters.sites), str(site)),
        )
        entry = self._sum(self._word(counters.table).text, self._times(index, type.size))
        (taken,) = self.call_routine(slots.take, uniform(I64, entry), amount)
        if self._is_counting:
            self.call_routine(slots.note_key, pairs, uniform(I64, index), uniform(I64, cell))
            return ""
        base = self._sum(self._word(counters.bases).text, self._times(cell, type.size))
        start = one.load(type, self.body.value(f"inttoptr i64 {base} to ptr"))
        return one.binary("add", type, start, taken.text)

    def _allocate(self, instr: Instr, args: list[Held], mask: str | None) -> list[Held]:
        if isinstance(instr.attr, ops.Shared):
            (count,), size = instr.attr, instr.results[0].type.element_size
            name = f"tile{len(self.unit.module.declarations)}"
            address = uniform(I64, shared_memory(self.body, name, count * size))
            return [Array(address, [uniform(I32, str(count))], [uniform(I64, str(size))])]
        if instr in self._plan.in_scratch:
            return [self._in_scratch(instr)]
        if instr.attr != ops.UNBOUNDED:
            return super()._allocate(instr, args, mask)
        one, log, size = self.one, self._plan.logs[instr], instr.results[0].type.element_size
        length = self._word(log.length).text
        total = self._times(length, size)
        start = self._sum(self._word(log.start).text, self._times(self.place_in_grid, total))
        word_size = math.gcd(size, 8)
        self._clear(start, self._times(length, size // word_size), word_size, word_size)
        shape = uniform(I32, one.cast("trunc", I64, length, I32))
        return [_LogArray(uniform(I64, start), [shape], [uniform(I64, str(size))])]

    def _in_scratch(self, allocation: Instr) -> Array:
        (array,), shape, one = allocation.results, allocation.attr, self.one
        size = self._plan.frame.sizes[allocation]
        first = self._word(self._plan.in_scratch[allocation])
        if word_size := self._word_sizes.get(array):
            pitch, lane = WARP, one.binary("urem", I64, self.place_in_grid, str(WARP))
            warp = self._times(one.binary("sub", I64, self.place_in_grid, lane), size)
            start = self._sum(first.text, warp, self._times(lane, word_size))
        else:
            pitch, word_size = 1, 8
            start = self._sum(first.text, self._times(self.place_in_grid, size))
        if allocation not in self._overwritten and not isinstance(allocation.attr, ops.Elastic):
            self._clear(start, str(size // word_size), word_size, pitch * word_size)
        stride = pitch * array.type.element_size
        return Array(
            uniform(I64, start),
            [uniform(I32, str(extent)) for extent in shape],
            [uniform(I64, str(stride * math.prod(shape[k + 1 :]))) for k in range(len(shape))],
        )

    def _clear(self, start: str, words: str, word_size: int, spacing: int) -> None:
        """LLVM's own `memset` would go a byte at a time."""
        one, type = self.one, scalar_type("u", 8 * word_size)

        def step(state: list[str]) -> tuple[str, list[str]]:
            address = self._sum(start, self._times(state[0], spacing))
            one.store(type, "0", self.body.value(f"inttoptr i64 {address} to ptr"))
            following = self._sum(state[0], "1")
            return one.binary("icmp ult", I64, following, words), [following]

        self.body.repeat(one.binary("icmp ne", I64, words, "0"), ["i64"], ["0"], step)

    def _place(self, instr: Instr, args: list[Any]) -> Any:
        if isinstance(log := args[0], _LogArray):
            fits = self.one.binary("icmp ult", I32, args[2].text, log.shape[0].text)
            self.checks.require(uniform(BOOL, fits), None, _OVERRUN, (), instr.span)
        return super()._place(instr, args)


class _LogArray(Array):
    """An array whose indices nothing else checks."""


class _AtomicOutlet:
    """Where one atomic's partial results go."""

    def __init__(self, emitter: KernelEmitter, atomic: Instr) -> None:
        self.w, self._emitter, self._atomic = emitter.one, emitter, atomic

    def append(
        self,
        update: str,
        cell: Scalar,
        type: Scalar,
        addresses: str,
        values: Sequence[str],
        mask: str | None,
    ) -> None:
        operands = [uniform(type, value) for value in values]
        self.w.body.either(
            mask or "true", lambda: self._emitter.contribute(self._atomic, addresses, operands)
        )
