"""The one attribute of a call of the native handler. native/core/xla_call.h has its layout."""

import enum
import io
import itertools
import struct
from collections.abc import Sequence
from typing import Any

import jax

from treadle._functional.launch import PureLaunch
from treadle._functional.shapes import Shape
from treadle._functional.signature import Role
from treadle._jax import package
from treadle._settings import Settings

KERNEL_FORMAT, TRACE_FORMAT = 3, 4
REPORTING_FORMAT, VERDICT_FORMAT, FENCE_FORMAT = 1000, 1001, 1002
DEFERRING_FORMAT, DELIVERY_FORMAT = 1003, 1004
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
_ROLES = {source: role for role, source in _SOURCES.items()} | {Source.RAW_RESULT: Role.OUTPUT}


def of_launch(launch: PureLaunch, key: str, buffers: Sequence[Shape], content: bytes) -> bytes:
    """`buffers` has the shapes of the operands and results, in which symbolic extents are found.

    `content` is the package's, and is empty unless the program is exported.
    """
    sources = [_SOURCES[role] for role in launch.roles]
    for index, _, shape in launch.outputs():
        if launch.is_filled(index, shape):
            sources[index] = Source.RAW_RESULT
    numbers = [number for extent in launch.extents for number in _encode_extent(extent, buffers)]
    types = [parameter.type for parameter in launch.program.parameters]
    parameters = [(x, type.ndim, type.dtype._size_) for x, type in zip(sources, types, strict=True)]
    return encoded(KERNEL_FORMAT, launch.program.name, key, numbers, parameters, content)


def encoded(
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


def bare(format: int) -> bytes:
    return _pack(format)


def with_format(format: int, attribute: bytes) -> bytes:
    """The same work, with another way to tell of its failure."""
    return bare(format) + attribute[len(bare(format)) :]


def call_in(attribute: bytes) -> bytes:
    """What follows the package."""
    reader = io.BytesIO(attribute)
    _read_number(reader)
    _read_sized(reader)
    return reader.read()


def launch_in(
    attribute: bytes, result_shapes: Sequence[Shape], settings: Settings
) -> tuple[PureLaunch, str]:
    """And its platform's name. It must have a package, and no extent may be symbolic."""
    reader = io.BytesIO(attribute)
    if (format := _read_number(reader)) != KERNEL_FORMAT:
        raise package.Refusal(f"this JAX program has format {format}; upgrade Treadle")
    stored, (program,) = package.opened(_read_sized(reader), call_in(attribute))
    _read_sized(reader), _read_sized(reader)  # The name and the key.
    batch = program.batch_axes
    extents = tuple(_read_number(reader) for _ in range(batch, stored["rank"]))
    rows = [[_read_number(reader) for _ in range(3)] for _ in range(_read_number(reader))]
    roles = tuple(_ROLES[Source(source)] for source, _, _ in rows)
    launch = PureLaunch(program, roles, extents, (), settings, result_shapes[0][:batch])
    shapes = [
        shape[batch : program.parameters[index].type.ndim]
        for index, shape in zip(launch.results, result_shapes, strict=False)
        if roles[index] is Role.OUTPUT
    ]
    integers = tuple(map(tuple, stored.get("integers", ())))
    return launch._replace(output_shapes=tuple(shapes), integers=integers), stored["platform"]


def _read_number(reader: io.BytesIO) -> int:
    return int.from_bytes(reader.read(4), "little")


def _read_sized(reader: io.BytesIO) -> bytes:
    return reader.read(_read_number(reader))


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
