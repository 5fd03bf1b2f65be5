"""`func_native`: functions whose bodies are snippets of C, compiled to the same IR as any other.

| File | Job |
|---|---|
| `preprocessor`, `snippet` | From text to a syntax tree, and from its nodes back to lines |
| `conversions` | C's literals, and its rules for arithmetic |
| `memory` | Pointers, which know the object that they point into |
| `flow` | Scopes, and C's ways to leave a statement |
| `names`, `expressions`, `assignments`, `calls`, `declarations`, `statements` | Its layers |
| `counting` | Which `for` loops are ranges |
| `c_library`, `mesh_internals` | The functions of C and of Warp's C++ that kernels lack |
"""

import ast
import inspect
import sys
from collections.abc import Callable, Mapping
from typing import Any

from treadle._frontend.expressions import Expressions
from treadle._frontend.function import Definition, Function, Intrinsic, _define
from treadle._frontend.values import Operand

__all__ = ["func_native"]


def _give_body(definition: Definition, text: str, role: str) -> None:
    """To the front end, the function is one call of an intrinsic, which compiles the snippet."""
    source = definition.source

    def body(caller: Expressions) -> Operand:
        # Few programs have snippets, so the others should not wait for a parser to load.
        from treadle._compat.native.snippet import Snippet
        from treadle._compat.native.statements import compile_body

        return compile_body(caller, definition, Snippet(text, source, role, caller.has_warps))

    tree = ast.parse("def stub(): pass").body[0]
    assert isinstance(tree, ast.FunctionDef)
    call = ast.Call(ast.Constant(Intrinsic(body)), [], [])  # type: ignore[arg-type]
    tree.args.args = [ast.arg(name) for name in definition.signature.parameters]
    tree.body = [ast.Return(call)]
    for node in ast.walk(tree):
        first = source.function.__code__.co_firstlineno
        vars(node).update(lineno=first, end_lineno=first, col_offset=0, end_col_offset=0)
    source.tree = tree


def _adjoint(stub: Callable[..., Any], scope: Mapping[str, Any], text: str) -> Definition:
    """As a `func_grad`, with `adj_ret` for the result's cotangent and `adj_x` for `adjoint[x]`."""
    rule = Definition(stub, scope)
    names = list(rule.signature.parameters)
    rule.in_out, rule.references = tuple(f"adj_{name}" for name in names), ()
    if stub.__annotations__.get("return") not in (None, "None"):
        names.append("adj_ret")
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    rule.signature = inspect.Signature([inspect.Parameter(name, kind) for name in names])
    rule.patterns = dict.fromkeys(names, Any) | {"return": None}
    _give_body(rule, text, "adj_snippet")
    return rule


def func_native(
    snippet: str, adj_snippet: str | None = None, replay_snippet: str | None = None
) -> Callable[[Callable[..., Any]], Any]:
    """Give a typed stub a body in C, in which the stub's parameters are variables.

    `adj_snippet` replaces the derivative in reverse mode: it adds to `adj_x` for each parameter
    `x`, and the result's cotangent is `adj_ret`. `replay_snippet` runs in place of `snippet` when
    `launch(adjoint=True)` recomputes it. Snippets are compiled only once a kernel needs them.
    """
    texts = {"snippet": snippet, "adj_snippet": adj_snippet, "replay_snippet": replay_snippet}
    for name, text in texts.items():
        if not isinstance(text, str) and (text is not None or name == "snippet"):
            raise TypeError(f"`{name}` must be a string of C, not {type(text).__name__}")

    def define(stub: Callable[..., Any]) -> Function:
        scope = sys._getframe(1).f_locals
        function = _define(stub, scope, in_library=False, inline=None)
        definition = function._definitions[-1]
        _give_body(definition, snippet, "snippet")
        if adj_snippet is not None:
            definition.adjoint = _adjoint(stub, scope, adj_snippet)
        if replay_snippet is not None:
            definition.replay = Definition(stub, scope)
            _give_body(definition.replay, replay_snippet, "replay_snippet")
        return function

    return define
