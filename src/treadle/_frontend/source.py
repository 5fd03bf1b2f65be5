"""Finds the syntax tree of a Python function, and what its free names mean."""

import ast
import builtins
import functools
import linecache
import re
import sys
import types
import zlib
from collections import ChainMap, Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

from treadle._diagnostics import CompileError, Span, encodable
from treadle._frontend.cell_sources import lines_in_cells, nested_codes
from treadle._locks import cached_property

Node = TypeVar("Node", bound=ast.AST)

# What a user's function must be called, to overload an operator.
BINARY_NAMES = {
    "+": "add",
    "-": "sub",
    "*": "mul",
    "@": "mul",
    "/": "div",
    "//": "floordiv",
    "%": "mod",
    "**": "pow",
    "&": "bit_and",
    "|": "bit_or",
    "^": "bit_xor",
    "<<": "lshift",
    ">>": "rshift",
}
UNARY_NAMES = {"-": "neg", "+": "pos", "~": "invert"}
_OPERATOR_NAMES = {*BINARY_NAMES.values(), *UNARY_NAMES.values()}


class Source:
    """A function's text is read when it is defined, since the file may be edited later."""

    def __init__(
        self, function: types.FunctionType, scope: Mapping[str, Any], lines: Sequence[str] = ()
    ) -> None:
        self.function = function
        self.name = function.__name__
        self.file = function.__code__.co_filename
        self._lines = lines or _lines_of(function)
        if not self._lines and (found := lines_in_cells(function.__code__)):
            # Every such cell has the same name, and messages need each one's own lines.
            text = "".join(found)
            self._lines, self.file = found, f"<cell {zlib.crc32(encodable(text).encode()):08x}>"
            linecache.cache[self.file] = len(text), None, found, self.file
        # Annotations kept as text may name locals of the defining function, which soon change.
        self._annotation_scope = {
            name: scope[name] for name in _names_in_annotations(function) if name in scope
        }

    @cached_property
    def tree(self) -> ast.FunctionDef:
        if self.name == "<lambda>":
            raise CompileError("a lambda cannot be compiled", hint="write it with `def`")
        lines = self._lines = self._lines or _lines_of(self.function)
        code = self.function.__code__
        key = code.co_name, code.co_firstlineno
        tree = _definitions(*_excerpt(lines, code)).get(key)
        tree = tree or _definitions("".join(lines)).get(key)
        if tree is None:
            raise CompileError(
                f"Python kept no source for `{self.name}` ({self.file}:{code.co_firstlineno})",
                hint="define it in a file or a notebook; for generated code, write the text to a "
                "file and import that",
            )
        return tree

    def own_lines(self) -> list[str]:
        """From its first decorator to its end."""
        last = self.tree.end_lineno
        return list(self._lines[self.function.__code__.co_firstlineno - 1 : last])

    @cached_property
    def nodes(self) -> list[ast.AST]:
        """Every node of the body."""
        return walk(self.tree.body)

    def nodes_of(self, kind: type[Node]) -> list[Node]:
        return [node for node in self.nodes if type(node) is kind]

    @cached_property
    def gives_value(self) -> bool:
        return any(node.value for node in self.nodes_of(ast.Return))

    @cached_property
    def assignments(self) -> Counter[str]:
        """How often each local name is assigned. A loop or an update counts as many times."""
        counts = Counter(argument.arg for argument in self.arguments)
        targets = [node for node in self.nodes_of(ast.Name) if type(node.ctx) is ast.Store]
        targets += [x.target for x in self.nodes_of(ast.AugAssign) if type(x.target) is ast.Name]
        counts.update(target.id for target in targets)
        return counts

    @cached_property
    def dotted_names(self) -> list[tuple[str, ...]]:
        """Each use of a free name, with the attributes that follow it."""
        return self.dotted_names_in(self.nodes)

    def dotted_names_in(self, nodes: Sequence[ast.AST]) -> list[tuple[str, ...]]:
        attributes, local = [x for x in nodes if type(x) is ast.Attribute], self.assignments
        continued = {node.value for node in attributes}
        names = [node for node in nodes if type(node) is ast.Name and node.id not in local]
        whole = [node for node in (*names, *attributes) if node not in continued]
        paths = dict.fromkeys(map(dotted_name, whole))
        return [path for path in paths if path and path[0] not in local]

    @property
    def operator_names(self) -> list[str]:
        """Those of the user's functions in scope that its operators may call."""
        free = self.present_names()
        nearby = _OPERATOR_NAMES & {*self.function.__code__.co_freevars}
        nearby |= self.function.__globals__.keys() & _OPERATOR_NAMES
        return sorted(name for name in nearby if hasattr(free.get(name), "_definitions"))

    @property
    def arguments(self) -> list[ast.arg]:
        return [*self.tree.args.posonlyargs, *self.tree.args.args, *self.tree.args.kwonlyargs]

    def span(self, node: Any) -> Span:
        end = node.end_col_offset if node.end_lineno == node.lineno else sys.maxsize
        return tuple.__new__(Span, (self.file, node.lineno, node.col_offset, end))  # For speed.

    def argument_span(self, name: str) -> Span:
        return self.span(next((a for a in self.arguments if a.arg == name), self.tree))

    def free_names(self) -> Mapping[str, Any]:
        """What they mean to the kernel that is being lowered."""
        return self.present_names()

    def present_names(self) -> Mapping[str, Any]:
        """Closure, globals and Python's builtins, as they are now."""
        return ChainMap(closure_of(self.function), self.function.__globals__, vars(builtins))

    def annotation(self, name: str, default: object) -> Any:
        """The annotation of a parameter or of "return", evaluated if it was kept as text."""
        annotation = self.function.__annotations__.get(name, default)
        if not isinstance(annotation, str):
            return annotation
        try:
            return eval(annotation, {}, ChainMap(self._annotation_scope, dict(self.free_names())))
        except Exception as error:
            raise CompileError(
                f"cannot evaluate the annotation `{annotation}`: {error}", self.argument_span(name)
            ) from None


