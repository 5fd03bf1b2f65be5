"""`jax_kernel` and `jax_callable`, at a path that older Warp programs import them from."""

from treadle.jax_experimental.ffi import *  # noqa: F403
from treadle.jax_experimental.ffi import __all__ as __all__
