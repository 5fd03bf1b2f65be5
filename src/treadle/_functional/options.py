"""The options that the wrappers take, under Warp's names, and the checks that need no signature."""

import enum
from collections.abc import Sequence
from typing import Any

from treadle._fields.domains import Domain
from treadle._kernel import Kernel

Dims = int | Sequence[int] | Domain

_VMAP_METHODS = (
    None,
    "broadcast_all",
    "expand_dims",
    "legacy_vectorized",
    "sequential",
    "sequential_unrolled",
)


class JaxModulePreloadMode(enum.IntEnum):
    """When Warp loads a kernel. Treadle always does so when a call first needs it."""

    NONE = 0
    CURRENT_DEVICE = 1
    ALL_DEVICES = 2


class JaxCallableGraphMode(enum.IntEnum):
    """NONE runs a function through a callback. All the others trace it, in the same way."""

    NONE = 0
    JAX = 1
    WARP = 2
    WARP_STAGED = 3
    WARP_STAGED_EX = 4


def check_kernel_options(
    module: str, kernel: object, vmap_method: Any, module_preload_mode: object, block_dim: Any
) -> None:
    if not isinstance(kernel, Kernel):
        raise TypeError(f"{module}_kernel takes a function decorated with @kernel, not {kernel!r}")
    check_vmap_method(vmap_method)
    _check_member("module_preload_mode", module_preload_mode, JaxModulePreloadMode)
    if block_dim is not None and not (hasattr(block_dim, "__index__") and block_dim > 0):
        raise ValueError(f"`block_dim` must be a positive integer or None, not {block_dim!r}")


def check_callable_options(
    module: str,
    func: object,
    graph_mode: object,
    vmap_method: Any,
    graph_cache_max: Any,
    module_preload_mode: object,
) -> None:
    if isinstance(func, Kernel) or not callable(func):
        raise TypeError(
            f"{module}_callable takes a Python function, not {func!r}; for a kernel, use "
            f"{module}_kernel"
        )
    check_vmap_method(vmap_method)
    _check_member("graph_mode", graph_mode, JaxCallableGraphMode)
    _check_member("module_preload_mode", module_preload_mode, JaxModulePreloadMode)
    if graph_cache_max is not None and not (
        hasattr(graph_cache_max, "__index__") and graph_cache_max >= 0
    ):
        raise ValueError(f"`graph_cache_max` must be a count or None, not {graph_cache_max!r}")


def check_vmap_method(method: Any) -> None:
    if method not in _VMAP_METHODS:
        known = ", ".join(map(repr, _VMAP_METHODS))
        raise ValueError(f"`vmap_method` must be one of {known}, not {method!r}")


def _check_member(parameter: str, value: object, kind: type[enum.IntEnum]) -> None:
    if value not in list(kind):
        raise ValueError(f"`{parameter}` must be a {kind.__name__}, not {value!r}")
