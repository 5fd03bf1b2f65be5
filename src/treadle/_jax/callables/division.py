"""A trace in a program for several devices, where its launches are divided one by one."""

from collections.abc import Sequence
from typing import Any

from treadle._analysis.access.bounds import Sizes
from treadle._functional.callables.function import TracedFunction
from treadle._jax.callables.unrolled import integers_of
from treadle._pipeline.parts import reach_in
from treadle._trace.nodes import Launch, View

# A launch on arrays that are this many times smaller than the largest may gather them.
_SMALL = 8


def is_worth_unrolling(function: TracedFunction, avals: Sequence[Any]) -> bool:
    """Not if a large array would be gathered anyway: one call does that once, and fuses."""
    meshes = [aval.sharding.mesh for aval in avals]
    is_known = bool(meshes) and all(mesh.are_all_axes_explicit for mesh in meshes)
    if is_known and not any(any(aval.sharding.spec) for aval in avals):
        return False
    if not avals or any(launch.program.prints for launch in function.launches):
        return False
    sizes = list(map(_largest_view, function.launches))
    large = max(sizes, default=0) / _SMALL
    pairs = zip(function.launches, sizes, strict=True)
    return bool(large) and all(_can_be_divided(launch) for launch, size in pairs if size > large)


def _largest_view(launch: Launch) -> int:
    return max((each.size for each in launch.arguments if isinstance(each, View)), default=0)


def _can_be_divided(launch: Launch) -> bool:
    program = launch.program.with_values_as_arrays()
    shapes = [
        argument.shape[: type.ndim] if isinstance(argument, View) else (0,) * type.ndim
        for argument, (_, type) in zip(launch.arguments, program.parameters, strict=True)
    ]
    integers = integers_of(launch.program, launch.arguments)
    return bool(reach_in(program, Sizes(launch.extents, tuple(shapes), integers)).axes)
