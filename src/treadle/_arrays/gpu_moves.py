"""Runs fills and copies that involve a GPU. They are queued on its current stream."""

import math
import struct
from typing import Any

import numpy as np

from treadle import _native, _settings
from treadle._arrays import elementwise
from treadle._arrays.gpu_memory import GpuMemory
from treadle._arrays.memory import Memory, address_of, allocate, device_of, is_pinned
from treadle._devices import streams
from treadle._devices.devices import CPU, Device, Gpu
from treadle._gpu import linking
from treadle._kernel import Kernel
from treadle._pipeline import STRIDED, Program, Variant
from treadle._pipeline.compiling import compiled_for_gpu
from treadle._pipeline.memo import memoised
from treadle._types.brain_float import kind_of


@memoised
def _plan(program: Program, settings: _settings.Settings) -> _native.CudaPlan:
    layouts = (STRIDED,) * len(program.parameters)
    return linking.link(compiled_for_gpu(program, Variant(4, False, layouts, ()), settings))


def _run(generic: Kernel, word: int, memories: list[GpuMemory], *values: int) -> None:
    """The launchers lie above arrays, so this packs the words itself."""
    first, settings = memories[0], _settings.in_force
    plan = _plan(elementwise.typed(generic, np.dtype(f"u{word}"))._program(settings), settings)
    for piece in elementwise.pieces(
        first.shape, [x.strides for x in memories], first.itemsize, word
    ):
        words = list(piece.shape)
        for memory, offset, strides in zip(memories, piece.offsets, piece.strides, strict=True):
            words += memory.address + offset, *piece.shape, *strides
        packed = struct.pack(f"={len(words)}q{len(values)}Q", *words, *values)
        plan.run(packed, first.device.stream._native)


def fill(target: Any, values: Any) -> None:
    """Stores constants, which broadcast."""
    gpu = target.device
    if not target.size:
        return
    values = np.asarray(values, target.dtype)
    pattern = set(values.tobytes()) if values.size == 1 else ()
    if target.flags.c_contiguous and len(pattern) == 1:
        (byte,) = pattern
        gpu.stream._native.memset(target.address, byte, target.nbytes)
    elif values.size == 1 and kind_of(values.dtype) != "V":
        _run(
            elementwise.fill_words,
            target.itemsize,
            [target],
            int.from_bytes(values.tobytes(), "little"),
        )
    elif gpu.stream.is_capturing:
        with streams.at_once(gpu):
            constants = moved(values, gpu)
        if capture := gpu._taker():
            capture.keep(constants)
        copy(target, np.broadcast_to(constants, target.shape))
    else:
        values = values.copy() if is_pinned(values) else values
        copy(target, values if values.shape == target.shape else _spread(values, target))


def _spread(values: Memory, target: Any) -> Any:
    return np.broadcast_to(moved(values, target.device), target.shape)


def moved(source: Any, device: Device) -> Any:
    """A dense copy."""
    target = allocate(source.shape, source.dtype, None, zeroed=False, device=device)
    copy(target, source)
    return target


def fetched(source: Any, what: str) -> Memory:
    """A dense copy on the host, after all the work on its GPU."""
    source.device._synchronize(what)
    copied: Memory = moved(source, CPU)
    return copied


def copy(target: Any, source: Any) -> None:
    """They have one shape and dtype and may overlap, and at least one is on a GPU."""
    there, here = device_of(target), device_of(source)
    if not target.size:
        return
    if there is here and np.may_share_memory(target, source):
        source = moved(source, here)
    if target.flags.c_contiguous and source.flags.c_contiguous:
        _copy_dense(target, source)
    elif there is here:
        places = target.address, source.address, *target.strides, *source.strides
        _run(elementwise.copy_words, math.gcd(8, target.itemsize, *places), [target, source])
    elif not source.flags.c_contiguous:
        if here is CPU:
            target.device.stream._needs_host("a copy from a CPU array that is not contiguous")
        copy(target, np.ascontiguousarray(source) if here is CPU else moved(source, here))
    elif there is CPU:
        source.device.stream._needs_host("a copy to a CPU array that is not contiguous")
        target[...] = moved(source, CPU)
    else:
        copy(target, moved(source, there))


def _copy_dense(target: Any, source: Any) -> None:
    there, here, size = device_of(target), device_of(source), target.nbytes
    if isinstance(there, Gpu) and isinstance(here, Gpu) and there is not here:
        return _copy_between(target, source)
    queue = (target if isinstance(target, GpuMemory) else source).device.stream
    queue._native.copy(address_of(target), address_of(source), size)
    if there is here or queue.is_capturing or is_pinned(target if there is CPU else source):
        return
    # The driver has finished with a pageable source, but not with another library's pinned one.
    if there is CPU or queue.device._native.owner_of(address_of(source)) is not None:
        queue._native.synchronize()


def _copy_between(target: GpuMemory, source: GpuMemory) -> None:
    """In order on both devices' streams, so that neither side can be used too soon."""
    there, here = target.device, source.device
    for gpu in there, here:
        gpu.stream._needs_host("a copy between two GPUs")
    there.stream.wait_stream(here.stream)
    there.stream._native.copy_between(
        target.address, there._native, source.address, here._native, target.nbytes
    )
    here.stream.wait_stream(there.stream)
