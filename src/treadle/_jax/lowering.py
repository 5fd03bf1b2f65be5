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
from treadle._jax.launch import Launch
from treadle._jax.shapes import Shape
from treadle._jax.signature import Role
from treadle._pipeline import CONFORMS, Variant, compile_program, short_row_limit

TARGET = "treadle_launch"
_FORMAT = 1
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
        TARGET, operand_output_aliases=aliases, has_side_effect=launch.has_side_effect
    )
    buffers = [shapes[index] for index in launch.operands + launch.results]
    attribute = encode_attribute(launch, executable.key, buffers)
    return rule(context, *operands, launch=attribute)


def refuse_platform(context: Any, *operands: Any, launch: Launch) -> NoReturn:
    platforms = context.platforms or context.module_context.platforms
    raise NotImplementedError(
        f"kernel `{launch.program.name}` runs only on the CPU, but JAX is compiling it for "
        f"{' and '.join(name for name in platforms if name != 'cpu')}; put its arguments on "
        "`jax.devices('cpu')[0]`, or set JAX_PLATFORMS=cpu"
    )


@functools.cache
def register_handler() -> None:
    """Not done on import: a handler that XLA refuses as it starts takes the whole backend down."""
    jax.ffi.register_ffi_target(TARGET, _native.xla_handler(), platform="cpu")


def _variant(launch: Launch, shapes: Mapping[int, Shape]) -> Variant:
    """XLA's buffers are dense, and one that is written overlaps no other."""
    extents = launch.batch + launch.extents
    short_rows = len(extents) > 1 and extents[-1] < short_row_limit()
    layouts = tuple(
        CONFORMS if short_rows and shapes.get(index) == extents else 0
        for index in range(len(launch.roles))
    )
    return Variant(len(extents), short_rows, layouts, overlaps=())


def encode_attribute(launch: Launch, key: str, buffers: Sequence[Shape] = ()) -> bytes:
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
    return _pack(_FORMAT) + _pack_text(launch.program.name) + _pack_text(key) + _pack(*numbers)


def _encode_extent(extent: Any, buffers: Sequence[Shape]) -> tuple[int, ...]:
    """Only a derivative has a symbolic extent: it was a batch axis, so some array has it too."""
    if not jax.export.is_symbolic_dim(extent):
        return (extent,)
    position = next(k for k, shape in enumerate(buffers) if extent in shape)
    return _EXTENT_OF_BUFFER, position, buffers[position].index(extent)


def _pack(*numbers: int) -> bytes:
    return struct.pack(f"<{len(numbers)}I", *numbers)


def _pack_text(text: str) -> bytes:
    encoded = text.encode()
    return _pack(len(encoded)) + encoded
