"""Tells XLA of the handler as soon as both JAX and Treadle are imported, in either order.

A process that runs an exported program traces no kernel, so there is no later moment. Nothing here
imports JAX or starts its backend.
"""

import functools
import sys
from typing import Any

from treadle import _native
from treadle._imports import when_imported
from treadle._jax.targets import SHARDED_TARGET, TARGET, TRACEABLE_TARGET

OLDEST_JAX = (0, 8)


@functools.cache
def register_handler() -> None:
    ffi = sys.modules["jax"].ffi
    _native.set_package_loader(_load)
    for target in TARGET, SHARDED_TARGET:
        ffi.register_ffi_target(target, _native.xla_handler(), platform="cpu")
    # JAX holds these until a CUDA plugin is loaded, if one ever is.
    for target in TARGET, SHARDED_TARGET, TRACEABLE_TARGET:
        stages = {
            "initialize": _native.cuda_xla_initializer(),
            "execute": _native.cuda_xla_handler(target == TRACEABLE_TARGET),
        }
        ffi.register_ffi_target(target, stages, platform="CUDA")
    register_partitioner(SHARDED_TARGET)


def register_partitioner(target: str, platform: Any = None) -> None:
    """Calls are for the platform that they name, unless one is given."""
    from jax._src.xla_bridge import register_plugin_callbacks
    from jaxlib import xla_client

    # JAX's own `custom_partitioning` names a Python object by its address, which would keep calls
    # out of exports and of the persistent cache.
    register: Any = functools.partial(
        xla_client.register_custom_call_partitioner,
        target,
        lambda sharding, *_: sharding,
        lambda *question: _partitioner().partition(platform, *question),
        lambda *question: _partitioner().infer_sharding(platform, *question),
    )
    register()
    register_plugin_callbacks(register)  # type: ignore[no-untyped-call]


def register_with_jax() -> None:
    """Now, or when JAX is imported."""
    when_imported("jax", _register_if_supported)


def _register_if_supported() -> None:
    jax = sys.modules["jax"]
    if hasattr(jax, "ffi") and jax.__version_info__ >= OLDEST_JAX:
        register_handler()


def _partitioner() -> Any:
    from treadle._jax.partition import partitioner

    return partitioner


def _load(package: bytes, call: bytes) -> _native.Plan | _native.CudaPlan | str:
    from treadle._jax.package import load

    return load(package, call)
