"""Compiles a launch, and lowers it to a call of the native handler.

native/core/xla_call.h describes the attribute that is written here.
"""

import enum
import functools
import hashlib
import itertools
import re
import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import jax
import numpy as np
from jax.extend.mlir import ir

from treadle._jax import lending, package, platforms, sharding
from treadle._jax.launch import JaxLaunch
from treadle._jax.registration import SHARDED_TARGET, TARGET, TRACEABLE_TARGET, register_handler
from treadle._jax.shapes import Shape
from treadle._jax.signature import Role

KERNEL_FORMAT, TRACE_FORMAT = 3, 4
_EXTENT_OF_BUFFER = 0xFFFFFFFF


class Source(enum.IntEnum):
    ABSENT = 0
    OPERAND = 1
    UPDATED_OPERAND = 2
    ZEROED_RESULT = 3
    RAW_RESULT = 4


_SOURCES = {
    Role.ABSENT: Source.ABSENT,
    Role.INPUT: Source.OPERAND,
    Role.IN_OUT: Source.UPDATED_OPERAND,
    Role.OUTPUT: Source.ZEROED_RESULT,
}


class Platform(NamedTuple):
    name: str
    compile: Callable[[JaxLaunch, Mapping[int, Shape], bool], platforms.Code]
    target: str = TARGET
    sharded_target: str = SHARDED_TARGET
    traceable_target: str = TRACEABLE_TARGET


CPU, CUDA = Platform("cpu", platforms.code_for_cpu), Platform("cuda", platforms.code_for_cuda)


def lower(platform: Platform, context: Any, *operands: Any, launch: JaxLaunch) -> Any:
    register_handler()
    if launch.has_side_effect and sharding.count_devices(context) > 1:
        again = functools.partial(context.primitive.bind, launch=launch)
        return sharding.lower_on_every_device(again, context, operands)
    call = functools.partial(_call, platform)
    axis = sharding.axis_to_divide(context, launch)
    if axis is None:
        return call(context, operands, launch)
    return sharding.lower_in_groups(call, context, operands, launch, axis)


def _call(
    platform: Platform, context: Any, operands: Sequence[Any], launch: JaxLaunch, groups: int = 0
) -> Any:
    avals = dict(zip(launch.operands, context.avals_in, strict=True))
    avals.update(zip(launch.results, context.avals_out, strict=True))
    parameters = launch.program.parameters
    shapes = {index: aval.shape[: parameters[index].type.ndim] for index, aval in avals.items()}
    code = platform.compile(launch, shapes, groups > 0)
    if code.workspace:
        shape = (groups, code.workspace) if groups else (code.workspace,)
        workspace = jax.core.ShapedArray(shape, np.dtype(np.uint8))
        context = context.replace(avals_out=[*context.avals_out, workspace])
    aliases = {
        launch.operands.index(index): launch.results.index(index)
        for index in launch.indices(Role.IN_OUT)
    }
    is_exported = context.module_context.lowering_parameters.for_export
    if not is_exported and (loan := lending.table_loan([launch.program])):
        context.module_context.add_keepalive(loan)
    target = platform.sharded_target if groups else platform.target
    # An exported call runs Python when it is first met.
    if code.only_enqueues and not (groups or is_exported):
        target = platform.traceable_target
    rule = jax.ffi.ffi_lowering(
        target,
        operand_output_aliases=aliases,
        has_side_effect=launch.has_side_effect,
        extra_attributes=sharding.attributes(context, groups) if groups else None,
    )
    buffers = [shapes[index] for index in launch.operands + launch.results]
    key, content = code.key, b""
    if is_exported:
        dense = platforms.dense_launch(launch, shapes)
        content = package.content_of(launch.program, dense, platform.name)
        key = hashlib.sha256(content).hexdigest()
    encoded = encode_attribute(launch, key, buffers, content)
    # XLA names the instruction after its location, and JAX's profiler shows that name.
    with ir.Location.name(label(launch.program.name)):
        results: Any = rule(context, *operands, launch=encoded)
    return list(results)[: len(launch.results)]


def label(kernel: str) -> str:
    return re.sub(r"\W", "_", kernel, flags=re.ASCII)


def refuse_platform(context: Any, *operands: Any, launch: JaxLaunch) -> NoReturn:
    refuse(f"kernel `{launch.program.name}`", context)


def refuse(subject: str, context: Any) -> NoReturn:
    names = context.platforms or context.module_context.platforms
    raise NotImplementedError(
        f"{subject} runs only on the CPU and on CUDA, but JAX is compiling it "
        f"for {' and '.join(name for name in names if name not in ('cpu', 'cuda'))}; put its "
        "arguments on `jax.devices('cpu')[0]`, or set JAX_PLATFORMS=cpu"
    )


def encode_attribute(
    launch: JaxLaunch, key: str, buffers: Sequence[Shape], content: bytes
) -> bytes:
    """`buffers` has the shapes of the operands and results, in which symbolic extents are found.

    `content` is the package's, and is empty unless the program is exported.
    """
    sources = [_SOURCES[role] for role in launch.roles]
    extents = launch.batch + launch.extents
    for index, _, shape in launch.outputs():
        if (
            index in launch.program.filled
            and shape == extents[: len(shape)]
            and 0 not in launch.extents
        ):
            sources[index] = Source.RAW_RESULT
    numbers = [number for extent in launch.extents for number in _encode_extent(extent, buffers)]
    types = [parameter.type for parameter in launch.program.parameters]
    parameters = [(x, type.ndim, type.dtype._size_) for x, type in zip(sources, types, strict=True)]
    return attribute(KERNEL_FORMAT, launch.program.name, key, numbers, parameters, content)


def attribute(
    format: int,
    name: str,
    key: str,
    extents: Sequence[int],
    parameters: Sequence[tuple[Source, int, int]],
    content: bytes,
) -> bytes:
    numbers = *extents, len(parameters), *itertools.chain(*parameters)
    call = _sized(name.encode()) + _sized(key.encode()) + _pack(*numbers)
    return _pack(format) + _sized(content and package.pack(content, call)) + call


def _encode_extent(extent: Any, buffers: Sequence[Shape]) -> tuple[int, ...]:
    """Only a derivative has a symbolic extent: it was a batch axis, so some array has it too."""
    if not jax.export.is_symbolic_dim(extent):
        return (extent,)
    position = next(k for k, shape in enumerate(buffers) if extent in shape)
    return _EXTENT_OF_BUFFER, position, buffers[position].index(extent)


def _pack(*numbers: int) -> bytes:
    return struct.pack(f"<{len(numbers)}I", *numbers)


def _sized(data: bytes) -> bytes:
    return _pack(len(data)) + data
