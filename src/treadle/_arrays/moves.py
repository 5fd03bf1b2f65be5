"""NumPy's ways to make, fill and copy memory, in forms that a GPU or a capture can take.

Code that touches elements only through these and through launches works with either.
"""

from typing import Any

import numpy as np

from treadle import _native
from treadle._arrays import gpu_moves, layout
from treadle._arrays.memory import (
    Memory,
    Shape,
    address_of,
    allocate,
    before_writing,
    device_of,
    on_gpu,
)
from treadle._devices import recording
from treadle._devices.devices import CPU, Device
from treadle._types.brain_float import kind_of

_WORTH_ALL_CORES = 1 << 20  # Bytes.


def is_at_hand(memory: Memory) -> bool:
    """Whether NumPy may use the elements now."""
    return not on_gpu(memory) and not recording.capture()


def needs_host(memory: Any, what: str) -> None:
    """Refuses `what` if work on `memory` is being captured."""
    if on_gpu(memory):
        memory.device._needs_host(what)
    recording.needs_host(what)


def on_host(memory: Memory, what: str) -> Memory:
    """The memory itself, or a copy from its GPU."""
    recording.needs_host(what)
    return gpu_moves.fetched(memory, what) if on_gpu(memory) else memory


def scratch(shape: Shape, dtype: Any, zeroed: bool = False, device: Device = CPU) -> Memory:
    if device is not CPU or recording.capture():
        return allocate(shape, np.dtype(dtype), None, zeroed, device)
    return np.zeros(shape, dtype) if zeroed else np.empty(shape, dtype)


def fill(target: Memory, values: Any) -> None:
    """Stores constants, which broadcast. A capture takes them as they are now."""
    if capture := device_of(target)._taker():
        if target.size:
            capture.keep(values)  # They may be structs, which hold on to arrays.
            capture.fill(target, np.array(values, target.dtype))
    elif on_gpu(target):
        gpu_moves.fill(target, values)
    else:
        before_writing(target)
        target[...] = values


def copy(target: Memory, source: Memory) -> None:
    """They have one shape and dtype, and may overlap."""
    device = device_of(target if on_gpu(target) else source)
    if capture := device._taker():
        if target.size:
            capture.copy(target, source)
        return
    before_writing(target)
    if device is not CPU:
        gpu_moves.copy(target, source)
    elif np.may_share_memory(target, source):
        target[...] = source.copy()
    elif (
        target.nbytes >= _WORTH_ALL_CORES and target.flags.writeable and _are_alike(target, source)
    ):
        _native.copy_bytes(address_of(target), address_of(source), target.nbytes)
    else:
        target[...] = source


def _are_alike(a: Memory, b: Memory) -> bool:
    return (
        (a.shape, a.dtype) == (b.shape, b.dtype) and a.flags.c_contiguous and b.flags.c_contiguous
    )


def differences(a: Memory, b: Memory) -> Memory:
    """Where their bits differ. Both must be at hand."""
    bits = f"{'V' if kind_of(a.dtype) == 'V' else 'u'}{a.itemsize}"
    found: Memory = a.view(bits) != b.view(bits)
    return found


def have_same_bits(a: Memory, b: Memory) -> bool:
    if _are_alike(a, b):
        return _native.are_same_bytes(address_of(a), address_of(b), a.nbytes)
    return not differences(a, b).any()


def copied(source: Memory, device: Device | None = None) -> Memory:
    target = scratch(source.shape, source.dtype, device=device or device_of(source))
    copy(target, source)
    return target


def reshaped(memory: Memory, shape: Shape) -> Memory:
    """A view if there is one with that shape, and otherwise a copy."""
    if is_at_hand(memory):
        return memory.reshape(shape)
    view = layout.reshaped(memory, shape)
    return copied(memory).reshape(shape) if view is None else view
