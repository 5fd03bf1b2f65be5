"""Conversions to and from other libraries, and MJX's derivatives. Each is imported only on use."""

import importlib
from types import ModuleType


def __getattr__(name: str) -> ModuleType:
    if name != "mjx":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.mjx")
