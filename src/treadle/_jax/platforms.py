"""What differs between the CPU and CUDA when a launch becomes a custom call."""

import itertools
import math
import struct
from collections.abc import Callable, Mapping
from typing import NamedTuple

import jax

from treadle import _native
from treadle._gpu import linking
from treadle._jax.launch import JaxLaunch
from treadle._jax.shapes import Shape
from treadle._jax.targets import SHARDED_TARGET, TARGET, TRACEABLE_TARGET
from treadle._pipeline.compiling import DenseLaunch, compiled_for_cpu, compiled_for_gpu


class Code(NamedTuple):
    key: str  # Under which the handler finds the plan.
    plan: _native.Plan | _native.CudaPlan
    needs: _native.CudaNeeds | None = None  # On a GPU, if the shapes are known.


class Platform(NamedTuple):
    name: str
    compile: Callable[[JaxLaunch, Mapping[int, Shape]], Code]
    target: str = TARGET
    sharded_target: str = SHARDED_TARGET
    traceable_target: str = TRACEABLE_TARGET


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
    plan = linking.link(executable)
    if any(map(jax.export.is_symbolic_dim, itertools.chain(extents, *shapes.values()))):
        return Code(executable.key, plan)
    words = _arguments(launch, extents, shapes)
    return Code(executable.key, plan, plan.needs(struct.pack(f"={len(words)}q", *words)))


def _arguments(launch: JaxLaunch, extents: Shape, shapes: Mapping[int, Shape]) -> list[int]:
    """The words that the handler will make, but for the addresses."""
    arguments = list(extents)
    for index, parameter in enumerate(launch.program.parameters):
        shape = shapes.get(index, (0,) * parameter.type.ndim)
        size = parameter.type.dtype._size_ if index in shapes else 0
        arguments += 0, *shape, *(size * math.prod(shape[k + 1 :]) for k in range(len(shape)))
    return arguments


CPU, CUDA = Platform("cpu", code_for_cpu), Platform("cuda", code_for_cuda)
