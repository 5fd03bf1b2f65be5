"""The facts about one launch's arguments that its code is specialised on."""

from typing import NamedTuple

from treadle._ir import ops
from treadle._llvm.target import host_target
from treadle._pipeline.program import Program
from treadle._settings import Settings

STRIDED = 1
"""The array's last axis is not dense."""

CONFORMS = 2
"""The array is dense and has the launch's shape. On the CPU, set only for short rows."""

SELF_OVERLAPPING = 4
"""The array is written, and two indices may name the same bytes."""

LARGE_LAUNCH = 512
"""With fewer threads, summing in another order seldom repays the time to compile it."""


class Variant(NamedTuple):
    """`layouts` has a sum of flags for each parameter; `overlaps` pairs those that share bytes."""

    rank: int
    short_rows: bool
    layouts: tuple[int, ...]
    overlaps: tuple[tuple[int, int], ...]
    lone: bool = False  # Each batch member has just one thread.
    large: bool = True  # For the CPU: it has `LARGE_LAUNCH` threads or more.


def short_row_limit(settings: Settings) -> int:
    """A launch of several axes has short rows if its last extent is below this."""
    return settings.lanes or host_target().lanes


def usual_variant(program: Program) -> Variant:
    """A launch with the axes that the kernel asks for, on dense arrays that do not overlap."""
    axes = [instr.attr for instr in program.function.body.walk() if instr.op is ops.TID]
    return Variant(max(axes, default=0) + 1, False, (0,) * len(program.parameters), ())
