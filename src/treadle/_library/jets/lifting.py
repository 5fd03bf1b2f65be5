"""Builtins and operators on jets. None is written out: forward mode derives each from its plain IR.

    %y = mul(%a, %b)      ->      %y = mul(%a, %b)
                                  %y_0 = fma(%a_0, %b, mul(%b_0, %a))    for each direction

The Hessian's entry `i, j` is the tangent along `j` of the tangent along `i`. Each direction repeats
the whole computation, and the builder's value numbering merges what they share.
"""

import functools
import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from treadle._analysis.aliases import Aliases
from treadle._autodiff.activity import Activity
from treadle._autodiff.forward import with_tangents
from treadle._autodiff.guards import guard
from treadle._autodiff.polar_forms import is_direction
from treadle._autodiff.poles import without_poles
from treadle._autodiff.splitting import with_split_values
from treadle._diagnostics import CompileError
from treadle._frontend.calls import Caller, Specialisation
from treadle._frontend.lowering import lone_caller
from treadle._frontend.references import Reference
from treadle._frontend.values import (
    Identity,
    Operand,
    Quotient,
    Typed,
    constant_slice,
    describe,
    flatten,
    is_composite,
    is_literal,
    is_scalar,
    machine_type,
    refill,
    scalar,
    unknown,
)
from treadle._ir import arithmetic as op
from treadle._ir import nodes, ops
from treadle._ir.builder import Builder
from treadle._ir.nodes import Buffer, Const, Effect, Instr, Value
from treadle._ir.rewriter import Rewriter, builder_like
from treadle._library.elementary import pow
from treadle._library.jets.types import Component, JetTypes
from treadle._passes.dead_code import without_dead_code
from treadle._passes.inline import flattened
from treadle._types import int32, type_name

Operation = Callable[..., Operand]
"""Takes a caller, and then the operands."""

# As in Warp, the exponent of a jet may be an integer variable, though that of a float may not.
_POWERS = ("**", (pow, ()))
_POLE = ops.Failure("ValueError", "the direction of a zero vector has no derivative")


class _Unchangeable(Reference):
    def __init__(self, value: Typed) -> None:
        self.type, self._value = value.type, value

    def read(self) -> Typed:
        return self._value

    def write(self, value: Typed) -> None:
        raise CompileError(
            "a builtin that changes its arguments cannot take jets",
            hint="use the form that returns its results, or pass `wp.value(x)`",
        )


def lifted(
    types: JetTypes,
    caller: Caller,
    key: Hashable,
    operation: Operation,
    operands: Sequence[Operand],
) -> Operand:
    """`key` tells `operation` from all others."""
    if key in _POWERS and getattr(operands[-1], "type", None) is int32:
        exponent = caller.builder.convert(operands[-1].value, machine_type(types.dtype))
        operands = [*operands[:-1], scalar(exponent)]
    known, key = _known(types), (key, *map(_form, operands))
    if key not in known:
        known[key] = _specialised(types, caller, operation, operands)
    code, (template,) = known[key]
    return refill(template, iter(caller.builder.call(code, flatten(tuple(operands)))))


@functools.cache
def _known(types: JetTypes) -> dict[Hashable, Specialisation]:
    return {}


def _form(operand: Operand) -> Hashable:
    if isinstance(operand, tuple):
        return tuple(map(_form, operand))
    if isinstance(operand, slice):
        return slice, repr(constant_slice(operand))
    if isinstance(operand, Typed):
        return (operand.type,)
    if is_literal(operand):
        return repr(operand), float(operand) if isinstance(operand, Quotient) else None
    return Identity(operand)


def _specialised(
    types: JetTypes, caller: Caller, operation: Operation, operands: Sequence[Operand]
) -> Specialisation:
    given = refill(tuple(operands), (Value(x.type) for x in flatten(tuple(operands))))
    is_jet = [isinstance(x, Typed) and x.type in types.plain_of for x in given]
    pairs = list(zip(given, is_jet, strict=True))
    plain = tuple(unknown(types.plain_of[x.type]) if jet else x for x, jet in pairs)
    function, result = _plain_function(caller, operation, plain)

    builder = Builder(flatten(given))
    inputs: list[Component | Value] = []
    for operand, jet in pairs:
        inputs += types.components(operand.parts) if jet else flatten(operand)
    outputs = iter(_propagated(types, builder, function, inputs))

    def assembled(like: Operand) -> Operand:
        if isinstance(like, tuple):
            return tuple(map(assembled, like))
        if not isinstance(like, Typed):
            return like
        components = [next(outputs) for _ in like.parts]
        if like.type in types.jet_of:
            return Typed(types.jet_of[like.type], types.parts(components))
        if (is_scalar(like) or is_composite(like)) and not machine_type(like.type).is_float:
            return Typed(like.type, [x.value for x in components])
        raise CompileError(
            f"this gives {describe(like)}, for which these jets have no type",
            hint=f"they have {', '.join(map(type_name, types.jet_of))}; work on the components",
        )

    jets = assembled(result)
    code = nodes.Function("an operation on jets", builder.finish(flatten(jets)))
    return Specialisation(without_dead_code(code), (jets,))


