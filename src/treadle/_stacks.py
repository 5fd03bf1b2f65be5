"""Compiling recurses deeply, in Python and in LLVM, and some threads have little stack."""

import functools
import sys
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from treadle import _native

P = ParamSpec("P")
R = TypeVar("R")

# From 3.14, Python measures its stack and raises in time. It would take ours for an overflow.
_CAN_SWITCH = sys.version_info < (3, 14)


def on_large_stack(function: Callable[P, R]) -> Callable[P, R]:
    """The function runs on the same thread, with another stack if little of its own is left."""

    @functools.wraps(function)
    def call(*args: P.args, **keywords: P.kwargs) -> R:
        if _CAN_SWITCH and _native.is_stack_short():
            return _native.call_on_large_stack(functools.partial(function, *args, **keywords))
        return function(*args, **keywords)

    return call
