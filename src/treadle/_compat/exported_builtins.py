"""The builtins as Warp's native library exports them, which some programs call through ctypes.

A symbol is `wp_builtin_`, the name, and then the arguments' types. The last argument points to
the result: `wp_builtin_normalize_quatf(q, ctypes.byref(result))`.
"""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

from treadle import _library
from treadle._types import SCALAR_TYPES, named, type_of
from treadle._types.conversion import as_value

_PREFIX = "wp_builtin_"
_TYPES = {each.__name__: each for each in SCALAR_TYPES} | {
    name: each for name, each in vars(named).items() if hasattr(each, "_canonical_")
}


def _parsed(symbol: str) -> tuple[str, list[Any]]:
    name, types = symbol.removeprefix(_PREFIX), list[Any]()
    while last := _last_type(name):
        name, types = name.removesuffix(f"_{last}"), [_TYPES[last], *types]
    if name not in _library.__all__ or not types:
        raise AttributeError(f"Treadle has no native function `{symbol}`")
    return name, types


def _last_type(name: str) -> str | None:
    """Aliases such as `transform` are left out, since the names of builtins end in them too."""
    spellings = (each for each, type in _TYPES.items() if type.__name__ == each)
    return next((each for each in spellings if name.endswith(f"_{each}")), None)


@functools.cache
def _exported(symbol: str) -> Callable[..., None]:
    name, types = _parsed(symbol)

    def call(*args: Any) -> None:
        *values, pointer = args
        pairs = zip(values, types, strict=True)
        result = getattr(_library, name)(*[as_value(value, type) for value, type in pairs])
        data, target = type_of(result)(result).__array__().tobytes(), pointer._obj
        if len(data) != ctypes.sizeof(target):
            raise TypeError(f"the result of `{symbol}` does not fit a {type(target).__name__}")
        ctypes.memmove(pointer, data, len(data))

    return call


class NativeLibrary:
    @staticmethod
    def wp_is_mathdx_enabled() -> bool:
        """Programs ask this to choose between NVIDIA's libraries and the plain tile operations."""
        return False

    def __getattr__(self, symbol: str) -> Callable[..., None]:
        if not symbol.startswith(_PREFIX):
            raise AttributeError(f"`{symbol}` is private to Warp's native library")
        return _exported(symbol)
