"""How large a kernel may be. docs/language.md states each limit.

They lie far above real use, and turn what would be a hang or a stack overflow into an error.
"""

from treadle._diagnostics import CompileError, Span

WRITTEN_INSTRUCTIONS = 200_000
"""In one function, with its loops unrolled."""

INLINED_INSTRUCTIONS = 1_000_000
"""In a kernel or a derivative, with its calls inlined."""

NESTING = 1000
CALL_DEPTH = 200
SPECIALISATIONS = 10_000
UNROLLED_COPIES = 65_536
TUPLE_ITEMS = 65_536
LITERAL_BITS = 4096


def too_many_instructions(most: int, span: Span | None) -> CompileError:
    return CompileError(
        f"the code grows past the limit of {most:,} instructions",
        span,
        hint="use run-time loops over arrays in place of unrolled ones or large matrices, or split "
        "the kernel",
    )


def too_many_items() -> CompileError:
    return CompileError(
        f"this tuple has more than the limit of {TUPLE_ITEMS:,} items",
        hint="keep the values in an array",
    )


def too_deep(span: Span | None = None) -> CompileError:
    return CompileError(
        f"the code is nested past the limit of {NESTING:,} levels",
        span,
        hint="each branch, loop, call and early exit adds a level; replace long chains of them "
        "with a loop or a table",
    )
