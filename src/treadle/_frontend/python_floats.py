"""Keeps the digits of a Python float that is passed to a generic parameter, such as `h: Any`.

It is a float32, as in Warp, unless the function converts it, or something that is computed from
it, to float64. Then it is a float64 if the function means the same that way. Otherwise it meets
float32 too, and is `Weak`: a float32 whose own conversions start from all of its digits.
"""

import contextlib
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from treadle._diagnostics import CompileError, Span
from treadle._frontend.function import Definition
from treadle._frontend.overloads import bind, matches
from treadle._frontend.values import Operand, Typed, coerce, flatten, part_types, typed
from treadle._ir import ops
from treadle._ir.arithmetic import CONVERT, Arithmetic
from treadle._ir.builder import Builder
from treadle._ir.nodes import Function, Instr, Region, Value
from treadle._ir.scalars import F32, F64
from treadle._types import ArrayType, canonical_type, float32, float64, leaves

Arguments = dict[str, Operand]

_WEAK = "<weak> "


class Weak(Typed):
    __slots__ = ("wide",)

    def __init__(self, narrow: Value, wide: Value) -> None:
        super().__init__(float32, (narrow,))
        self.wide = wide


def weak_name(parameter: str) -> str:
    """Under this name, a float64 argument becomes a `Weak` value of the parameter."""
    return _WEAK + parameter


def as_variables(builder: Builder, arguments: Mapping[str, Operand]) -> Arguments:
    variables = {}
    for name, operand in arguments.items():
        if name.startswith(_WEAK):
            operand = Weak(builder.convert(operand.value, F32), operand.value)
        variables[name.removeprefix(_WEAK)] = operand
    return variables


def as_read(variable: Operand) -> Typed:
    return variable if type(variable) in (Typed, Weak) else typed(variable)


def with_all_digits(
    arguments: Arguments, wide: Mapping[str, Typed], lower: Callable[[Arguments], Function]
) -> Arguments:
    """`arguments`, with those of the Python floats in `wide` that need their digits put in."""
    try:
        plain = lower(arguments)
    except CompileError:
        # A float may meet float64 values without a conversion, as a literal could.
        choices = dict.fromkeys([tuple(wide), *[(name,) for name in wide]])
        if any(map(_holds_float64, arguments.values())):
            for names in choices:
                with contextlib.suppress(CompileError):
                    lower(doubles := arguments | {name: wide[name] for name in names})
                    return doubles
        raise
    mask, position, chosen = _widened(plain), 0, {}
    for name, operand in arguments.items():
        if name in wide and mask >> position & 1:
            chosen[name] = wide[name]
        position += len(flatten(operand))
    if not chosen:
        return arguments
    with contextlib.suppress(CompileError):
        code = lower(arguments | chosen)
        if _result_types(code) == _result_types(plain) and not _compares_precisions(code):
            return arguments | chosen
    return {
        weak_name(name) if name in chosen else name: chosen.get(name, operand)
        for name, operand in arguments.items()
    }


def for_call(
    definition: Definition,
    arguments: Arguments,
    given: Sequence[Operand],
    keywords: Mapping[str, Operand],
    lower: Callable[[Arguments], Function],
    call_site: Span | None,
) -> Arguments:
    """`arguments` are what `given` and `keywords` became, with literals rounded to float32."""
    if definition.in_library:
        return arguments
    generic = [
        name
        for name, operand in arguments.items()
        if getattr(operand, "type", None) is float32 and _takes_float64(definition.patterns[name])
        if name not in definition.references
    ]
    passed = bind(definition.signature, given, keywords) if generic else {}
    wide = {name: each for name in generic if (each := _all_digits(passed[name]))}
    if not wide:
        return arguments
    try:
        chosen = with_all_digits(arguments, wide, lower)
    except CompileError as error:
        if call_site:
            error._add_caller(definition.source.name, call_site)
        raise
    # A rule that is written by hand takes each argument with one type.
    has_rule = definition.jvp or definition.adjoint or definition.replay
    is_ruled_out = has_rule and chosen.keys() != arguments.keys()
    return arguments if is_ruled_out else chosen


def _takes_float64(pattern: Any) -> bool:
    return canonical_type(pattern) is None or matches(pattern, float64, None)


def _all_digits(operand: Operand) -> Typed | None:
    if isinstance(operand, Weak):
        return Typed(float64, (operand.wide,))
    return coerce(operand, float64) if type(operand) is float else None


def _holds_float64(operand: Operand) -> bool:
    def holds(type: Any) -> bool:
        return any(
            holds(leaf.dtype) if isinstance(leaf, ArrayType) else F64 in part_types(leaf)
            for _, leaf in leaves(type, "")
        )

    return isinstance(operand, Typed) and holds(operand.type)


def _result_types(function: Function) -> list[Any]:
    return [value.type for value in function.body.yields]


def _is_widening(instr: Instr | None) -> bool:
    """Only in the user's own code. The library has no spans."""
    if instr is None or instr.op is not CONVERT or instr.span is None:
        return False
    return instr.args[0].type is F32 and instr.results[0].type is F64


def _compares_precisions(function: Function) -> bool:
    """A comparison is the one place where a float32 may meet a float64."""
    return any(
        isinstance(instr.op, Arithmetic)
        and instr.op.compares
        and any(_is_widening(arg.source) for arg in instr.args)
        for each in function.reachable()
        for instr in each.body.walk()
    )


_known: weakref.WeakKeyDictionary[Function, int] = weakref.WeakKeyDictionary()


def _widened(function: Function) -> int:
    """A bit for each parameter from which a value is computed that is converted to float64."""
    if CONVERT not in function.ops:
        return 0
    if function not in _known:
        sources = {param: 1 << k for k, param in enumerate(function.body.params)}
        _known[function] = _widened_in(function.body, sources)
    return _known[function]


def _widened_in(region: Region, sources: dict[Value, int]) -> int:
    def union(values: Iterable[Value]) -> int:
        mask = 0
        for value in values:
            mask |= sources.get(value, 0) if value.type is F32 else 0
        return mask

    widened = 0
    for instr in region.instrs:
        if _is_widening(instr):
            widened |= union(instr.args)
        elif instr.op is ops.CALL:
            inner = _widened(instr.attr)
            widened |= union(arg for k, arg in enumerate(instr.args) if inner >> k & 1)
        mask = union(instr.args)
        for arm in instr.regions:
            sources.update(dict.fromkeys(arm.params, mask))
            widened |= _widened_in(arm, sources)
            mask |= union(arm.yields)
        sources.update(dict.fromkeys(instr.results, mask))
    return widened
