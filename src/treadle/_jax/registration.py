"""Tells XLA of the handler as soon as both JAX and Treadle are imported, in either order.

A process that runs an exported program traces no kernel, so there is no later moment. Nothing here
imports JAX or starts its backend.
"""

import functools
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from treadle import _native

TARGET = "treadle_launch"
# The same handler, for calls that XLA may divide among devices along their first axis.
SHARDED_TARGET = "treadle_sharded_launch"

_OLDEST_JAX = (0, 8)


@functools.cache
def register_handler() -> None:
    ffi = sys.modules["jax"].ffi
    _native.set_package_loader(_load)
    for target in TARGET, SHARDED_TARGET:
        ffi.register_ffi_target(target, _native.xla_handler(), platform="cpu")
    ffi.register_ffi_target_as_batch_partitionable(SHARDED_TARGET)


def register_with_jax() -> None:
    """Now, or when JAX is imported."""
    jax = sys.modules.get("jax")
    if jax is None:
        sys.meta_path.insert(0, _Watcher())
    elif hasattr(jax, "ffi") and jax.__version_info__ >= _OLDEST_JAX:
        register_handler()


def _load(package: bytes, call: bytes) -> _native.Plan | str:
    from treadle._jax.package import load

    return load(package, call)


class _Watcher:
    """Leaves finding JAX to the other finders, and adds a last step to its import."""

    def __init__(self) -> None:
        self._is_asking = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        # Another package's watcher may ask us in turn.
        if name != "jax" or self._is_asking:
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
        register_with_jax()
