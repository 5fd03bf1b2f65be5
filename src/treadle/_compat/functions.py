"""Warp's way of turning a plain Python function into one of the kernel language."""

import types
from collections.abc import Callable
from typing import Any

from treadle._algorithms.functions import Captured
from treadle._compat.modules import Module, get_module
from treadle._frontend.function import Function

__all__ = ["create_warp_function"]


def create_warp_function(func: Callable[..., Any]) -> tuple[Function, Module]:
    """A function that kernels can call, from a plain function or a lambda, and its module.

    Globals and captured variables keep the values that they have now.
    """
    if isinstance(func, Function):
        return func, get_module(func.__module__)
    if not isinstance(func, types.FunctionType):
        raise TypeError(f"`func` must be written with `def` or `lambda`, but it is {func!r}")
    return Captured(func).compiled(), get_module(func.__module__)
