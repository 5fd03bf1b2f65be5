"""Tells XLA of the handler as soon as both JAX and Treadle are imported, in either order.

A process that runs an exported program traces no kernel, so there is no later moment. Nothing here
imports JAX or starts its backend.
"""

import functools
import sys

from treadle import _native
from treadle._imports import when_jax_is_imported

TARGET = "treadle_launch"
# The same handler, for calls that XLA may divide among devices along their first axis.
SHARDED_TARGET = "treadle_sharded_launch"
# On CUDA, for calls that XLA may trace into a command buffer.
TRACEABLE_TARGET = "treadle_traceable_launch"

OLDEST_JAX = (0, 8)


@functools.cache
def register_handler() -> None:
    ffi = sys.modules["jax"].ffi
    _native.set_package_loader(_load)
    for target in TARGET, SHARDED_TARGET:
        ffi.register_ffi_target(target, _native.xla_handler(), platform="cpu")
    # JAX holds these until a CUDA plugin is loaded, if one ever is.
    for target in TARGET, SHARDED_TARGET, TRACEABLE_TARGET:
        handler = _native.cuda_xla_handler(target == TRACEABLE_TARGET)
        ffi.register_ffi_target(target, handler, platform="CUDA")
    ffi.register_ffi_target_as_batch_partitionable(SHARDED_TARGET)


def register_with_jax() -> None:
    """Now, or when JAX is imported."""
    when_jax_is_imported(_register_if_supported)


def _register_if_supported() -> None:
    jax = sys.modules["jax"]
    if hasattr(jax, "ffi") and jax.__version_info__ >= OLDEST_JAX:
        register_handler()


def _load(package: bytes, call: bytes) -> _native.Plan | _native.CudaPlan | str:
    from treadle._jax.package import load

    return load(package, call)
