"""Gives out the ids that kernels check, and the memory that their records name.

A launch on another thread, or one that JAX has queued, may still be reading when an id's owner
grows or dies. So memory that kernels have been told of is never unmapped: its pages go back to the
system, and its addresses wait for another owner. Such a launch reads nonsense, but cannot crash.

Finalisers run at any moment, so this module takes no lock, and relies on atomic deque operations.
"""

import itertools
import mmap
import weakref
from collections import deque
from typing import Any

import numpy as np

from treadle._ir import handle_table
from treadle._ir.handle_table import RECORD_SIZE, RECORDS
from treadle._library.handles import block_word
from treadle._runtime import recording
from treadle._runtime.arrays import moves

# So that an id survives JAX's 32-bit integers. A record that reaches this is not used again.
_LAST_ID = 2**31 - 1
_SMALLEST_LOG = 10

_unused_ids = iter(range(RECORDS, 2 * RECORDS))
_recycled_ids: deque[int] = deque()
_spare_memory: list[deque[mmap.mmap]] = [deque() for _ in range(32)]

# Each record's number changes whenever the record does, so that a tape can tell.
_editions = np.zeros(RECORDS, np.int64)
_next_edition = itertools.count(1)


class Handle:
    """An id and its record, which has the fields of the struct `layout`, and starts as zeros."""

    def __init__(self, layout: Any, **fields: Any) -> None:
        self.id = _take_id()
        self._layout = layout
        self._offset = handle_table.offset_of(self.id)
        with recording.replaced_by(None):  # It exists from now on, even in a capture.
            self.update(**fields, kind=layout.KIND, id=self.id)
        self.release = weakref.finalize(self, _release, self.id)
        self.release.atexit = False

    def update(self, **fields: Any) -> None:
        record = _cells(np.uint8, RECORD_SIZE, self._offset)
        for name, value in fields.items():
            moves.fill(_field(record, self._layout, name), value)
        moves.fill(_editions[self.id % RECORDS :][:1], next(_next_edition))

    def offset_of(self, field: str) -> int:
        return int(self._layout._fields_[field].offset)

    def word_for(self, block: "Block") -> int:
        """What names the block in this record."""
        distance = block.integers.ctypes.data - handle_table.address() - self._offset
        return block_word(distance, len(block.integers))

    def image_header(self, **fields: Any) -> np.ndarray:
        """The int32 words that an image with these fields starts with."""
        record = np.zeros(RECORD_SIZE, np.uint8)
        for name, value in {**fields, "id": self.id, "kind": self._layout.KIND}.items():
            _field(record, self._layout, name)[:] = value
        return record.view(np.int32)

    def memories(self) -> list[np.ndarray]:
        """All that `update` changes."""
        return [_cells(np.uint8, RECORD_SIZE, self._offset), _editions[self.id % RECORDS :][:1]]


def edition(id: int) -> int | None:
    """None unless `id` is alive. A record starts with its id."""
    is_alive = id and _cells(np.uint64, 1, handle_table.offset_of(id))[0] == id
    return int(_editions[id % RECORDS]) if is_alive else None


def mark_moved(id: int) -> None:
    """Until its record is next set, kernels refuse an id whose contents lie in an image."""
    if edition(id) is not None:
        kind = _cells(np.int32, 1, handle_table.offset_of(id) + 8)
        kind[0] = -abs(kind[0])


def _field(record: np.ndarray, layout: Any, name: str) -> np.ndarray:
    kind, offset = layout._fields_[name]
    return np.frombuffer(record, kind._numpy_, kind._length_, offset)


def _cells(dtype: Any, count: int, offset: int) -> np.ndarray:
    return np.frombuffer(handle_table.memory, dtype, count, offset)


def _take_id() -> int:
    try:
        return _recycled_ids.popleft()
    except IndexError:
        if id := next(_unused_ids, 0):
            return id
    raise RuntimeError(f"at most {RECORDS} objects with an `id` can be alive; delete some")


def _release(id: int) -> None:
    _cells(np.uint8, RECORD_SIZE, handle_table.offset_of(id))[:] = 0
    if id + RECORDS <= _LAST_ID:
        _recycled_ids.append(id + RECORDS)


class Block:
    """Room for at least `length` int32 values."""

    def __init__(self, length: int) -> None:
        log = max((length - 1).bit_length(), _SMALLEST_LOG)
        try:
            memory = _spare_memory[log].pop()
        except IndexError:
            memory = _map(4 << log)
        self.integers = np.frombuffer(memory, np.int32)
        weakref.finalize(self, _retire, memory, log).atexit = False


def _map(size: int) -> mmap.mmap:
    try:
        return mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    except OSError as error:
        raise MemoryError(f"cannot allocate {size:,} bytes: {error.strerror}") from None


def _retire(memory: mmap.mmap, log: int) -> None:
    memory.madvise(mmap.MADV_DONTNEED)
    _spare_memory[log].append(memory)
