"""Takes a kernel's IR through the passes and the back end, to a plan that the runtime can run."""

from treadle._pipeline.executable import Executable, compile_program
from treadle._pipeline.program import Parameter, Program
from treadle._pipeline.variant import (
    CONFORMS,
    LARGE_LAUNCH,
    SELF_OVERLAPPING,
    STRIDED,
    Variant,
    short_row_limit,
)

__all__ = [
    "CONFORMS",
    "LARGE_LAUNCH",
    "SELF_OVERLAPPING",
    "STRIDED",
    "Executable",
    "Parameter",
    "Program",
    "Variant",
    "compile_program",
    "short_row_limit",
]