def closure_of(function: Any) -> dict[str, Any]:
    closure = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            closure[name] = cell.cell_contents
        except ValueError:
            continue  # Not assigned yet, which is an error only if it is used.
    return closure


def dotted_name(node: ast.AST) -> tuple[str, ...]:
    """The parts of `a.b.c`. Any other expression has none."""
    attributes: tuple[str, ...] = ()
    while isinstance(node, ast.Attribute):
        attributes, node = (node.attr, *attributes), node.value
    return (node.id, *attributes) if isinstance(node, ast.Name) else ()


def text_of(node: ast.expr) -> str:
    return ".".join(dotted_name(node)) or ast.unparse(node)


def walk(roots: Iterable[ast.AST]) -> list[ast.AST]:
    """What `ast.walk` gives for each root in turn, without its three layers of generators."""
    found = []
    for root in roots:
        nodes = [root]
        for node in nodes:
            if type(node) is ast.Name:
                nodes.append(node.ctx)
                continue
            for field in node._fields:
                child = getattr(node, field, None)
                if isinstance(child, ast.AST):
                    nodes.append(child)
                elif child and type(child) is list:
                    nodes += [item for item in child if isinstance(item, ast.AST)]
        found += nodes
    return found


def _names_in_annotations(function: types.FunctionType) -> set[str]:
    names: set[str] = set()
    for annotation in function.__annotations__.values():
        if isinstance(annotation, str):
            names.update(_names_in(annotation))
    return names


@functools.lru_cache(maxsize=1024)
def _names_in(expression: str) -> tuple[str, ...]:
    try:
        return compile(expression, "<annotation>", "eval").co_names
    except SyntaxError:
        return ()


def _lines_of(function: types.FunctionType) -> list[str]:
    code = function.__code__
    linecache.checkcache(code.co_filename)
    if code.co_filename == "<string>":
        return _command_lines(code)
    lines = linecache.getlines(code.co_filename, function.__globals__)
    # From 3.13, Python keeps what is typed at its prompt here.
    from_code = getattr(linecache, "_getlines_from_code", None)
    return lines or (from_code(code) if from_code else [])


def _command_lines(code: types.CodeType) -> list[str]:
    """The text given to `python -c`, if that and not an `exec` is where `code` came from."""
    if sys.argv[:1] != ["-c"]:
        return []
    command = sys.orig_argv[len(sys.orig_argv) - len(sys.argv)]
    try:
        whole = compile(command, "<string>", "exec", dont_inherit=True)
    except SyntaxError:
        return []
    return command.splitlines(keepends=True) if code in nested_codes(whole) else []


def code_of_definition(lines: Sequence[str], file: str, name: str, first: int) -> types.CodeType:
    """Compiles the `def` that the lines have from line `first` on, without running it."""
    text = "".join(lines[first - 1 :])
    text = "\n" * (first - 2) + "if True:\n" + text if text[0].isspace() else "".join(lines)
    found = nested_codes(compile(text, file, "exec", dont_inherit=True))
    return next(code for code in found if code.co_name == name)


def _excerpt(lines: Sequence[str], code: types.CodeType) -> tuple[str, int]:
    """Text that ends where a function seems to, and the number of lines before it.

    A large file's tree is slow to make, and slows every later collection. If the text ends too
    soon, that is within a string or brackets, so it does not parse.
    """
    start = code.co_firstlineno - 1
    if start >= len(lines):
        return "", 0
    indent = len(lines[start]) - len(lines[start].lstrip())
    next_statement = re.compile(rf"[ \t]{{0,{indent}}}[^\s#]")
    end = max([start + 1, *[line for _, _, line in code.co_lines() if line]])
    while end < len(lines) and not next_statement.match(lines[end]):
        end += 1
    text = "".join(lines[start:end])
    return ("if True:\n" + text, start - 1) if indent else (text, start)


@functools.lru_cache(maxsize=256)
def _definitions(text: str, skipped: int = 0) -> dict[tuple[str, int], ast.FunctionDef]:
    """Every function in a text, by name and by its first line, which a decorator's counts as."""
    try:
        pending: list[ast.AST] = [ast.parse("\n" * skipped + text)]
    except SyntaxError:
        return {}
    found = {}
    for node in pending:
        if isinstance(node, ast.FunctionDef):
            first = node.decorator_list[0] if node.decorator_list else node
            found[node.name, first.lineno] = node
        for field in ("body", "orelse", "finalbody", "handlers", "cases"):
            pending += getattr(node, field, ())
    return found
