"""Runs functions and operators of the kernel language on Python's values, by interpreting IR.

Those that are called often get machine code: see `hot_calls.py`.
"""

import contextlib
from collections.abc import Sequence
from typing import Any

from treadle._frontend import operators
from treadle._frontend.calls import Caller
from treadle._frontend.function import is_users
from treadle._frontend.lowering import evaluate
from treadle._frontend.read_only_arguments import check_writes
from treadle._frontend.references import Reference, read
from treadle._frontend.values import Typed, is_composite
from treadle._library.prelude import PRELUDE
from treadle._pipeline.hot_calls import hot_call, hot_user_call
from treadle._pipeline.lone_calls import NeedsInterpreter
from treadle._stacks import on_large_stack

_SYMBOLS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "mod": "%", "matmul": "@"}


def operate(name: str, *operands: object) -> Any:
    """Apply "add", "sub", "mul", "div", "mod", "matmul", "neg" or "pos"."""

    def emit(caller: Caller, args: Sequence[Any], _: object = None) -> Any:
        if name in _SYMBOLS:
            return caller.binary(_SYMBOLS[name], *args)
        return operators.unary(caller.builder, "-" if name == "neg" else "+", *args)

    if compiled := hot_call(name, operands, emit):
        with contextlib.suppress(NeedsInterpreter):
            return compiled(operands)
    return evaluate(PRELUDE, name, emit, operands, {})


class _Variable(Reference):
    """A Python object, as the argument of a builtin that may change it."""

    def __init__(self, value: Typed) -> None:
        self.type, self._value = value.type, value

    def read(self) -> Typed:
        return self._value

    def write(self, value: Typed) -> None:
        self._value = value


def call(function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    compiled = None
    if is_users(function):
        compiled = hot_user_call(function, args, keywords)
    elif not keywords:
        compiled = hot_call(function, args, lambda caller, given: caller.call(function, given))
    if compiled:
        try:
            return compiled((*args, *keywords.values()))
        except NeedsInterpreter:
            pass
    return _interpreted(function, args, keywords)


@on_large_stack
def _interpreted(function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """In-out vectors, matrices and the like change in place; numbers cannot."""
    objects = [*args, *keywords.values()]
    check_writes(PRELUDE, function, args, keywords)

    def emit(caller: Caller, operands: tuple[Any, ...], named: dict[str, Any]) -> Any:
        before = [*operands, *named.values()]
        passed = [_Variable(x) if is_composite(x) else x for x in before]
        by_name = dict(zip(named, passed[len(args) :], strict=True))
        result = caller.call(function, passed[: len(args)], by_name)
        after = zip(map(read, passed), before, strict=True)
        return result, *[None if new is old else new for new, old in after]

    result, *changes = evaluate(PRELUDE, function.key, emit, args, keywords)
    for target, change in zip(objects, changes, strict=True):
        if change is not None:
            target._data[...] = change._data
    return result
