"""Finds things by name, as pickle does."""

import pkgutil
from typing import Any


def find(module: str, name: str) -> Any:
    """What a qualified name means in a module, which is imported if need be; or None."""
    try:
        return pkgutil.resolve_name(f"{module}:{name}")
    except (ImportError, AttributeError, ValueError):
        return None


def is_importable(value: Any) -> bool:
    """Whether any process would find it by its name. A worker may have another `__main__`."""
    module, name = value.__module__, getattr(value, "__qualname__", value.__name__)
    return module not in ("__main__", "__mp_main__") and find(module, name) is value
