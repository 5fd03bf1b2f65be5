"""Shares memory on a GPU with other libraries, by DLPack or the CUDA array interface.

NumPy makes and takes the capsules, which it does without looking at the elements.
"""

import contextlib
import sys
import weakref
from typing import Any

import numpy as np

from treadle import _native
from treadle._arrays import capsules
from treadle._arrays.capsules import DLPACK_CPU, device_in
from treadle._arrays.gpu_memory import GpuMemory
from treadle._devices.devices import Gpu, gpu_at

DLPACK_CUDA, _DLPACK_MANAGED = 2, 13
_NO_STREAM, _LEGACY_STREAM = -1, 1
_TAKES_VERSIONS = np.lib.NumpyVersion(np.__version__) >= "2.1.0"


def is_gpu(dlpack_device: Any) -> bool:
    return dlpack_device[0] in (DLPACK_CUDA, _DLPACK_MANAGED)


def library_of(source: object) -> str:
    return type(source).__module__.partition(".")[0]


def _stream_number(gpu: Gpu) -> int:
    return gpu.stream.cuda_stream or _LEGACY_STREAM


def _foreign_stream(gpu: Gpu, number: int) -> _native.CudaStream:
    return _native.CudaStream(gpu._native, handle=0 if number == _LEGACY_STREAM else number)


def _order(gpu: Gpu, first: _native.CudaStream, then: _native.CudaStream) -> None:
    """`first` is not being captured, so the host must wait for it if `then` is."""
    if then.is_capturing():
        first.synchronize()
    else:
        first.record(done := _native.CudaEvent(gpu._native))
        then.wait(done)


def _lend(memory: GpuMemory) -> None:
    """A taker may still have work queued on it when it lets go."""
    whole = memory if memory.base is None else memory.base
    if not whole.is_lent and whole.owner is not None:
        whole.is_lent = True
        weakref.finalize(
            whole, whole.device._quarantine.add, whole.owner, whole.nbytes
        ).atexit = False


def on_loan(memory: GpuMemory) -> GpuMemory:
    """Its library does not know of our streams, and may reuse it as soon as it is let go."""
    if not memory.device.is_capturing:
        memory.device._catch_up()
    weakref.finalize(memory, memory.device._give_back, memory.owner).atexit = False
    return memory


def to_capsule(memory: GpuMemory, stream: int | None, **options: Any) -> Any:
    """The consumer's `stream` waits for the current one."""
    gpu = memory.device
    if tuple(options.pop("dl_device", None) or ()) not in ((), (DLPACK_CUDA, gpu.ordinal)):
        raise BufferError(f"the array is on {gpu}; move it with .to() first")
    stream = _LEGACY_STREAM if stream in (None, 0) else stream
    if type(stream) is not int or stream < _NO_STREAM:
        raise TypeError(f"`stream` must be a CUDA stream as an integer, or None, not {stream!r}")
    version = options.get("max_version") if _TAKES_VERSIONS else None
    cells = memory.disguised()
    capsule = capsules.exported(cells, **{"max_version": version} if version else {})
    device_in(capsule)[:] = DLPACK_CUDA, gpu.ordinal
    if stream not in (_NO_STREAM, _stream_number(gpu)):
        gpu.stream._needs_host("exporting an array to another stream")
        _order(gpu, gpu.stream._native, _foreign_stream(gpu, stream))
    _lend(memory)
    return capsule


def capsule_from(source: Any, ordinal: int) -> Any:
    """The current stream waits for the producer's, unless it is being captured."""
    gpu, library = gpu_at(ordinal), library_of(source)
    stream: int | None = _stream_number(gpu)
    if gpu.stream.is_capturing:
        # JAX would take -1 for a stream's handle. Given None, it waits on the host.
        stream = None if library in ("jax", "jaxlib") else _NO_STREAM
    # PyTorch exports only what is on its current device.
    torch = sys.modules.get("torch")
    is_tensor = torch is not None and isinstance(source, torch.Tensor)
    with torch.cuda.device(ordinal) if torch and is_tensor else contextlib.nullcontext():
        try:
            return source.__dlpack__(stream=stream, max_version=(1, 0) if _TAKES_VERSIONS else None)
        except TypeError:  # It is older than that keyword.
            return source.__dlpack__(stream=stream)


def from_capsule(capsule: object, is_immutable: bool) -> GpuMemory:
    says_if_writable = capsules.says_if_writable(capsule)
    device = device_in(capsule)
    kind, ordinal = device
    gpu = gpu_at(ordinal)
    device[:] = DLPACK_CPU, 0
    try:
        owner = [capsules.Importer(lambda **options: capsule).take()]
    finally:
        device[:] = kind, ordinal
    layout = owner[0].ctypes.data, owner[0].shape, owner[0].dtype, owner[0].strides
    is_writable = not is_immutable and (owner[0].flags.writeable or not says_if_writable)
    return on_loan(GpuMemory(gpu, *layout, _Hidden(owner.pop()), is_writable))


class _Hidden:
    """Holds an `ndarray` that must never be printed."""

    __slots__ = ("_held",)

    def __init__(self, held: object) -> None:
        self._held = held


def to_interface(memory: GpuMemory) -> dict[str, Any]:
    _lend(memory)
    return {
        "version": 3,
        "shape": memory.shape,
        "typestr": memory.dtype.str,
        "descr": memory.dtype.descr,
        "data": (memory.address, not memory.flags.writeable),
        "strides": None if memory.flags.c_contiguous else memory.strides,
        "stream": _stream_number(memory.device),
    }


def from_interface(source: Any, default: Gpu) -> GpuMemory:
    """An empty array has no address to tell its device by, and goes to `default`."""
    interface = source.__cuda_array_interface__
    if interface.get("mask") is not None:
        raise ValueError("Treadle's arrays have no masks; fill the masked elements first")
    (address, is_read_only), shape = interface["data"], tuple(interface["shape"])
    dtype = np.dtype(interface["typestr"])
    if dtype.kind == "V" and "descr" in interface:
        dtype = np.lib.format.descr_to_dtype(interface["descr"])
    ordinal = default.ordinal if 0 in shape else default._native.owner_of(address)
    if ordinal is None or ordinal < 0:
        raise ValueError(
            f"the `__cuda_array_interface__` of this {type(source).__name__} gives the address "
            f"{address:#x}, which is on no GPU"
        )
    gpu = gpu_at(ordinal)
    if (stream := interface.get("stream")) not in (None, _stream_number(gpu)):
        _follow(gpu, stream)
    strides = interface.get("strides")
    return on_loan(GpuMemory(gpu, address, shape, dtype, strides, source, not is_read_only))


def _follow(gpu: Gpu, number: int) -> None:
    """Puts the current stream's work after that of another library's stream."""
    ours = gpu.stream._native
    if number == _LEGACY_STREAM and ours.is_capturing():
        return  # To touch it would break the capture, and the graph's launch will wait for it.
    theirs = _foreign_stream(gpu, number)
    if not theirs.is_capturing():
        _order(gpu, theirs, ours)
    elif ours.is_capturing():
        theirs.record(done := _native.CudaEvent(gpu._native))
        ours.wait(done)
    else:
        raise RuntimeError(
            "the array's own stream is being captured, so it has no values yet; make that stream "
            "current with `ScopedStream`, or end the capture"
        )
