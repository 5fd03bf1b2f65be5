"""`jax_kernel` and `jax_callable`, at a path that older Warp programs import them from."""

from treadle._functional.options import JaxCallableGraphMode, JaxModulePreloadMode
from treadle._jax.api import (
    clear_jax_callable_graph_cache,
    jax_callable,
    jax_kernel,
)

GraphMode = JaxCallableGraphMode
ModulePreloadMode = JaxModulePreloadMode

__all__ = [
    "GraphMode",
    "JaxCallableGraphMode",
    "JaxModulePreloadMode",
    "ModulePreloadMode",
    "clear_jax_callable_graph_cache",
    "jax_callable",
    "jax_kernel",
]
