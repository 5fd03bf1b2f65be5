"""Declares derivative rules: the library's, and users' forward and reverse ones."""

import ast
import copy
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar, cast

from treadle._diagnostics import CompileError
from treadle._frontend.function import Definition, Function, registrations
from treadle._frontend.readings import KeptSource
from treadle._locks import cached_property
from treadle._types import canonical_type, is_generic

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
