"""Warp's exception names, so that a program's `except` clauses go on catching what they did."""

from treadle._diagnostics import CompileError

__all__ = [
    "WarpCodegenAttributeError",
    "WarpCodegenError",
    "WarpCodegenIndexError",
    "WarpCodegenKeyError",
    "WarpCodegenTypeError",
    "WarpCodegenValueError",
    "WarpDeterminismError",
]

# Treadle has one class for all mistakes in a kernel.
WarpCodegenError = CompileError
WarpCodegenAttributeError = CompileError
WarpCodegenIndexError = CompileError
WarpCodegenKeyError = CompileError
WarpCodegenTypeError = CompileError
WarpCodegenValueError = CompileError


class WarpDeterminismError(CompileError):
    """A kernel's atomics cannot be put in order. On the CPU they always can."""
