"""Compiles the derivative rules that `rules.py` declares, for one set of argument types."""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from treadle._diagnostics import CompileError, Span
from treadle._frontend.by_reference import changed_names
from treadle._frontend.function import Definition
from treadle._frontend.overloads import matches
from treadle._frontend.values import (
    Operand,
    Typed,
    flatten,
    is_composite,
    is_scalar,
    machine_type,
    unknown,
)
from treadle._ir import nodes, ops
from treadle._ir.builder import Builder
from treadle._ir.rewriter import Rewriter, fresh
from treadle._types import float64, int32
from treadle._types.composites import interned


def _seeding_references(
    make: Callable[[], nodes.Function], arguments: Mapping[str, Operand], changed: Sequence[str]
) -> Callable[[], nodes.Function]:
    """`wp.adjoint[x]` of a reference starts as the cotangent of the value that it was left with."""

    @functools.cache
    def compile() -> nodes.Function:
        rule, widths = make(), {name: len(flatten(each)) for name, each in arguments.items()}
        params = [nodes.Value(param.type) for param in rule.body.params]
        split = len(params) - sum(widths.values())
        unseeded, seeds, starts = iter(params[split:]), [], []
        for name, width in widths.items():
            own = list(itertools.islice(unseeded, width))
            if name in changed:
                own = [nodes.Value(part.type) for part in own]
                seeds += own
            starts += own
        builder = Builder([*params[:split], *seeds, *params[split:]])
        given = builder.call(rule, [*params[:split], *starts])
        return nodes.Function(rule.name, builder.finish(given))

    return compile


def rule_for(
    definition: Definition,
    arguments: Mapping[str, Operand],
    results: tuple[Operand, ...],
    lower: Callable[[Definition, dict[str, Operand]], nodes.Function],
) -> nodes.Rule | None:
    """A function's rules for some argument types. Each is compiled when it is first needed.

    `results` are its value, and then the arguments that it changes.
    """
    if not (definition.tangent_rules or definition.jvp or definition.adjoint or definition.replay):
        return None
    operands, result = list(arguments.values()), results[0]

    def compiled(rule: Definition, *extra: Operand, gives: Operand) -> Callable[[], nodes.Function]:
        names = [*rule.signature.parameters, *rule.in_out]

        @functools.cache
        def compile() -> nodes.Function:
            where = None if rule.in_library else rule.source.span(rule.source.tree)
            given = [*operands, *extra]
            if len(given) != len(names):
                count = len(given) - len(rule.in_out)
                raise CompileError(f"`{rule.source.name}` must take {count} parameters", where)
            code = lower(rule, dict(zip(names, given, strict=True)))
            if [x.type for x in code.body.yields] != [x.type for x in flatten(gives)]:
                raise CompileError(f"`{rule.source.name}` gives values of the wrong types", where)
            return code

        return compile

    def later(other: Definition, *given: Operand) -> Callable[[], nodes.Function]:
        named = dict(zip(other.signature.parameters, given, strict=True))
        return functools.cache(lambda: lower(other, named))

    if rule := definition.jvp:
        make = compiled(rule, *operands, gives=result)
        return _forward_rule(definition.source.name, make, rule.source.span(rule.source.tree))
    tangents, start = [], 0
    for name, operand in arguments.items():
        positions = slice(start, start := start + len(flatten(operand)))
        if rule := definition.tangent_rules.get(name):
            tangents.append((positions, compiled(rule, result, operand, gives=result)))
    adjoint = None
    if rule := definition.adjoint:
        seeds = () if result is None else (result,)
        if isinstance(result, tuple) and len(rule.signature.parameters) != len(operands) + 1:
            seeds = result
        adjoint = compiled(rule, *seeds, *operands, gives=tuple(operands))
        if changed := changed_names(definition, arguments):
            adjoint = _seeding_references(adjoint, arguments, changed)
    replay = compiled(definition.replay, gives=results) if definition.replay else None
    found = nodes.Rule(tangents, adjoint, replay)
    if definition.vectors:
        forms = []
        if definition.split_forms:
            split, has_small_gap = definition.split_forms
            forms = [later(split, *operands, result, unknown(int32)), later(has_small_gap, result)]
        return found._replace(decomposition=nodes.Decomposition(definition.vectors, *forms))
    wide = {name: _in_float64(operand) for name, operand in arguments.items()}
    pairs = [(definition.patterns[name], x) for name, x in wide.items() if isinstance(x, Typed)]
    if definition.in_library and all(matches(pattern, x.type, None) for pattern, x in pairs):
        return found._replace(widened=later(definition, *wide.values()))
    return found


def _forward_rule(name: str, make: Callable[[], nodes.Function], where: Span) -> nodes.Rule:
    """A user's rule in the form of the library's, which take the function's results too."""

    @functools.cache
    def tangent() -> nodes.Function:
        body = make().body
        if any(isinstance(x.type, nodes.Buffer) for x in (*body.params, *body.yields)):
            problem = f"`{name}` takes or gives an array or a tile, so it cannot have a `func_jvp`"
            raise CompileError(
                problem, where, "load the numbers outside it, or use `@wp.func_grad`"
            )
        count = len(body.params) // 2
        args, results, changes = map(fresh, (body.params[:count], body.yields, body.params[count:]))

        class Reusing(Rewriter):
            """A rule that calls its own function on the same arguments does not run it again."""

            def instruction(self, instr: nodes.Instr, given: list[nodes.Value]) -> Any:
                rule = instr.attr.rule if instr.op is ops.CALL else None
                if rule is found and given == args:
                    return results
                return super().instruction(instr, given)

        builder = Builder([*args, *results, *changes])
        floats = [x if x.type.is_float else nodes.Const(x.type, 0) for x in changes]
        yields = Reusing(builder).splice(body, [*args, *floats])
        return nodes.Function(f"the tangent of {name}", builder.finish(yields))

    found = nodes.Rule([(slice(None), tangent)], written_at=where)
    return found


def _in_float64(operand: Operand) -> Operand:
    if isinstance(operand, tuple):
        return tuple(map(_in_float64, operand))
    if not (isinstance(operand, Typed) and (is_scalar(operand) or is_composite(operand))):
        return operand
    type = operand.type
    if not machine_type(type).is_float:
        return operand
    return unknown(interned(type._family_, type._shape_, float64) if type._shape_ else float64)
