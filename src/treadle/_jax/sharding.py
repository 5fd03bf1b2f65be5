"""Calls in a program for several devices that are not divided among them."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.interpreters import mlir


def lower_on_every_device(
    function: Callable[..., Any], context: Any, operands: Sequence[Any]
) -> Any:
    """Each device calls `function` on whole arrays. XLA will not arrange that for a side effect."""
    sharding: Any = jax.sharding
    mesh = sharding.get_abstract_mesh()
    if mesh.empty:
        mesh = getattr(context.module_context.axis_context, "abstract_mesh", None)
    if mesh is None or mesh.empty:
        mesh = sharding.AbstractMesh((count_devices(context),), ("devices",))
    whole = sharding.PartitionSpec()
    mapped = jax.shard_map(function, mesh=mesh, in_specs=whole, out_specs=whole, check_vma=False)
    avals = [jax.core.ShapedArray(aval.shape, aval.dtype) for aval in context.avals_in]
    return mlir.lower_fun(mapped)(context.replace(avals_in=avals), *operands)


def count_devices(context: Any) -> int:
    """One within `shard_map` and `pmap`, where a call already sees only its own shard."""
    return int(getattr(context.module_context.axis_context, "num_devices", 1))


def is_for_one_device(context: Any) -> bool:
    """Also within a `shard_map`, unless that leaves some of its mesh's axes to XLA."""
    axes = context.module_context.axis_context
    if manual := getattr(axes, "manual_axes", None):
        return set(manual) >= set(axes.mesh.axis_names)
    return count_devices(context) == 1
