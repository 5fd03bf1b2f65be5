"""Compiles a launch, and lowers it to a call of the native handler.

native/core/xla_handler.h describes the attribute that is written here.
"""

import enum
import functools
import struct
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import jax

from treadle import _native
from treadle._jax import package, sharding
from treadle._jax.launch import Launch
from treadle._jax.registration import SHARDED_TARGET, TARGET, register_handler
from treadle._jax.shapes import Shape
from treadle._jax.signature import Role
from treadle._pipeline import CONFORMS, Executable, Variant, compile_program, short_row_limit

_FORMAT = 2
_EXTENT_OF_BUFFER = 0xFFFFFFFF


class _Source(enum.IntEnum):
    ABSENT = 0
    OPERAND = 1
    UPDATED_OPERAND = 2
    ZEROED_RESULT = 3
    RAW_RESULT = 4


_SOURCES = {
    Role.ABSENT: _Source.ABSENT,
    Role.INPUT: _Source.OPERAND,
    Role.IN_OUT: _Source.UPDATED_OPERAND,
    Role.OUTPUT: _Source.ZEROED_RESULT,
}


def lower_for_cpu(context: Any, *operands: Any, launch: Launch) -> Any:
    register_handler()
    if launch.has_side_effect and sharding.count_devices(context) > 1:
        again = functools.partial(context.primitive.bind, launch=launch)
        return sharding.lower_on_every_device(again, context, operands)
    axis = sharding.axis_to_divide(context, launch)
    if axis is None:
        return _call(context, operands, launch)
    return sharding.lower_in_groups(_call, context, operands, launch, axis)


def _call(
    context: Any, operands: Sequence[Any], launch: Launch, sharding_attributes: Any = None
) -> Any:
    avals = dict(zip(launch.operands, context.avals_in, strict=True))
    avals.update(zip(launch.results, context.avals_out, strict=True))
    parameters = launch.program.parameters
    shapes = {index: aval.shape[: parameters[index].type.ndim] for index, aval in avals.items()}
    executable = compile_program(launch.program, _variant(launch, shapes))
    _native.register_plan(executable.key, executable.plan)
    aliases = {
        launch.operands.index(index): launch.results.index(index)
        for index in launch.indices(Role.IN_OUT)
    }
    rule = jax.ffi.ffi_lowering(
        SHARDED_TARGET if sharding_attributes else TARGET,
        operand_output_aliases=aliases,
        has_side_effect=launch.has_side_effect,
        extra_attributes=sharding_attributes,
    )
    buffers = [shapes[index] for index in launch.operands + launch.results]
    is_exported = context.module_context.lowering_parameters.for_export
    attribute = encode_attribute(launch, executable, buffers, is_exported)
    return rule(context, *operands, launch=attribute)


def refuse_platform(context: Any, *operands: Any, launch: Launch) -> NoReturn:
    platforms = context.platforms or context.module_context.platforms
    raise NotImplementedError(
        f"kernel `{launch.program.name}` runs only on the CPU, but JAX is compiling it for "
        f"{' and '.join(name for name in platforms if name != 'cpu')}; put its arguments on "
        "`jax.devices('cpu')[0]`, or set JAX_PLATFORMS=cpu"
    )


def _variant(launch: Launch, shapes: Mapping[int, Shape]) -> Variant:
    """XLA's buffers are dense, and one that is written overlaps no other."""
    extents = launch.batch + launch.extents
    short_rows = len(extents) > 1 and extents[-1] < short_row_limit()
    layouts = tuple(
        CONFORMS if short_rows and shapes.get(index) == extents else 0
        for index in range(len(launch.roles))
    )
    return Variant(len(extents), short_rows, layouts, overlaps=())


def encode_attribute(
    launch: Launch, executable: Executable, buffers: Sequence[Shape], is_exported: bool
) -> bytes:
    """`buffers` has the shapes of the operands and results, in which symbolic extents are found."""
    sources = [_SOURCES[role] for role in launch.roles]
    extents = launch.batch + launch.extents
    for index, _, shape in launch.outputs():
        if (
            index in launch.program.filled
            and shape == extents[: len(shape)]
            and 0 not in launch.extents
        ):
            sources[index] = _Source.RAW_RESULT
    numbers = [number for extent in launch.extents for number in _encode_extent(extent, buffers)]
    numbers.append(len(sources))
    for source, parameter in zip(sources, launch.program.parameters, strict=True):
        numbers += source, parameter.type.ndim, parameter.type.dtype._size_
    call = _sized(launch.program.name.encode()) + _sized(executable.key.encode()) + _pack(*numbers)
    return _pack(_FORMAT) + _sized(package.pack(executable, call) if is_exported else b"") + call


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
