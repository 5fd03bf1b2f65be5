"""Memory that is fresh, at a given address, or another library's.

On the host it is a NumPy array. On a GPU it is a `GpuMemory`, which has just an array's views.
"""

import math
import weakref
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from treadle import _native
from treadle._arrays import allocators, capsules, gpu_exchange, tracking
from treadle._arrays.gpu_memory import GpuMemory
from treadle._devices import loans, recording
from treadle._devices.devices import CPU, Device, Gpu, get_gpu, is_cuda_available
from treadle._fields.field import Field
from treadle._types.brain_float import kind_of
from treadle._types.jax_values import refuse_tracer
from treadle._types.torch_values import refuse_lazy_tensor

Memory = np.ndarray[Any, Any]
Shape = tuple[int, ...]

# A cache line, the widest SIMD load, and what XLA needs to borrow a buffer.
ALIGNMENT = 64

# Proving that two strided views are disjoint can take very long. Beyond this they may overlap.
_OVERLAP_EFFORT: Any = 10_000


# Their arrays are immutable, which DLPack before version 1.0 has no way to say.
_IMMUTABLE_LIBRARIES = ("jax", "jaxlib", "tensorflow")


def on_gpu(memory: object) -> bool:
    return type(memory) is GpuMemory


def device_of(memory: Any) -> Device:
    return memory.device if type(memory) is GpuMemory else CPU


def is_pinned(memory: Memory) -> bool:
    base: Any = memory
    while isinstance(base, np.ndarray):
        base = base.base
    return isinstance(base, _Borrowed) and isinstance(base._owner, _native.CudaMemory)


def address_of(memory: Memory | GpuMemory) -> int:
    return memory.address if type(memory) is GpuMemory else _native.addresses_of(memory)[0]


def byte_range(shape: Shape, strides: Shape, item_size: int) -> tuple[int, int]:
    """The lowest byte offset from the first element that is used, and one past the highest."""
    if 0 in shape:
        return 0, 0
    low, high = 0, item_size
    for extent, stride in zip(shape, strides, strict=True):
        if stride < 0:
            low += (extent - 1) * stride
        else:
            high += (extent - 1) * stride
    return low, high


def bounds(memory: Memory) -> tuple[int, int]:
    """The lowest address that it uses, and one past the highest."""
    return _native.addresses_of(memory._cells if isinstance(memory, GpuMemory) else memory)[1:]


def may_overlap(a: Memory, b: Memory) -> bool:
    try:
        return bool(np.shares_memory(a, b, _OVERLAP_EFFORT))
    except np.exceptions.TooHardError:
        return True


def repeats_cells(shape: Shape, strides: Shape, item_size: int) -> bool:
    """Whether two indices may name the same bytes."""
    reach = item_size
    for stride, extent in sorted(zip(map(abs, strides), shape, strict=True)):
        if extent > 1 and stride < reach:
            return True
        reach += (extent - 1) * stride
    return False


def before_writing(memory: Memory) -> None:
    if loans.active:
        loans.settle([bounds(memory)])


def allocate(
    shape: Shape,
    dtype: np.dtype[Any],
    strides: Shape | None,
    zeroed: bool,
    device: Device = CPU,
    pinned: bool = False,
) -> Memory:
    """Aligned memory. Zeros come from `calloc`, so untouched pages of a large block are free."""
    if strides is None:
        low, high = 0, math.prod(shape) * dtype.itemsize
    else:
        low, high = byte_range(shape, strides, dtype.itemsize)
    # Leftover bytes would make bools that are neither true nor false, and wild addresses.
    zeroed, size = zeroed or kind_of(dtype) in "bV", high - low
    capture = device._taker() if size else None
    try:
        if isinstance(device, Gpu):
            memory: Memory = _gpu_block(device, size, zeroed).strided(-low, shape, dtype, strides)
        else:
            block = capture.reserve(size + ALIGNMENT) if capture else None
            if block is None and pinned and is_cuda_available():
                block = _pinned_block(size + ALIGNMENT, zeroed)
            elif block is None:
                block = (np.zeros if zeroed else np.empty)(size + ALIGNMENT, np.uint8)
            memory = np.ndarray(shape, dtype, block, -address_of(block) % ALIGNMENT - low, strides)
    except (MemoryError, OSError, OverflowError, ValueError):
        where = f" on {device}" if device.is_cuda else ""
        raise MemoryError(f"cannot allocate {size:,} bytes{where} for the shape {shape}") from None
    if capture:
        capture.allocate(memory, zeroed)
    if size and tracking.is_on() and not recording.is_symbolic():
        place = "pinned" if is_pinned(memory) else device.alias
        tracking.note(memory.base, place, size, f"{dtype.name}{list(shape)}")
    return memory


def _gpu_block(gpu: Gpu, size: int, zeroed: bool) -> GpuMemory:
    if size >= 2**62:
        raise MemoryError
    block = allocators.gpu_bytes(gpu, size)
    if zeroed and size:
        gpu.stream._native.memset(block.address, 0, size)
    return block


