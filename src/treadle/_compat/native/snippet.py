"""A snippet's syntax tree, and where its nodes lie in the user's file.

tree-sitter parses C++ without knowing which names are types or templates. Where that leaves it two
readings, it is shown other punctuation of the same width, which has only the right one.
"""

import linecache
import re
import zlib
from collections.abc import Callable, Iterator

import tree_sitter
import tree_sitter_cpp
from tree_sitter import Node

from treadle._compat.native.preprocessor import Refusal, preprocessed
from treadle._compat.native.shuffles import SHUFFLES
from treadle._diagnostics import CompileError, Span, encodable
from treadle._frontend.source import Source

_LANGUAGE = tree_sitter.Language(tree_sitter_cpp.language())
_OPENING = b"void f() {\n"
_TEMPLATES = rb"\b(?:\w+_cast|vec_t|mat_t|quat_t|transform_t)\s*<"
_LESS = re.compile(_TEMPLATES + rb"|<<|<=|<")
_MAYBE_CAST = re.compile(rb"\(\s*([A-Za-z_]\w*)\s*\)(?=\s*[-+*&])")
_ALIAS = re.compile(rb"\busing\s+(\w+)|\btypedef\b[^;]{0,200}?(\w+)\s*;")
_IDLE = re.compile(r"(?:[\s;]|\(\s*void\s*\)\s*\w+)*+")
_COMMENT = re.compile(r"//[^\n]*|/\*(?:.*?\*/|.*)", re.DOTALL)
_BARRIERS = {"__syncthreads", "__syncwarp"}
_TEAMWORK = re.compile(
    r"\b(?:__(?:shfl|ballot|any|all|match|reduce|sync)\w*|__activemask|__shared__|(?:thread|block)Idx)"
)
_SCALAR = re.compile(
    rb"(?:u?int|float)\d*|\w+_t|bool|char|short|long|(?:un)?signed|double|half|void"
)


def descendants(root: Node) -> Iterator[Node]:
    pending = [root]
    while pending:
        yield (node := pending.pop())
        pending += reversed(node.children)


def field(node: Node, name: str) -> Node:
    child = node.child_by_field_name(name)
    if child is None:
        raise CompileError(f"this {node.type.replace('_', ' ')} needs a {name}")
    return child


def _one_side(text: str, has_warps: Callable[[], bool]) -> tuple[str, str | None]:
    """The code for all devices, so that they give the same bits. If it only stands in for what a
    team of threads does on a GPU, also a word of that. But a GPU's warps can shuffle."""
    code = preprocessed(text)
    if "__CUDA" not in text:
        return code, None
    left_out = {word for word in _TEAMWORK.findall(_COMMENT.sub("", text)) if word not in code}
    if _IDLE.fullmatch(code) or (left_out and left_out <= _BARRIERS):
        return preprocessed(text, for_cuda=True), None
    if left_out and left_out <= {*_BARRIERS, *SHUFFLES} and has_warps():
        return preprocessed(text, for_cuda=True), None
    return code, min(left_out - _BARRIERS, default=None)


class Snippet:
    def __init__(self, text: str, stub: Source, role: str, has_warps: Callable[[], bool]) -> None:
        self._lines = encodable(text).encode().split(b"\n")
        self._file, self._first_line, self._first_column = _place_of(text, stub, role)
        try:
            code, self.replaced_teamwork = _one_side(encodable(text), has_warps)
        except Refusal as refusal:
            line, problem = refusal.args
            raise CompileError(problem, self._whole_line(line - 1)) from None
        # A host's side that stands in for atomics counts on threads that run one at a time.
        self.is_serial = "atomic" in text and "atomic" not in code and "__CUDA" in text
        self._code = _OPENING + code.encode() + b"\n}"
        self._code_lines = self._code.split(b"\n")[1:]
        self.body = self._parse()

    def _parse(self) -> Node:
        parser = tree_sitter.Parser(_LANGUAGE)
        # `a < b || c > (d)` is no template.
        shown = bytearray(_LESS.sub(lambda x: b">" if x[0] == b"<" else x[0], self._code))
        # `(a) - b` is no cast. The name is shown as a number.
        aliases = {name for names in _ALIAS.findall(self._code) for name in names}
        for match in _MAYBE_CAST.finditer(self._code):
            if match[1] not in aliases and not _SCALAR.fullmatch(match[1]):
                shown[match.start(1) : match.end(1)] = b"1" * len(match[1])
        root = parser.parse(bytes(shown)).root_node
        # `vec3 v(a, b, c);` declares no function.
        for node in descendants(root):
            if node.type == "function_declarator" and node.start_byte >= len(_OPENING):
                arguments = field(node, "parameters")
                shown[arguments.start_byte], shown[arguments.end_byte - 1] = b"{}"
        root = parser.parse(bytes(shown)).root_node
        if root.has_error:
            node = root
            while inner := next((child for child in node.children if child.has_error), None):
                node = inner
            problem = (
                f"`{node.type}` is missing here" if node.is_missing else "this cannot be parsed"
            )
            raise CompileError(problem, self.span(node))
        if len(root.children) != 1:
            raise CompileError("a `}` closes nothing", self.span(root.children[0].children[-1]))
        return field(root.children[0], "body")

    def text(self, node: Node) -> str:
        return self._code[node.start_byte : node.end_byte].decode(errors="replace")

    def kind(self, node: Node) -> str:
        is_name = node.type == "number_literal" and self.text(node).isidentifier()
        return "identifier" if is_name else node.type

    def _span(self, row: int, start: int, end: int) -> Span:
        shift = 0 if row else self._first_column
        return Span(self._file, self._first_line + row, start + shift, end + shift)

    def _whole_line(self, row: int) -> Span:
        row = min(max(row, 0), len(self._lines) - 1)
        line = self._lines[row]
        return self._span(row, len(line) - len(line.lstrip()), len(line))

    def span(self, node: Node) -> Span:
        row, start = node.start_point[0] - 1, node.start_point[1]
        if not 0 <= row < len(self._lines):
            return self._whole_line(row)
        line = self._lines[row]
        if line[:start] != self._code_lines[row][:start]:  # A macro has moved it.
            return self._whole_line(row)
        end = node.end_point[1] if node.end_point[0] == row + 1 else len(line)
        return self._span(row, start, end)


def _place_of(text: str, stub: Source, role: str) -> tuple[str, int, int]:
    """The file, line and column at which a snippet starts. One that was put together at run time
    gets a file of its own, in Python's cache of lines."""
    lines = linecache.getlines(stub.file)
    whole = "".join(lines)
    end = len("".join(lines[: stub.function.__code__.co_firstlineno - 1]))
    # The nearest copy: in the decorator, or else the last before it.
    decorator = whole.find(f"def {stub.name}", end)
    if text and (start := whole.rfind(text, 0, max(end, decorator))) >= 0:
        before = whole[:start]
        column = len(encodable(before[before.rfind("\n") + 1 :]).encode())
        return stub.file, before.count("\n") + 1, column
    name = f"[{role} of {stub.name} {zlib.crc32(encodable(text).encode()):08x}]"
    linecache.cache[name] = len(text), None, [line + "\n" for line in text.split("\n")], name
    return name, 1, 0
