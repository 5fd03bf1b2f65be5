"""Turns plain Python functions and lambdas into functions of the kernel language.

A lambda is a new object each time that its line runs, and may capture other values each time. So
what identifies one is its code, together with the present value of everything that it mentions.
"""

import ast
import dis
import functools
import itertools
import linecache
import types
from collections.abc import Iterator
from typing import Any, cast

import numpy as np

from treadle._diagnostics import CompileError
from treadle._frontend.function import Definition, Function
from treadle._frontend.readings import KeptSource
from treadle._frontend.snapshots import fingerprint, snapshot
from treadle._frontend.source import Source, closure_of
from treadle._types import Composite, Struct

_serial_numbers = itertools.count(1)
_UNBOUND = object()


def define(text: str, origin: str, scope: dict[str, Any]) -> types.FunctionType:
    """Runs one `def`, and keeps its text where the compiler and tracebacks look for it."""
    file = f"<{origin} #{next(_serial_numbers)}>"
    linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
    defined: dict[str, types.FunctionType] = {}
    exec(compile(text, file, "exec", dont_inherit=True), scope, defined)
    (function,) = defined.values()
    return function


class Captured:
    """A Python function as it is now. Two are equal if they would compile to the same thing."""

    def __init__(self, function: types.FunctionType) -> None:
        self._function = function
        code = function.__code__
        self._scope: dict[str, Any] = {}
        values: list[object] = [function.__defaults__, function.__kwdefaults__]
        values.append(function.__annotations__)
        for name, found in mentioned_by(function):
            if found:
                self._scope[name] = found[0]
            values.append(found)
        self._key = (code, code.co_filename, fingerprint(values))

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Captured) and self._key == other._key

    def compiled(self) -> Function:
        original, code = self._function, self._function.__code__
        scope = original.__globals__ | {name: _frozen(x) for name, x in self._scope.items()}
        if code.co_name == "<lambda>":
            origin = f"lambda at {code.co_filename}:{code.co_firstlineno}"
            function = define(_as_definition(original), origin, scope)
        else:
            cells = tuple(types.CellType(scope.get(name)) for name in code.co_freevars)
            function = types.FunctionType(code, scope, closure=cells)
            function.__annotations__ = original.__annotations__
        function.__defaults__ = _frozen(original.__defaults__)
        function.__kwdefaults__ = _frozen(original.__kwdefaults__)
        definition = Definition(function, {})
        cast(KeptSource, definition.source).is_watched = False  # Other values are another key.
        return Function((definition,))


def mentioned_by(function: types.FunctionType) -> Iterator[tuple[str, list[Any]]]:
    """Each use of a global or captured name, with its value and those of the attributes that
    follow, as far as they exist."""
    closure = dict.fromkeys(function.__code__.co_freevars, _UNBOUND) | closure_of(function)
    for name, *attributes in _mentions(function.__code__):
        found = [closure[name] if name in closure else function.__globals__.get(name, _UNBOUND)]
        for attribute in attributes:
            found.append(getattr(found[-1], attribute, _UNBOUND))
        yield name, list(itertools.takewhile(lambda value: value is not _UNBOUND, found))


@functools.lru_cache(maxsize=1024)
def _mentions(code: types.CodeType) -> tuple[tuple[str, ...], ...]:
    """Each global or captured name that the code reads, with the attributes that follow it."""
    paths: list[list[str]] = []
    path: list[str] = []
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
            paths.append(path := [instruction.argval])
        elif instruction.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            path.append(instruction.argval)
        elif instruction.opname != "EXTENDED_ARG":
            path = []
    nested = [each for each in code.co_consts if isinstance(each, types.CodeType)]
    found = [*map(tuple, paths), *[(name,) for name in code.co_freevars]]
    return tuple(dict.fromkeys(itertools.chain(found, *map(_mentions, nested))))


def _frozen(value: Any) -> Any:
    """A copy of whatever is fingerprinted by its contents."""
    return snapshot(value, (Composite, Struct, np.ndarray))


def _as_definition(function: types.FunctionType) -> str:
    node = _find_lambda(function)
    node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    return f"def anonymous({ast.unparse(node.args)}):\n    return {ast.unparse(node.body)}\n"


def _find_lambda(function: types.FunctionType) -> ast.Lambda:
    """Of the lambdas on its line, the innermost whose body holds the most of its instructions."""
    code = function.__code__
    try:
        nodes = ast.walk(ast.parse("".join(Source(function, {})._lines)))
    except SyntaxError:
        nodes = iter(())
    lambdas = [n for n in nodes if isinstance(n, ast.Lambda) and n.lineno == code.co_firstlineno]
    spans = [
        ((line, column), (end_line, end_column))
        for line, end_line, column, end_column in code.co_positions()
        if end_column
    ]

    def held(node: ast.Lambda) -> int:
        body = node.body
        first, last = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
        return sum(first <= begin and end <= last for begin, end in spans)

    # Nested lambdas are walked last, and `max` takes the first of equals.
    best = max(reversed(lambdas), key=held, default=None)
    if best is None or (len(lambdas) > 1 and not held(best)):
        raise CompileError(
            f"cannot find the source of the lambda at {code.co_filename}:{code.co_firstlineno}",
            hint="write it with `def`, in a file or a notebook",
        )
    return best
