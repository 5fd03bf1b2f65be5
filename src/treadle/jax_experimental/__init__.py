"""`jax_kernel`, at a path that older Warp programs import it from."""

from treadle.jax_experimental.ffi import JaxModulePreloadMode, jax_kernel

__all__ = ["JaxModulePreloadMode", "jax_kernel"]
