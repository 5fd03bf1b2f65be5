"""What Dynamo must be told about Treadle's functions. Importing this does not import PyTorch."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from treadle._imports import when_imported

F = TypeVar("F", bound=Callable[..., Any])


# Dynamo reads a call of a wrapper, and the making of a struct, as part of their caller.
_READABLE = "_torch/", "_types/structs.py", "_types/indexed.py", "_types/torch_values.py"


def keep_dynamo_out() -> None:
    """Dynamo would try to compile each of our functions that meets a tensor or a NumPy array, and
    fail. With this, a launch in a compiled function runs as it is, between two graphs."""
    when_imported("torch._dynamo.trace_rules", _add_rules)


def _add_rules() -> None:
    rules, package = sys.modules["torch._dynamo.trace_rules"], Path(__file__).parents[1]
    rules.add("treadle")
    rules.get_mod_inlinelist().update(f"{package}/{each}" for each in _READABLE)


def runs_as_dynamo_reads(function: F) -> F:
    """As `torch.compiler.assume_constant_result`: Dynamo calls it once, and keeps the result."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function
