"""The Python that a native launcher calls to compile a variant, convert an argument or raise."""

import contextlib
import contextvars
from collections.abc import Sequence
from typing import Any

from treadle import _native
from treadle._devices.devices import CPU, gpu_at
from treadle._gpu import linking
from treadle._pipeline import Program, Variant
from treadle._pipeline.compiling import compiled_for_cpu, compiled_for_gpu, start_for_cpu
from treadle._runtime.arguments import (
    arguments_for,
    blame,
    convert_argument,
    launch_extents,
)
from treadle._settings import Settings
from treadle._types.conversion import COMPLAINTS


class _NoPlanYet(Exception):
    """Gets out of a native launcher that has named the variant which it needs."""


_only_starting = contextvars.ContextVar("only_starting", default=False)


def start_compiling(launcher: Any, extents: Sequence[int], arguments: Sequence[Any]) -> None:
    """Sets LLVM to work on what a CPU's native launcher would need for a launch, if anything."""
    context = contextvars.copy_context()
    context.run(_only_starting.set, True)
    with contextlib.suppress(_NoPlanYet):
        context.run(launcher.prepare, extents, arguments)


class _Fallback:
    """What the native launcher turns to for a new variant, a conversion or an error."""

    def __init__(self, program: Program, settings: Settings) -> None:
        self._program, self._settings = program, settings

    def extents(self, dim: object) -> tuple[int, ...]:
        try:
            return launch_extents(dim)
        except COMPLAINTS as error:
            raise blame(self._program.name, error) from None

    def arguments(self, inputs: object, outputs: object) -> list[object]:
        return arguments_for(self._program.name, self._program.parameters, inputs, outputs)

    def convert(self, index: int, argument: object, ordinal: int | None = None) -> object:
        parameter = self._program.parameters[index]
        device = CPU if ordinal is None else gpu_at(ordinal)
        try:
            return convert_argument(
                argument, parameter.type, index in self._program.written, device
            )
        except COMPLAINTS as error:
            raise blame(self._program.name, error, parameter.name) from None


class CpuFallback(_Fallback):
    def plan(
        self,
        rank: int,
        short_rows: bool,
        lone: bool,
        large: bool,
        layouts: tuple[int, ...],
        overlaps: tuple[tuple[int, int], ...],
    ) -> _native.Plan:
        variant = Variant(rank, short_rows, layouts, overlaps, lone, large)
        if _only_starting.get():
            _only_starting.set(False)  # A signal handler may launch meanwhile.
            start_for_cpu(self._program, variant, self._settings)
            raise _NoPlanYet
        return compiled_for_cpu(self._program, variant, self._settings).plan


class GpuFallback(_Fallback):
    def plan(
        self,
        rank: int,
        short_rows: bool,
        lone: bool,
        large: bool,
        layouts: tuple[int, ...],
        overlaps: tuple[tuple[int, int], ...],
    ) -> _native.CudaPlan:
        variant = Variant(rank, False, layouts, overlaps, lone)
        return linking.link(compiled_for_gpu(self._program, variant, self._settings))
