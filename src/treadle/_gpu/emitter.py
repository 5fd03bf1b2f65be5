"""The emitter's scalar code, with what differs on a GPU: memory spaces, prints and routines.

Each thread has a *worker* of its own on its stack, where checks leave their reports as on the CPU.
It also carries the runtime's words to functions that stay calls. Without those it is registers.
"""

from collections.abc import Sequence
from typing import Any

from treadle._analysis.access.lanes import UNIFORM, Lanes
from treadle._analysis.effects import LOCAL, OUTSIDE, Effects
from treadle._gpu import calling, instructions
from treadle._gpu.routines import status
from treadle._ir import ops
from treadle._ir.nodes import Function, Instr
from treadle._ir.ops import Failure
from treadle._ir.scalars import BOOL, I64
from treadle._llvm import abi
from treadle._llvm.addresses import Address
from treadle._llvm.emitter import Emitter
from treadle._llvm.llvm import Body
from treadle._llvm.operands import Held, Operand, uniform

# Byte offsets in a worker, where a CPU's has its pointers. `abi.THREAD` is a lane, and so zero.
STATUS, TOKEN, HANDLES, FLAT_THREAD = (abi.SINKS + 8 * k for k in range(4))
WORKER_SIZE = FLAT_THREAD + 8

# LLVM inlines nearly everything for a GPU, which for larger functions only costs time.
_LARGEST_INLINED = 400


class GpuEmitter(Emitter):
    """For routines, and for functions that stay calls. Every atomic is an instruction."""

    effects: Effects | None = None

    def call_routine(self, routine: Any, *arguments: Any, inline: bool = True) -> list[Any]:
        """`arguments` are operands, tuples of them, and constants."""
        function = calling.compiled(routine, arguments, Operand, lambda operand: operand.type)
        operands = list(calling.leaves(arguments, Operand))
        if not inline:
            return self._call_function(function, self._facts_of(function), operands, None)
        inner = GpuEmitter(self.unit, self.body, self._facts_of(function))
        return inner.region(function.body, operands, None)

    def _facts_of(self, function: Function) -> Lanes:
        if function not in self.unit.routines:
            self.unit.routines[function] = Lanes.of_scalar(function)
        return self.unit.routines[function]

    def for_function(self, body: Body, facts: Lanes) -> Emitter:
        return GpuEmitter(self.unit, body, facts)

    def attributes_of(self, function: Function) -> str:
        stays = function.size > _LARGEST_INLINED or function in self.unit.routines
        return "convergent noinline" if stays else "convergent"

    def from_worker(self, offset: int) -> Operand:
        return uniform(I64, self.one.load(I64, self.one.advance("%worker", offset)))

    def tell_runtime(self, routine: Any, site: Operand, count: int) -> None:
        """Passes on the values that a check or a print has left in the worker."""
        context = map(self.from_worker, (STATUS, TOKEN, FLAT_THREAD))
        values = tuple(self.from_worker(abi.VALUES + 8 * k) for k in range(count))
        self.call_routine(routine, *context, site, values)

    def _handle_table(self) -> str:
        return self.from_worker(HANDLES).text

    def _on_cpu(self, instr: Instr, args: list[Held], mask: str | None) -> list[Held]:
        return [uniform(BOOL, "false")]

    def _device(self, instr: Instr, args: list[Operand], mask: str | None) -> list[Held]:
        text = instructions.device_operation(self.body, instr.attr, *[arg.text for arg in args])
        return [uniform(result.type, text) for result in instr.results]

    def _print(self, instr: Instr, args: list[Operand], mask: str | None) -> list[Held]:
        site = self.checks.report(Failure("", instr.attr), args, "0", None)
        self.tell_runtime(status.note_print, uniform(I64, str(site)), len(args))
        return []

    def _place(self, instr: Instr, args: list[Any]) -> tuple[Address, list[Operand]]:
        address, values = super()._place(instr, args)
        if self.effects and not self.effects.roots_of(instr.args[0]) & (LOCAL | OUTSIDE):
            address.space = 1
        return address, values

    def native(
        self, update: ops.Update, address: str, values: Sequence[Operand], is_global: bool = True
    ) -> list[str]:
        one, type = self.one, values[0].type
        kind = "ptr addrspace(1)" if is_global else "ptr"
        operands = (
            [[x.text for x in values]] if update is ops.Update.CAS else [[x.text] for x in values]
        )
        olds = []
        for k, each in enumerate(operands):
            cell = one.binary("add", I64, address, str(k * type.size))
            pointer = f"{kind} {self.body.value(f'inttoptr i64 {cell} to {kind}')}"
            olds.append(instructions.atomic(one, update, type, pointer, each))
        return olds

    def _fetch(self, instr: Instr, args: list[Any], mask: str | None) -> list[Held]:
        address, values = self._place(instr, args)
        return self._results(instr, self.native(instr.attr, address.as_integers(), values), UNIFORM)

    _accumulate = _fetch
