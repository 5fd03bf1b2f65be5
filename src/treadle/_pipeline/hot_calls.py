"""Compiles the functions and operators that Python calls often, as when it builds a scene.

Interpreting one takes up to milliseconds, and compiling one about as long as `_PATIENCE` calls.
Both run the same IR, so they give the same bits.
"""

import dataclasses
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from treadle._diagnostics import CompileError
from treadle._frontend.calls import Caller
from treadle._frontend.function import Function as Callee
from treadle._frontend.function import registrations
from treadle._frontend.guards import Guard, Unguardable, all_hold, guard, guards_for
from treadle._frontend.lowering import lone_caller, room_to_recurse
from treadle._frontend.overloads import resolve
from treadle._frontend.python_floats import Weak
from treadle._frontend.readings import Readings
from treadle._frontend.values import Operand, Typed, default_type, flatten, lift, unknown
from treadle._ir.nodes import Function
from treadle._ir.scalars import F32
from treadle._library.prelude import PRELUDE
from treadle._pipeline.lone_calls import LoneCall, lone_call
from treadle._stacks import on_large_stack
from treadle._types import Composite, ScalarValue, Struct, float32, float64, type_of
from treadle._types.structs import holds_arrays

_PATIENCE = 20

Emit = Callable[[Caller, Sequence[Operand]], Operand]

_counts: Counter[Hashable] = Counter()
_compiled: dict[Hashable, LoneCall | None] = {}


def hot_call(callee: Any, args: Sequence[Any], emit: Emit) -> LoneCall | None:
    """Counts a call of a builtin or of an operator's name. Gives its code, if it has earned any."""
    key = callee, *map(type, args)
    if key in _compiled:
        return _compiled[key]
    if all(type(each) is float or isinstance(each, Composite) for each in args):
        _counts[key] += 1
        if _counts[key] >= _PATIENCE:
            _compiled[key] = _compile_builtin(callee, args, emit)
    return None


def _parameters(callee: Any, args: Sequence[Any]) -> list[Operand] | None:
    """None if a Python float would stay a literal, whose value may decide what code is written."""
    operands = list(map(lift, args))
    if isinstance(callee, Callee):
        definition, arguments = resolve(callee, operands, {})
        if definition.in_out:
            return None
        operands = list(arguments.values())[: len(args)]
    elif isinstance(callee, str):
        dtype = next(each.dtype for each in args if isinstance(each, Composite))
        if dtype in (float32, float64):
            operands = [unknown(dtype) if type(each) is float else each for each in operands]
    if not all(isinstance(each, Typed) for each in operands):
        return None
    return [unknown(each.type) for each in operands]


@on_large_stack
def _compile_builtin(callee: Any, args: Sequence[Any], emit: Emit) -> LoneCall | None:
    with room_to_recurse():
        try:
            if (parameters := _parameters(callee, args)) is None:
                return None
            caller = lone_caller(PRELUDE, flatten(tuple(parameters)))
            return _finished(caller, emit(caller, parameters))
        except CompileError:
            return None  # The interpreter runs the call, or explains it.


def _finished(caller: Caller, result: Operand) -> LoneCall | None:
    return lone_call(Function("call", caller.builder.finish(flatten(result))), result)


@dataclasses.dataclass
class _UserCall:
    """A user's function reads its globals at each call, so its code lasts only while they do."""

    count: int = 0
    patience: int = _PATIENCE
    compiled: tuple[LoneCall, Readings, list[Guard]] | None = None


def hot_user_call(
    function: Any, args: Sequence[Any], keywords: Mapping[str, Any]
) -> LoneCall | None:
    """As `hot_call`. The code takes the values of the keywords after the other arguments."""
    key = *map(type, args), *keywords, *map(type, keywords.values())
    call = function._hot_calls.get(key) or function._hot_calls.setdefault(key, _UserCall())
    if compiled := call.compiled:
        code, readings, guards = compiled
        if not readings.version() and all_hold(guards):
            return code  # type: ignore[no-any-return]
    call.count, call.compiled = call.count + 1, None
    if call.count >= call.patience:
        # Its globals may change too often for compiling to pay.
        call.count, call.patience = 0, 2 * call.patience
        call.compiled = _compile_for_user(function, args, keywords)
    return None


@on_large_stack
def _compile_for_user(
    function: Any, args: Sequence[Any], keywords: Mapping[str, Any]
) -> tuple[LoneCall, Readings, list[Guard]] | None:
    values, readings = [*args, *keywords.values()], Readings()
    if not all(map(_is_number_or_numbers, values)):
        return None
    with room_to_recurse():
        try:
            code = readings.during(lambda: _lower_for_user(function, values, list(keywords)))
            guards = guards_for(readings.kept())
        except (CompileError, Unguardable):
            return None
    # A gradient, or a function that takes one, depends on the derivatives that users declare.
    guards.append(guard(lambda: registrations.count))
    for value in values:
        readings.watch_type(type_of(value))
    return (code, readings, guards) if code else None


def _is_number_or_numbers(value: Any) -> bool:
    if isinstance(value, Struct):
        return not holds_arrays(type(value))
    return type(value) in (bool, int, float) or (
        isinstance(value, Composite | ScalarValue | np.generic) and type_of(value) is not None
    )


def _lower_for_user(function: Any, values: list[Any], names: list[str]) -> LoneCall | None:
    def arranged(items: Sequence[Any]) -> tuple[Sequence[Any], dict[str, Any]]:
        count = len(items) - len(names)
        return items[:count], dict(zip(names, items[count:], strict=True))

    # A literal takes its type from the parameter. Any that fits that type would choose as 1 does.
    literals: dict[type, Operand] = {int: 1, np.int64: 1, float: 1.0}
    samples = [literals.get(type(each)) or unknown(type_of(each)) for each in values]
    if not isinstance(function, Callee):  # It is a gradient, which gives literals the usual types.
        parameters = [unknown(default_type(each)) for each in samples]
        caller = lone_caller(PRELUDE, flatten(tuple(parameters)))
        return _finished(caller, caller.call(function, *arranged(parameters)))
    definition, arguments = resolve(function, *arranged(samples))
    if definition.references:
        return None
    passed = [*list(arguments)[: len(values) - len(names)], *names]
    types = [getattr(arguments.get(name), "type", None) for name in passed]
    if None in types or len(types) != len(values):  # It has `*args` or `**keywords`.
        return None
    # A Python float keeps its digits, for a generic function that converts it to float64.
    wide = [type(x) is float and given is float32 for x, given in zip(values, types, strict=True)]
    parameters = [unknown(float64 if w else given) for w, given in zip(wide, types, strict=True)]
    caller = lone_caller(PRELUDE, flatten(tuple(parameters)))
    operands = [
        Weak(caller.builder.convert(each.value, F32), each.value) if is_wide else each
        for is_wide, each in zip(wide, parameters, strict=True)
    ]
    if resolve(function, *arranged(operands))[0] is not definition:
        return None
    return _finished(caller, caller.call(function, *arranged(operands)))
