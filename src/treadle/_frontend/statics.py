"""`static(...)`: Python expressions that are evaluated when their function is defined."""

import ast
from collections.abc import Mapping
from typing import Any, TypeVar

from treadle._diagnostics import CompileError
from treadle._frontend.snapshots import snapshot
from treadle._frontend.source import Source, walk
from treadle._locks import cached_property

T = TypeVar("T")


def static(expr: T) -> T:
    """Evaluate a Python expression once, where the kernel is defined, and compile in its result.

    An `if` on it compiles one arm only. It may use the counter of a loop with constant bounds,
    which is then unrolled.
    """
    return expr


def is_static_call(node: ast.AST) -> bool:
    if not isinstance(node, ast.Call):
        return False
    return "static" in (getattr(node.func, "attr", None), getattr(node.func, "id", None))


def names_in(node: ast.AST) -> set[str]:
    return {each.id for each in walk([node]) if isinstance(each, ast.Name)}


class Statics:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._scope: dict[str, Any] = {}
        self._results: dict[ast.AST, Any] = {}
        code = source.function.__code__
        if "static" in code.co_names or "static" in code.co_freevars:
            try:
                self._capture()
            except CompileError:
                return  # Compiling the function meets the same error, at a better time.

    def _capture(self) -> None:
        """Lists are copied, since a factory often refills one for each kernel that it makes."""
        source = self._source
        free = source.free_names()
        for expression in self._expressions():
            names = names_in(expression)
            self._scope.update({name: snapshot(free[name], ()) for name in names if name in free})
            if not any(name in source.assignments for name in names):
                try:
                    self._results[expression] = snapshot(self.evaluate(expression, {}), ())
                except CompileError:
                    continue  # It may sit in an arm that is never compiled.

    def results(self) -> list[Any]:
        """Of the expressions that were evaluated when the function was defined."""
        return list(self._results.values())

    def _expressions(self) -> list[ast.expr]:
        calls = self._source.nodes_of(ast.Call)
        return [node.args[0] for node in calls if is_static_call(node) and node.args]

    @cached_property
    def names_outside(self) -> list[tuple[str, ...]]:
        """The function's dotted names, but for those that only static expressions use."""
        inside = set(walk(self._expressions()))
        return self._source.dotted_names_in([x for x in self._source.nodes if x not in inside])

    def names_to_evaluate(self) -> list[tuple[str, ...]]:
        """The dotted names in the expressions that have no result yet."""
        waiting = [each for each in self._expressions() if each not in self._results]
        return self._source.dotted_names_in(walk(waiting))

    def state(self) -> tuple[dict[str, Any], dict[int, Any]]:
        """What names meant at the definition, and the results by their expressions' order."""
        numbered = enumerate(self._expressions())
        return self._scope, {k: self._results[x] for k, x in numbered if x in self._results}

    def restore(self, scope: dict[str, Any], results: Mapping[int, Any]) -> None:
        """Takes the `state` of a function that has the same text."""
        expressions = self._expressions()
        self._scope, self._results = scope, {expressions[k]: x for k, x in results.items()}

    def has_result(self, expression: ast.expr) -> bool:
        return expression in self._results

    def evaluate(self, expression: ast.expr, constants: Mapping[str, Any]) -> Any:
        """`constants` are the function's own variables that are known at compile time."""
        if expression in self._results:
            return self._results[expression]
        free = self._source.free_names()
        scope = {name: free[name] for name in names_in(expression) if name in free}
        scope.update(self._scope)
        for name in self._source.assignments:
            scope.pop(name, None)
        code = compile(ast.Expression(expression), self._source.file, "eval")
        try:
            return eval(code, {**scope, **constants})
        except Exception as error:
            raise CompileError(
                f"this static expression raised {type(error).__name__}: {error}",
                hint="it can use globals, closures and constants, but no run-time value",
            ) from error
