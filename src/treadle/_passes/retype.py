"""Makes the float64 form of a function of numbers, with its derivative rules."""

import functools
import weakref
from collections.abc import Callable, Iterable, Sequence

from treadle._ir import arithmetic, ops
from treadle._ir.builder import Builder
from treadle._ir.nodes import Buffer, Const, Effect, Function, Instr, Rule, Type, Value
from treadle._ir.rewriter import Rewriter
from treadle._ir.scalars import F64

_known: weakref.WeakKeyDictionary[Function, Function] = weakref.WeakKeyDictionary()


def can_be_widened(function: Function, within: tuple[Function, ...] = ()) -> bool:
    """Not if it has arrays or effects, or works on the bits of floats."""
    # A user's rule may call its own function.
    if function in within or (function.rule and function.rule.widened):
        return True
    if function.effect is Effect.WRITES or function.ops & ops.ACCESSES:
        return False
    if any(isinstance(param.type, Buffer) for param in function.body.params):
        return False
    has_bits = any(instr.op is arithmetic.BITCAST for instr in function.body.walk())
    if has_bits or (function.rule and function.rule.decomposition):
        return False
    rules = function.rule._replace(replay=None).by_users() if function.rule else []
    return all(can_be_widened(each, (*within, function)) for each in (*function.calls, *rules))


def in_float64(function: Function) -> Function:
    if function.rule and function.rule.widened:
        return function.rule.widened()
    if function not in _known:
        builder = Builder([Value(_wide(param.type)) for param in function.body.params])
        body = builder.finish(_ToFloat64(builder).splice(function.body, builder.body.params))
        _known[function] = Function(function.name, body, function.inline, _wide_rule(function.rule))
    return _known[function]


def _wide(type: Type) -> Type:
    return F64 if not isinstance(type, Buffer) and type.is_float else type


def _wide_rule(rule: Rule | None) -> Rule | None:
    def later(make: Callable[[], Function]) -> Callable[[], Function]:
        return functools.cache(lambda: in_float64(make()))

    return rule and rule._replace(
        tangents=[(positions, later(make)) for positions, make in rule.tangents],
        adjoint=rule.adjoint and later(rule.adjoint),
        replay=None,
    )


class _ToFloat64(Rewriter):
    def value(self, original: Value) -> Value:
        if isinstance(original, Const):
            return Const(_wide(original.type), original.number)
        return self.copies[original]

    def values(self, originals: Iterable[Value]) -> list[Value]:
        return list(map(self.value, originals))

    def instruction(self, instr: Instr, args: list[Value]) -> Sequence[Value]:
        if instr.op is ops.CALL:
            return self.builder.call(in_float64(instr.attr), args)
        if instr.regions:
            return super().instruction(instr, args)
        return self.builder.emit(instr.op, args, [_wide(x.type) for x in instr.results], instr.attr)
