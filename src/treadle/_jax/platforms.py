"""What differs between the CPU and CUDA when a launch becomes a custom call."""

import itertools
import math
from collections.abc import Mapping
from typing import NamedTuple

import jax

from treadle import _native
from treadle._gpu import linking, words
from treadle._jax.launch import JaxLaunch
from treadle._jax.shapes import Shape
from treadle._pipeline.compiling import DenseLaunch, compiled_for_cpu, compiled_for_gpu

# The handler refuses more than this itself, and names the kernel.
_LARGEST_WORKSPACE = 1 << 40


class Code(NamedTuple):
    key: str  # Under which the handler finds the plan.
    plan: _native.Plan | _native.CudaPlan
    workspace: int = 0  # The bytes of one more result.
    only_enqueues: bool = False  # Then XLA may trace the call into a command buffer.


def dense_launch(launch: JaxLaunch, shapes: Mapping[int, Shape]) -> DenseLaunch:
    in_order = map(shapes.get, range(len(launch.roles)))
    return DenseLaunch.of(launch.program, launch.batch + launch.extents, in_order)


def code_for_cpu(launch: JaxLaunch, shapes: Mapping[int, Shape]) -> Code:
    executable = compiled_for_cpu(
        launch.program.on_private_buffers(),
        dense_launch(launch, shapes).cpu_variant(launch.settings),
        launch.settings,
    )
    return Code(executable.key, executable.plan)


def code_for_cuda(launch: JaxLaunch, shapes: Mapping[int, Shape]) -> Code:
    extents = launch.batch + launch.extents
    executable = compiled_for_gpu(
        launch.program.on_private_buffers(),
        dense_launch(launch, shapes).gpu_variant(),
        launch.settings,
    )
    plan, blueprint = linking.link(executable), executable.blueprint
    if any(map(jax.export.is_symbolic_dim, itertools.chain(extents, *shapes.values()))):
        return Code(executable.key, plan)
    given = [0] * words.RUNTIME_WORDS + _arguments(launch, extents, shapes)
    scratch = words.evaluate(blueprint["words"], given)[blueprint["scratch"]]
    # XLA also refuses to trace a call that enqueues nothing.
    if 0 in extents or not 0 <= scratch <= _LARGEST_WORKSPACE:
        return Code(executable.key, plan)
    only_enqueues = not (blueprint["sites"] or blueprint["handles"])
    return Code(executable.key, plan, plan.workspace_bytes(scratch), only_enqueues)


def _arguments(launch: JaxLaunch, extents: Shape, shapes: Mapping[int, Shape]) -> list[int]:
    """The words that the handler will make, but for the addresses."""
    arguments = list(extents)
    for index, parameter in enumerate(launch.program.parameters):
        shape = shapes.get(index, (0,) * parameter.type.ndim)
        size = parameter.type.dtype._size_ if index in shapes else 0
        arguments += 0, *shape, *(size * math.prod(shape[k + 1 :]) for k in range(len(shape)))
    return arguments
