"""Takes a kernel's IR through the passes and the back end, to a plan that the runtime can run.

A `Program` (`program`) is compiled once for each `Variant` (`variant`). `compiling` is the way in,
and `stages` lists the passes.

| For | See |
|---|---|
| Choosing how the CPU runs it | `stages`, `schedule`, `layouts`, `widths`, `heads_and_tails` |
| Machine code | `emission`, `executable`, `drafts`, `linking`; `gpu` |
| Programs made from programs | `derivatives`, `ties`, `fusion`, `folding`, `placement`, `parts` |
| Facts about a program | `footprint`, `lookups`, `races`; `memo` caches them |
| Calls from Python, with no launch | `from_python`, `hot_calls`, `lone_calls` |
| Looking inside | `explanation` for users, `inspection` for contributors |
"""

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
