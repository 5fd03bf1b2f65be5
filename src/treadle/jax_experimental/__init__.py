"""`jax_kernel` and `jax_callable`, at a path that older Warp programs import them from."""

from treadle.jax_experimental.ffi import (
    GraphMode,
    JaxCallableGraphMode,
    JaxModulePreloadMode,
    ModulePreloadMode,
    clear_jax_callable_graph_cache,
    jax_callable,
    jax_kernel,
)

__all__ = [
    "GraphMode",
    "JaxCallableGraphMode",
    "JaxModulePreloadMode",
    "ModulePreloadMode",
    "clear_jax_callable_graph_cache",
    "jax_callable",
    "jax_kernel",
]
