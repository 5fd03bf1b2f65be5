"""Runs text as a notebook runs its cells, or as a module that can be edited and reloaded."""

import ast
import importlib
import itertools
import linecache
import sys
import textwrap

import treadle as wp

_numbers = itertools.count()


def launched(kernel, *inputs, dtype=float):
    """What one thread stores in the last argument."""
    out = wp.zeros(1, dtype)
    wp.launch(kernel, 1, [*inputs, out])
    return out.list()[0]


class Cells:
    """As in Jupyter, a cell is named after its text, and each statement is compiled alone."""

    def __init__(self):
        self._names = {"__name__": f"cells_{next(_numbers)}", "wp": wp, "launched": launched}

    def __getattr__(self, name):
        return self._names[name]

    def run(self, cell):
        text = textwrap.dedent(cell)
        file = f"<cell {hash(text)}>"
        linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
        for statement in ast.parse(text).body:
            exec(compile(ast.Module([statement], []), file, "exec"), self._names)


def load_module(folder, patch, text, blank_lines=0):
    """Imports the text, or reloads it if this folder has had a module before."""
    name = f"edited_{folder.name}"
    (folder / f"{name}.py").write_text("\n" * blank_lines + "import treadle as wp\n" + text)
    patch.setattr(sys, "dont_write_bytecode", True)
    patch.syspath_prepend(folder)
    if name in sys.modules:
        return importlib.reload(sys.modules[name])
    module = importlib.import_module(name)
    del sys.modules[name]
    patch.setitem(sys.modules, name, module)
    return module
