"""How launches ask for machine code: from Python, from JAX, and from an exported program."""

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from treadle._pipeline.executable import (
    Executable,
    compile_program,
    compiled_variants,
    start_program,
)
from treadle._pipeline.program import Program
from treadle._pipeline.variant import CONFORMS, LARGE_LAUNCH, Variant, short_row_limit
from treadle._profiling import compile_timer
from treadle._settings import Settings
from treadle._stacks import on_large_stack

if TYPE_CHECKING:
    from treadle._pipeline.gpu import GpuExecutable

_Shape = tuple[Any, ...]  # Under `jax.export`, the extents of batch axes may be symbolic.


@on_large_stack
def compiled_for_cpu(program: Program, variant: Variant, settings: Settings) -> Executable:
    known = len(compiled_variants(program))
    with compile_timer(program.name, lambda: len(compiled_variants(program)) > known):
        return compile_program(program, variant, settings)


@on_large_stack
def start_for_cpu(program: Program, variant: Variant, settings: Settings) -> None:
    """So that LLVM works on several kernels at once, ahead of their `compiled_for_cpu`."""
    with compile_timer(program.name, lambda: variant not in compiled_variants(program)):
        start_program(program, variant, settings)


@on_large_stack
def compiled_for_gpu(program: Program, variant: Variant, settings: Settings) -> "GpuExecutable":
    # Most processes never need this back end, so they do not wait for its import.
    from treadle._pipeline.gpu import compile_for_gpu

    with compile_timer(program.name):
        return compile_for_gpu(program, variant, settings)


def can_cooperate_on_gpu(program: Program, rank: int) -> bool:
    from treadle._pipeline.gpu import can_cooperate

    return can_cooperate(program, rank)


class DenseLaunch(NamedTuple):
    """What picks the variant, on any processor, for a launch on XLA's buffers.

    Those are dense, and one that is written overlaps no other.
    """

    rank: int
    row: int | None  # The last extent, if there are several.
    conforming: tuple[bool, ...]  # Whether each parameter has the launch's shape.
    lone: bool  # Whether each batch member has just one thread.
    large: bool = True

    @staticmethod
    def of(program: Program, extents: _Shape, shapes: Iterable[_Shape | None]) -> "DenseLaunch":
        """`extents` starts with the batch axes. An absent parameter has no shape."""
        return DenseLaunch(
            len(extents),
            int(extents[-1]) if len(extents) > 1 else None,
            tuple(shape == extents for shape in shapes),
            all(extent == 1 for extent in extents[program.batch_axes :]),
            not isinstance(threads := math.prod(extents), int) or threads >= LARGE_LAUNCH,
        )

    def cpu_variant(self, settings: Settings) -> Variant:
        short_rows = self.row is not None and self.row < short_row_limit(settings)
        layouts = tuple(CONFORMS if short_rows and each else 0 for each in self.conforming)
        return Variant(self.rank, short_rows, layouts, (), self.lone, self.large)

    def gpu_variant(self) -> Variant:
        layouts = tuple(CONFORMS if each else 0 for each in self.conforming)
        return Variant(self.rank, False, layouts, (), self.lone)
