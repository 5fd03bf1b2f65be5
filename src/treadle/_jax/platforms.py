"""What differs between the CPU and CUDA when a launch becomes a custom call."""

import itertools
import struct
from collections.abc import Callable, Mapping
from typing import NamedTuple

import jax

from treadle import _native
from treadle._functional.launch import PureLaunch
from treadle._functional.shapes import Shape
from treadle._gpu import linking
from treadle._jax.targets import SHARDED_TARGET, TARGET, TRACEABLE_TARGET
from treadle._pipeline.compiling import compiled_for_cpu, compiled_for_gpu


class Code(NamedTuple):
    key: str  # Under which the handler finds the plan.
    plan: _native.Plan | _native.CudaPlan
    needs: _native.CudaNeeds | None = None  # On a GPU, if the shapes are known.


class Platform(NamedTuple):
    name: str
    compile: Callable[[PureLaunch, Mapping[int, Shape]], Code]
    target: str = TARGET
    sharded_target: str = SHARDED_TARGET
    traceable_target: str = TRACEABLE_TARGET


def code_for_cpu(launch: PureLaunch, shapes: Mapping[int, Shape]) -> Code:
    executable = compiled_for_cpu(
        launch.program.on_private_buffers(),
        launch.dense(shapes).cpu_variant(launch.settings),
        launch.settings,
    )
    return Code(executable.key, executable.plan)


def code_for_cuda(launch: PureLaunch, shapes: Mapping[int, Shape]) -> Code:
    extents = launch.batch + launch.extents
    executable = compiled_for_gpu(
        launch.program.on_private_buffers(),
        launch.dense(shapes).gpu_variant(),
        launch.settings,
    )
    plan = linking.link(executable)
    if any(map(jax.export.is_symbolic_dim, itertools.chain(extents, *shapes.values()))):
        return Code(executable.key, plan)
    words = launch.words(shapes)
    return Code(executable.key, plan, plan.needs(struct.pack(f"={len(words)}q", *words)))


CPU, CUDA = Platform("cpu", code_for_cpu), Platform("cuda", code_for_cuda)
