"""Finds the text of a notebook's code that Python has no lines for: in a magic such as `%%time`,
or in a worker process."""

import ast
import dis
import linecache
import sys
import types
import warnings
from collections.abc import Iterator
from typing import Any

from treadle._frontend import shared_cells

# These run text that they are given, so while they do, it is in their variables.
_RUNNERS = "IPython", "code"
# They depend on what surrounds a function, and `%%timeit` wraps a cell in another.
_INCIDENTAL = {"COPY_FREE_VARS", "EXTENDED_ARG", "NOP", "PUSH_NULL", "RESUME"}
_JUMPS = {*dis.hasjrel, *dis.hasjabs}


def running_shell() -> Any:
    """IPython's, or None."""
    find = getattr(sys.modules.get("IPython"), "get_ipython", None)
    return find and find()


def nested_codes(code: types.CodeType) -> list[types.CodeType]:
    """With itself first."""
    found = [code]
    for each in found:
        found += [inner for inner in each.co_consts if isinstance(inner, types.CodeType)]
    return found


def lines_in_cells(code: types.CodeType) -> list[str]:
    """The lines that compile to this function, if some cell has them."""
    word = "lambda" if code.co_name == "<lambda>" else f"def {code.co_name}"
    for text in _texts(word):
        try:
            with warnings.catch_warnings(action="ignore"):
                whole = compile(text, code.co_filename, "exec", dont_inherit=True)
        except (SyntaxError, ValueError):
            continue
        place = code.co_name, code.co_firstlineno
        rivals = [x for x in nested_codes(whole) if (x.co_name, x.co_firstlineno) == place]
        if any(_outline(each) == _outline(code) for each in rivals):
            return [line + "\n" for line in text.split("\n")]
    return []


def _texts(word: str) -> Iterator[str]:
    """Those that are running, and then those of earlier cells, which may have defined factories."""
    shell = running_shell()
    frame: types.FrameType | None = sys._getframe(1)
    while frame is not None:
        if str(frame.f_globals.get("__name__")).partition(".")[0] in _RUNNERS:
            for value in list(frame.f_locals.values()):
                if type(value) is str and word in value:
                    yield value
                    yield from texts_in_cell(shell, value, word)
        frame = frame.f_back
    if shell:
        for text in cells_so_far():
            if word in text:
                yield from texts_in_cell(shell, text, word)
    yield from (text for text in shared_cells.shared() if word in text)


def cells_so_far() -> list[str]:
    """The latest first. Unlike a file, a cell has no time of modification."""
    entries: list[Any] = list(linecache.cache.values())
    return ["".join(each[2]) for each in reversed(entries) if len(each) == 4 and each[1] is None]


def texts_in_cell(shell: Any, cell: str, word: str) -> Iterator[str]:
    """IPython turns a magic into a call, whose arguments are cells in their turn."""
    try:
        text = shell.transform_cell(cell) if shell else ""
        nodes = list(ast.walk(ast.parse(text)))
    except (SyntaxError, ValueError):
        return
    yield text
    for call in nodes:
        match call:
            case ast.Call(ast.Attribute(attr="run_cell_magic" | "run_line_magic"), [*_, last]):
                if isinstance(last, ast.Constant) and word in str(last.value):
                    yield from texts_in_cell(shell, str(last.value), word)


def _outline(code: types.CodeType) -> list[tuple[str, str]]:
    """Its instructions, apart from how they reach variables and call methods."""
    outline = []
    for each in dis.get_instructions(code):
        if each.opname not in _INCIDENTAL:
            name = "LOAD" if each.opname.startswith("LOAD") else each.opname
            is_placed = each.opcode in _JUMPS or isinstance(each.argval, types.CodeType)
            outline.append((name, "" if is_placed else repr(each.argval)))
    return outline
