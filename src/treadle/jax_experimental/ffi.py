"""`jax_kernel`, at a path that older Warp programs import it from."""

from treadle._jax.api import JaxModulePreloadMode, jax_kernel

__all__ = ["JaxModulePreloadMode", "jax_kernel"]
