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


def with_room_for_frames(function: Callable[P, R]) -> Callable[P, R]:
    """For deep recursion. CPython keeps frames in chunks of 16 KiB, and maps and unmaps one
    whenever a call crosses into it. This frame is just too large for 256 KiB, so it gets a chunk of
    512 KiB, whose other half holds the frames that it calls."""

    def call(*args: P.args, **keywords: P.kwargs) -> R:
        return function(*args, **keywords)

    call.__code__ = call.__code__.replace(co_stacksize=(256 << 10) // 8)
    return functools.wraps(function)(call)


def on_large_stack(function: Callable[P, R]) -> Callable[P, R]:
    """The function runs on the same thread, with another stack if little of its own is left."""

    @functools.wraps(function)
    def call(*args: P.args, **keywords: P.kwargs) -> R:
        if _CAN_SWITCH and _native.is_stack_short():
            return _native.call_on_large_stack(functools.partial(function, *args, **keywords))
        return function(*args, **keywords)

    return call
