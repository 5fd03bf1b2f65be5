"""Joins a running IPython: checks globals after each cell, and makes `%autoreload` reach kernels.

It imports nothing of IPython's, and does nothing in a process that has no shell.
"""

import contextlib
import sys
import weakref
from typing import Any

from treadle._frontend import changed_globals, shared_cells
from treadle._frontend.cell_sources import cells_so_far, running_shell, texts_in_cell
from treadle._types import Composite, Struct, canonical_type
from treadle._types.redefinitions import Redefinable

_joined: weakref.WeakSet[Any] = weakref.WeakSet()


def join_shell() -> None:
    if (shell := running_shell()) is not None and shell not in _joined:
        _joined.add(shell)
        shell.events.register("post_execute", lambda: _after_cell(shell))
        shell.events.register("pre_run_cell", lambda info: _share(shell, info.raw_cell))
        shared_cells.start_sharing()
        for cell in reversed(cells_so_far()):
            _share(shell, cell)


def _share(shell: Any, cell: str) -> None:
    # Without a folder, only a worker that needs the text fails, and it says so.
    with contextlib.suppress(OSError):
        if "def " in cell:
            for text in texts_in_cell(shell, cell, "def "):
                shared_cells.share(text)


def _after_cell(shell: Any) -> None:
    if magics := shell.magics_manager.registry.get("AutoreloadMagics"):
        rules = sys.modules[type(magics).__module__].UPDATE_RULES
        if (_is_ours, _update) not in rules:
            rules.insert(0, (_is_ours, _update))
        _ask_for_whole_reloads(magics._reloader)
    changed_globals.warn()


def _ask_for_whole_reloads(reloader: Any) -> None:
    """From version 9, `%autoreload` patches what it can into a module without running it. That
    would leave kernels with their old constants, and new ones without source. It reloads a module
    whole if it has no earlier text to compare with."""
    texts = getattr(getattr(reloader, "deduper_reloader", None), "source_by_modname", {})
    if not texts:
        return
    for name in list(sys.modules):
        if texts.get(name) != "" and _uses_treadle(sys.modules.get(name)):
            texts[name] = ""


def _uses_treadle(module: Any) -> bool:
    def home(value: Any) -> str:
        if type(value) is type(sys):
            return str(value.__name__)
        return value.__module__ if type(value) is type(home) else type(value).__module__

    values = list(vars(module).values()) if type(module) is type(sys) else []
    return any(str(home(value)).partition(".")[0] == "treadle" for value in values)


def _is_ours(old: Any, new: Any) -> bool:
    """`%autoreload` would give an old class the new one's layout, which its arrays do not have."""
    if isinstance(old, type) and isinstance(new, type):
        return issubclass(old, Struct | Composite) and canonical_type(old) != canonical_type(new)
    return isinstance(old, Redefinable) and type(old) is type(new)


def _update(old: Any, new: Any) -> None:
    """What cannot change in place is replaced in each namespace that has imported it."""
    if old is new or (isinstance(old, Redefinable) and old._become(new)):
        return
    modules = [vars(each) for each in list(sys.modules.values()) if type(each) is type(sys)]
    for namespace in (running_shell().user_ns, *modules):
        namespace.update({name: new for name, value in list(namespace.items()) if value is old})
