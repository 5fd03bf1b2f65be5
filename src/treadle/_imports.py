"""Runs callbacks as soon as both Treadle and another library are imported, in either order."""

import importlib
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_waiting: dict[str, list[Callable[[], None]]] = {}


def when_imported(name: str, callback: Callable[[], None]) -> None:
    """Calls back now, or as the last step of importing that module."""
    _waiting.setdefault(name, []).append(callback)
    if sys.modules.get(name) is not None:
        _run_waiting(name)
    elif not any(isinstance(finder, _Watcher) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Watcher())


def _run_waiting(name: str) -> None:
    importlib.import_module(name)  # Waits for a thread that is halfway through the import.
    while True:
        try:
            callback = _waiting[name].pop(0)
        except IndexError:
            return
        callback()


class _Watcher:
    """Leaves finding a module to the other finders, and adds a last step to its import."""

    def __init__(self) -> None:
        self._is_asking = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        # Another package's watcher may ask us in turn.
        if name not in _waiting or self._is_asking:
            return None
        self._is_asking = True
        try:
            finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
            spec = next(filter(None, (f.find_spec(name, path, target) for f in finders)), None)
        finally:
            self._is_asking = False
        if spec and spec.loader:
            loader: Any = _Loader(spec.loader)
            spec.loader = loader
        return spec


class _Loader:
    def __init__(self, original: Any) -> None:
        self._original = original

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        module.__loader__ = module.__spec__.loader = self._original
        self._original.exec_module(module)
        _run_waiting(module.__spec__.name)
