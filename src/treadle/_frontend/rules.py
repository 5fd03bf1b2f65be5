"""Derivative rules written by hand: the library's, and users' forward and reverse ones."""

import ast
import copy
import functools
import itertools
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar, cast

from treadle._diagnostics import CompileError, Span
from treadle._frontend.by_reference import changed_names
from treadle._frontend.function import Definition, Function, registrations
from treadle._frontend.overloads import matches
from treadle._frontend.readings import KeptSource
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
from treadle._locks import cached_property
from treadle._types import canonical_type, float64, int32, is_generic
from treadle._types.composites import interned

F = TypeVar("F", bound=Callable[..., Any])

_ATTRIBUTES = {"func_jvp": "jvp", "func_grad": "adjoint", "func_replay": "replay"}


def derivative(function: Any, parameter: str) -> Callable[[F], F]:
    """Declare how a builtin's result changes with one parameter.

    The rule takes the arguments, the result and that parameter's tangent, in which it is linear.
    """

    def attach(rule: F) -> F:
        definition = Definition(rule, {}, in_library=True, inline=True)
        for each in function._definitions:
            each.tangent_rules[parameter] = definition
        return rule

    return attach


def decomposition(
    function: Any, vectors: Sequence[int | None], has_small_gap: Any
) -> Callable[[F], F]:
    """Declare the split form of a decomposition, and which vector each of its results is in."""

    def attach(split: F) -> F:
        (own,), (theirs,) = function._definitions, cast(Function, split)._definitions
        own.vectors, theirs.vectors = vectors, [*vectors, None]
        own.split_forms = theirs, has_small_gap._definitions[0]
        return split

    return attach


def adjoint_name(parameter: str) -> str:
    return f"adjoint[{parameter}]"


class _Adjoints(ast.NodeTransformer):
    """Turns `wp.adjoint[x.y]` into the field `y` of a variable of its own."""

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        if "adjoint" not in (getattr(node.value, "attr", None), getattr(node.value, "id", None)):
            return node
        root = inner = node.slice
        while isinstance(root, ast.Attribute | ast.Subscript):
            root = root.value
        if not isinstance(root, ast.Name) or not isinstance(
            inner, ast.Name | ast.Attribute | ast.Subscript
        ):
            return node
        root.id, inner.ctx = adjoint_name(root.id), node.ctx
        return ast.copy_location(inner, node)


class _AdjointSource(KeptSource):
    @cached_property
    def tree(self) -> ast.FunctionDef:
        tree: ast.FunctionDef = _Adjoints().visit(copy.deepcopy(super().tree))
        return tree

    @cached_property
    def assignments(self) -> Counter[str]:
        counts = super().assignments
        return counts + Counter(name for name in counts if name.startswith("adjoint["))


def _is_loose(pattern: Any) -> bool:
    return canonical_type(pattern) is None or is_generic(pattern)


def _forward_definition(forward: object, rule: Definition, what: str) -> list[Definition]:
    """The overloads whose parameters the rule's start with. A `func_jvp` has them twice over."""
    if not isinstance(forward, Function) or forward._definitions[0].in_library:
        raise TypeError(f"`{what}` takes a function made with `@wp.func`, not {forward!r}")
    given = [rule.patterns[name] for name in rule.signature.parameters]

    def fits(definition: Definition) -> bool:
        own = [definition.patterns[name] for name in definition.signature.parameters]
        if what == "func_jvp" and len(own := own * 2) != len(given):
            return False
        pairs = zip(own, given, strict=False)
        return len(own) <= len(given) and all(
            a is b or _is_loose(a) or _is_loose(b) for a, b in pairs
        )

    found = list(filter(fits, forward._definitions))
    if not found:
        problem = f"the parameters of `{rule.source.name}` must start with those of `{forward.key}`"
        if what == "func_jvp":
            problem += ", and go on with a tangent of the same type for each"
        raise CompileError(problem, rule.source.span(rule.source.tree))
    most = max(len(each.signature.parameters) for each in found)
    return [each for each in found if len(each.signature.parameters) == most]


def _register(
    forward: object, rule: Callable[..., Any], scope: Mapping[str, Any], what: str
) -> Function:
    for definition in _forward_definition(forward, Definition(rule, scope), what):
        if old := getattr(definition, _ATTRIBUTES[what]):  # The new rule reads its globals afresh.
            cast(KeptSource, old.source).is_watched = False
        if what == "func_replay":
            definition.replay = Definition(rule, scope)
            continue
        if what == "func_jvp" and definition.references:
            raise TypeError(
                f"`func_jvp` cannot give the tangent of `{definition.references[0]}`, a `wp.ref`; "
                "return the new value, or use `func_grad`"
            )
        if what == "func_jvp":
            definition.jvp = Definition(rule, scope)
            continue
        definition.adjoint = adjoint = Definition(rule, scope, source_class=_AdjointSource)
        names = list(adjoint.signature.parameters)[: len(definition.signature.parameters)]
        adjoint.in_out, adjoint.references = tuple(map(adjoint_name, names)), ()
    # Kernels that were compiled before must not keep their old derivatives.
    registrations.count += 1
    return Function((Definition(rule, scope),))


def func_jvp(forward_fn: Callable[..., Any]) -> Callable[[Callable[..., Any]], Function]:
    """Replace a function's derivative, in every mode and order.

    The decorated function takes the same arguments, then a tangent for each. It returns the tangent
    of each result, and must be linear in the tangents. It takes the place of any `func_grad`.
    """
    return lambda rule: _register(forward_fn, rule, sys._getframe(1).f_locals, "func_jvp")


def func_grad(forward_fn: Callable[..., Any]) -> Callable[[Callable[..., None]], Function]:
    """Replace a function's derivative in reverse mode.

    The decorated function takes the same arguments, then a cotangent for each result. It adds to
    `wp.adjoint[x]` for each argument `x`.
    """
    return lambda rule: _register(forward_fn, rule, sys._getframe(1).f_locals, "func_grad")


def func_replay(forward_fn: Callable[..., Any]) -> Callable[[Callable[..., Any]], Function]:
    """Replace a function when `launch(adjoint=True)` recomputes it.

    A tape and JAX recompute from the arrays as they were, so they have no need of this.
    """
    return lambda rule: _register(forward_fn, rule, sys._getframe(1).f_locals, "func_replay")


class _Adjoint:
    def __getitem__(self, argument: Any) -> Any:
        raise TypeError("`wp.adjoint[x]` needs a parameter `x` of a `@wp.func_grad` function")

    def __setitem__(self, argument: Any, value: Any) -> None:
        self[argument]


adjoint = _Adjoint()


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
