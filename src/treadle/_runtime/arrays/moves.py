"""NumPy's ways to make, fill and copy memory, in forms that a capture can take instead.

Code that touches elements only through these and through launches can be captured.
"""

from typing import Any

import numpy as np

from treadle._runtime import recording
from treadle._runtime.arrays import layout
from treadle._runtime.arrays.memory import Memory, Shape, allocate


def scratch(shape: Shape, dtype: Any, zeroed: bool = False) -> Memory:
    if recording.capture():
        return allocate(shape, np.dtype(dtype), None, zeroed)
    return np.zeros(shape, dtype) if zeroed else np.empty(shape, dtype)


def fill(target: Memory, values: Any) -> None:
    """Stores constants, which broadcast. A capture takes them as they are now."""
    if (capture := recording.capture()) is None:
        target[...] = values
    elif target.size:
        capture.keep(values)  # They may be structs, which hold on to arrays.
        capture.fill(target, np.array(values, target.dtype))


def copy(target: Memory, source: Memory) -> None:
    """They have one shape and dtype, and may overlap."""
    if (capture := recording.capture()) is None:
        target[...] = source.copy() if np.may_share_memory(target, source) else source
    elif target.size:
        capture.copy(target, source)


def copied(source: Memory) -> Memory:
    target = scratch(source.shape, source.dtype)
    copy(target, source)
    return target


def reshaped(memory: Memory, shape: Shape) -> Memory:
    """A view if there is one with that shape, and otherwise a copy."""
    if not recording.capture():
        return memory.reshape(shape)
    view = layout.reshaped(memory, shape)
    return copied(memory).reshape(shape) if view is None else view