def _plain_function(
    caller: Caller, operation: Operation, operands: tuple[Operand, ...]
) -> tuple[nodes.Function, Operand]:
    inner = lone_caller(caller.prelude, flatten(operands))
    result = operation(inner, *[_Unchangeable(x) if isinstance(x, Typed) else x for x in operands])
    function = flattened(nodes.Function("plain", inner.builder.finish(flatten(result))))
    has_memory = any(isinstance(x.type, Buffer) for x in flatten((*operands, result)))
    if result is None or has_memory or function.effect is Effect.WRITES:
        raise CompileError(
            "a builtin that uses arrays or has effects cannot take jets",
            hint="pass `wp.value(x)`, or the fields of the jet",
        )
    return function, result


def _propagated(
    types: JetTypes, builder: Builder, function: nodes.Function, inputs: Sequence[Component | Value]
) -> list[Component]:
    """A component for each result of `function`."""
    width, count = types.width, len(function.body.yields)
    moving = [k for k, x in enumerate(inputs) if isinstance(x, Component)]
    jets: list[Any] = [inputs[k] for k in moving]
    values = [x.value if isinstance(x, Component) else x for x in inputs]
    along = [[x.grad[i] for x in jets] for i in range(width)]

    def run(code: nodes.Function, *arguments: Sequence[Value]) -> Sequence[Value]:
        return _WithoutGuards(builder).splice(code.body, list(itertools.chain(*arguments)))

    first = _tangent(function, moving)
    grads = [run(first, values, along[i])[count:] for i in range(width)]
    hess: list[Sequence[Value]] = []
    if types.order == 2:
        second = _tangent(first, [*moving, *range(len(values), len(first.body.params))])
        for i, j in itertools.product(range(width), repeat=2):
            curvature = [x.hess[i * width + j] for x in jets]
            hess.append(
                hess[j * width + i]
                if j < i
                else run(second, values, along[i], along[j], curvature)[3 * count :]
            )
    return [
        Component(value, [x[k] for x in grads], [x[k] for x in hess])
        for k, value in enumerate(run(first, values, along[0])[:count])
    ]


def _tangent(function: nodes.Function, moving: Sequence[int]) -> nodes.Function:
    """It also takes the tangents of those parameters, and also gives those of all the results."""

    def activity(of: nodes.Function) -> Activity:
        return Activity(of, Aliases(of), [of.body.params[k] for k in moving])

    function = without_poles(with_split_values(function, activity(function)))
    function = _WithGuardedPoles(builder_like(function)).function(function)
    return without_dead_code(flattened(with_tangents(function, activity(function))))


class _WithGuardedPoles(Rewriter):
    """The direction of a zero vector has no slope. A tape takes it as zero, and mends the products
    in which that would be wrong. A jet cannot see those coming."""

    def instruction(self, instr: Instr, args: list[Value]) -> Sequence[Value]:
        results, builder = super().instruction(instr, args), self.builder
        if not is_direction(instr):
            return results
        vector, zero = args[: len(results)], Const(results[0].type, 0)
        are_zero = [builder.apply(op.EQ, x, zero) for x in vector]
        is_pole = functools.reduce(functools.partial(builder.apply, op.AND), are_zero)
        guarded = []
        for result, x in zip(results, vector, strict=True):
            (same,) = builder.call(guard(x.type, _POLE), [x, is_pole])
            nothing = builder.select(is_pole, builder.apply(op.MUL, same, x), zero)
            guarded.append(builder.apply(op.SUB, result, nothing))
        return guarded


class _WithoutGuards(Rewriter):
    """A tangent that does not exist becomes NaN. To raise would be wrong, since a jet has all its
    tangents whether or not anything uses them."""

    def instruction(self, instr: Instr, args: list[Value]) -> Sequence[Value]:
        if instr.op is not ops.CALL or not (instr.attr.rule and instr.attr.rule.is_own_transpose):
            return super().instruction(instr, args)
        builder, (tangent, is_undetermined) = self.builder, args
        moves = builder.apply(op.NE, tangent, Const(tangent.type, 0))
        is_lost = builder.apply(op.AND, is_undetermined, moves)
        return [builder.select(is_lost, Const(tangent.type, math.nan), tangent)]