def _pinned_block(size: int, zeroed: bool) -> Memory:
    if size >= 2**62:
        raise MemoryError
    owner = _native.cuda_pinned(get_gpu("cuda")._native, size)
    block = at_address(owner.address, (size,), np.dtype(np.uint8), None, None, owner)
    if zeroed:
        block.fill(0)
    return block


def view_at(block: Any, offset: int, like: Memory) -> Memory:
    """A view that is laid out as `like`, and starts `offset` bytes into the dense `block`."""
    if on_gpu(block):
        return cast(Memory, block.strided(offset, like.shape, like.dtype, like.strides))
    return np.ndarray(like.shape, like.dtype, block, offset, like.strides)


class _Borrowed:
    """Shows NumPy some memory, and lives as long as any view of it."""

    def __init__(self, interface: dict[str, Any], owner: object = None) -> None:
        self.__array_interface__ = interface
        self._owner = owner


def at_address(
    address: int,
    shape: Shape,
    dtype: np.dtype[Any],
    strides: Shape | None,
    on_release: Callable[[], object] | None,
    owner: object = None,
    device: Device = CPU,
) -> Memory:
    """Memory that the caller vouches for. `on_release` is called when its last view is gone."""
    if isinstance(device, Gpu):
        if on_release is not None:
            weakref.finalize(owner := _Borrowed({}, owner), on_release)
        return cast(Memory, GpuMemory(device, address, shape, dtype, strides, owner))
    interface = {"shape": shape, "typestr": dtype.str, "strides": strides, "version": 3}
    borrowed = _Borrowed({**interface, "data": (address, False)}, owner)
    memory = np.asarray(borrowed).view(dtype)
    if on_release is not None:
        weakref.finalize(borrowed, on_release)
    return memory


def _is_capsule(value: object) -> bool:
    return type(value).__name__ == "PyCapsule"


def _device_of_producer(source: Any) -> Any:
    if _is_capsule(source):
        return capsules.device_in(source)
    says = hasattr(source, "__dlpack_device__")
    return source.__dlpack_device__() if says else (capsules.DLPACK_CPU, 0)


def _from_dlpack(source: Any) -> Memory:
    refuse_tracer(source)
    refuse_lazy_tensor(source)
    try:
        is_capsule, device = _is_capsule(source), _device_of_producer(source)
        if gpu_exchange.is_gpu(device):
            capsule = source if is_capsule else gpu_exchange.capsule_from(source, device[1])
            is_immutable = is_immutable_by_convention(source)
            return cast(Memory, gpu_exchange.from_capsule(capsule, is_immutable))
        producer = capsules.Importer((lambda **_: source) if is_capsule else source.__dlpack__)
        memory = producer.take()
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise ValueError(
            f"cannot share the memory of this {type(source).__name__}; it must be a concrete "
            f"array on the CPU or a CUDA device, of a type that Treadle has ({error})"
        ) from error
    if is_immutable_by_convention(source):
        memory.flags.writeable = False
    elif not producer.says_if_writable:
        # NumPy assumes the worst, which would rule out every older producer as an output.
        memory = made_writable(memory)
    return memory


def is_immutable_by_convention(source: object) -> bool:
    return gpu_exchange.library_of(source) in _IMMUTABLE_LIBRARIES


def made_writable(memory: Memory) -> Memory:
    if isinstance(memory, GpuMemory):
        return memory.strided(0, memory.shape, memory.dtype, memory.strides, is_writable=True)
    if not memory.size:
        return memory.copy()
    interface = {**memory.__array_interface__, "data": (address_of(memory), False)}
    return np.asarray(_Borrowed(interface, owner=memory)).view(memory.dtype)


def made_read_only(memory: Memory) -> Memory:
    if isinstance(memory, GpuMemory):
        return memory.strided(0, memory.shape, memory.dtype, memory.strides, is_writable=False)
    view = memory.view()
    view.flags.writeable = False
    return view


def borrow(source: object) -> Memory | None:
    """A view of the memory of any library's array, or None if `source` has none to share."""
    if isinstance(source, np.ndarray):
        # A view of our own, since NumPy lets the owner change an array's shape in place.
        return source.view(np.ndarray)
    if on_gpu(source):
        return cast(Memory, source)
    if getattr(source, "_cuda_ordinal", None) is not None:
        return cast(Memory, vars(source)["_memory"])
    if isinstance(source, Field):
        raise TypeError("a field would lose its coordinates here; pass its `.ndarray`")
    if hasattr(source, "__array_interface__") and not isinstance(source, np.generic | type):
        return np.asarray(source)
    if hasattr(type(source), "__dlpack__") or _is_capsule(source):
        return _from_dlpack(source)
    if hasattr(source, "__cuda_array_interface__") and not isinstance(source, type):
        return cast(Memory, gpu_exchange.from_interface(source, get_gpu("cuda")))
    return None
