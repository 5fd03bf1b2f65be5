"""A trace in a program for several devices, where its launches are divided one by one."""

import functools
from collections.abc import Sequence
from typing import Any

import jax

from treadle._analysis.access.bounds import Sizes
from treadle._jax.callables.function import TracedFunction
from treadle._jax.callables.unrolled import integers_of, unrolled
from treadle._jax.partition import rule
from treadle._pipeline.parts import reach_in
from treadle._trace.nodes import Launch, View


def is_worth_unrolling(function: TracedFunction, avals: Sequence[Any]) -> bool:
    """As one call it would gather its arguments, but it would have its launches fused."""
    meshes = [aval.sharding.mesh for aval in avals]
    is_known = bool(meshes) and all(mesh.are_all_axes_explicit for mesh in meshes)
    if is_known and not any(any(aval.sharding.spec) for aval in avals):
        return False
    if not avals or any(launch.program.prints for launch in function.launches):
        return False
    return any(map(_can_be_divided, function.launches))


def _can_be_divided(launch: Launch) -> bool:
    program = launch.program.with_values_as_arrays()
    shapes = [
        argument.shape[: type.ndim] if isinstance(argument, View) else (0,) * type.ndim
        for argument, (_, type) in zip(launch.arguments, program.parameters, strict=True)
    ]
    integers = integers_of(launch.program, launch.arguments)
    return bool(reach_in(program, Sizes(launch.extents, tuple(shapes), integers)).axes)


def sharded_like_a_neighbour(result: Any, operands: Sequence[Any]) -> Any:
    """Under explicit sharding, a result is typed as the first operand of about its shape."""
    for operand in operands:
        specs = {
            k: spec for k, spec in enumerate(operand.sharding.spec) if spec and k < result.ndim
        }
        if specs and all(
            2 * abs(result.shape[k] - operand.shape[k]) < operand.shape[k] for k in specs
        ):
            return rule.sharded(result, operand.sharding.mesh, specs)
    return result


def unrolled_with_types(
    function: TracedFunction, avals: Sequence[Any], *operands: Any
) -> list[Any]:
    """`avals` are the results'. Between the steps, XLA chooses the shardings."""
    run = functools.partial(unrolled, function)
    if not any(any(jax.typeof(operand).sharding.spec) for operand in operands):
        return run(*operands)
    sharding: Any = jax.sharding
    mesh = next(x.sharding.mesh for x in map(jax.typeof, operands) if any(x.sharding.spec))
    wanted = [sharding.NamedSharding(mesh, aval.sharding.spec) for aval in avals]
    with sharding.use_abstract_mesh(mesh):
        automatic = sharding.auto_axes(run, axes=mesh.explicit_axes, out_sharding=wanted)
        return list(automatic(*operands))
