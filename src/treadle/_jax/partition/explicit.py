"""The types of results, on a mesh whose shardings are explicit, and so a part of each type.

A result that was typed as replicated would have to be gathered.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax

from treadle._functional.launch import PureLaunch
from treadle._jax.partition.rule import divisible


def of_launch(
    launch: PureLaunch, operands: Sequence[Any], results: dict[int, Any]
) -> dict[int, Any]:
    """Each axis that goes with one of the launch's is sharded as that is."""
    if (mesh := _mesh_of(operands)) is None:
        return results
    reach = divisible(launch, operands)

    def launch_axes(index: int) -> dict[int, int]:
        """By the array's own axes."""
        axes = dict(enumerate(launch.mapped_axes(index)))
        following = reach.arrays[index].following if reach else {}
        return axes | {k: each.axis for k, each in following.items()}

    specs: dict[int, Any] = {}
    for index, aval in zip(launch.operands, operands, strict=True):
        for k, axis in launch_axes(index).items():
            specs[axis] = specs.get(axis) or aval.sharding.spec[k]
    typed = dict(results)
    for index, aval in results.items():
        # An in-out argument keeps its type, as a loop's state must, but for new batch axes.
        is_output = index not in launch.operands
        axes = launch_axes(index) if is_output else dict(enumerate(launch.mapped_axes(index)))
        if not any(aval.sharding.spec):
            typed[index] = _sharded(aval, mesh, {k: specs.get(axis) for k, axis in axes.items()})
    return typed


def _mesh_of(avals: Iterable[Any]) -> Any:
    """None unless one of these types is sharded."""
    return next((x.sharding.mesh for x in avals if any(x.sharding.spec)), None)


def _sharded(aval: Any, mesh: Any, specs: dict[int, Any]) -> Any:
    """With as many of those mesh axes, by its own axes, as a type allows."""
    chosen: list[Any] = [None] * aval.ndim
    for k, spec in sorted(specs.items()):
        names = jax.tree.leaves(spec)
        is_even = not aval.shape[k] % math.prod(mesh.shape[name] for name in names)
        if is_even and set(names).isdisjoint(jax.tree.leaves(chosen)):
            chosen[k] = spec
    partition_spec: Any = jax.sharding.PartitionSpec
    return aval.update(sharding=jax.sharding.NamedSharding(mesh, partition_spec(*chosen)))


def like_a_neighbour(result: Any, operands: Sequence[Any]) -> Any:
    """For a result of many launches: as the first operand of about its shape."""
    for operand in operands:
        specs = {
            k: spec for k, spec in enumerate(operand.sharding.spec) if spec and k < result.ndim
        }
        if specs and all(
            2 * abs(result.shape[k] - operand.shape[k]) < operand.shape[k] for k in specs
        ):
            return _sharded(result, operand.sharding.mesh, specs)
    return result


def with_free_insides(
    function: Callable[..., list[Any]], results: Sequence[Any], *operands: Any
) -> list[Any]:
    """Calls a function whose results have these types. Within it, XLA chooses the shardings, which
    need not be even."""
    if (mesh := _mesh_of(map(jax.typeof, operands))) is None:
        return function(*operands)
    sharding: Any = jax.sharding
    wanted = [sharding.NamedSharding(mesh, aval.sharding.spec) for aval in results]
    with sharding.use_abstract_mesh(mesh):
        automatic = sharding.auto_axes(function, axes=mesh.explicit_axes, out_sharding=wanted)
        return list(automatic(*operands))


def for_neighbours(
    function: Callable[..., list[Any]], results: Sequence[Any], *operands: Any
) -> list[Any]:
    """The same, given just the shape and dtype of each result."""
    avals = list(map(jax.typeof, operands))
    types = [like_a_neighbour(jax.core.ShapedArray(x.shape, x.dtype), avals) for x in results]
    return with_free_insides(function, types, *operands)
