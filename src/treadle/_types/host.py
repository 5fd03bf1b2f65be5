"""Arithmetic on composites in Python. The library defines it once, in the kernel language."""

from collections.abc import Callable
from typing import Any

from treadle._diagnostics import InternalError

_evaluate: Callable[..., Any] | None = None


def install(function: Callable[..., Any]) -> None:
    """Have `function(name, *operands)` evaluate the operators of composite values."""
    global _evaluate
    _evaluate = function


def operate(name: str, *operands: object) -> Any:
    """Apply "add", "sub", "mul", "div", "mod", "matmul", "neg" or "pos"."""
    if _evaluate is None:
        raise InternalError(f"no evaluator is installed for the operator `{name}`")
    return _evaluate(name, *operands)
