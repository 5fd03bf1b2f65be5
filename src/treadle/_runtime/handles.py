"""Gives out the ids that kernels check, and the memory that their records name.

A launch on another thread, or one that JAX has queued, may still be reading when an id's owner
grows or dies. So memory that kernels have been told of is never unmapped: its pages go back to the
system, and its addresses wait for another owner. Such a launch reads nonsense, but cannot crash.

A GPU has a table of its own. The host's then holds just the id, which kernels there refuse.

Finalisers run at any moment, so this module takes no lock, and relies on atomic deque operations.
"""

import contextlib
import itertools
import mmap
import weakref
from collections import defaultdict, deque
from typing import Any

import numpy as np

from treadle._arrays import moves
from treadle._arrays.memory import address_of, at_address
from treadle._devices import recording, streams
from treadle._devices.devices import CPU, Device, Gpu
from treadle._ir import handle_table
from treadle._ir.handle_table import RECORD_SIZE, RECORDS
from treadle._library.handles import block_word

# So that an id survives JAX's 32-bit integers. A record that reaches this is not used again.
_LAST_ID = 2**31 - 1
_SMALLEST_LOG = 10

_unused_ids = iter(range(RECORDS, 2 * RECORDS))
_recycled_ids: deque[int] = deque()
_spare_on_gpu: defaultdict[tuple[Device, int], deque[np.ndarray]] = defaultdict(deque)
# By place in the table, what marks the clearing of a GPU's record.
_clearings: dict[tuple[Device, int], streams.Event] = {}
_spare_memory: list[deque[mmap.mmap]] = [deque() for _ in range(32)]

# Each record's number changes whenever the record does, so that a tape can tell.
_editions = np.zeros(RECORDS, np.int64)
_next_edition = itertools.count(1)


class Handle:
    """An id and its record, which has the fields of the struct `layout`, and starts as zeros."""

    def __init__(self, layout: Any, device: Device = CPU, **fields: Any) -> None:
        self.id = _take_id()
        self._layout = layout
        self._offset = handle_table.offset_of(self.id)
        self._record = _cells(np.uint8, RECORD_SIZE, self._offset)
        # It exists from now on, even in a capture.
        with recording.replaced_by(None), contextlib.ExitStack() as stack:
            if isinstance(device, Gpu):
                moves.fill(_field(self._record, layout, "id"), self.id)
                stack.enter_context(streams.at_once(device))
                self._record = _gpu_record(device, self.id)
                if clearing := _clearings.pop((device, self._offset), None):
                    device.stream.wait_event(clearing)
            self.update(**fields, kind=layout.KIND, id=self.id)
        self.release = weakref.finalize(self, _release, self.id, device)
        self.release.atexit = False

    def update(self, **fields: Any) -> None:
        for name, value in fields.items():
            moves.fill(_field(self._record, self._layout, name), value)
        moves.fill(_editions[self.id % RECORDS :][:1], next(_next_edition))

    def offset_of(self, field: str) -> int:
        return int(self._layout._fields_[field].offset)

    def word_for(self, block: "Block") -> int:
        """What names the block in this record."""
        distance = address_of(block.integers) - address_of(self._record)
        return block_word(distance, len(block.integers))

    def image_header(self, **fields: Any) -> np.ndarray:
        """The int32 words that an image with these fields starts with."""
        record = np.zeros(RECORD_SIZE, np.uint8)
        for name, value in {**fields, "id": self.id, "kind": self._layout.KIND}.items():
            _field(record, self._layout, name)[:] = value
        return record.view(np.int32)

    def memories(self) -> list[np.ndarray]:
        """All that `update` changes."""
        return [self._record, _editions[self.id % RECORDS :][:1]]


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
    cells: np.ndarray = record[offset : offset + kind._size_].view(kind._numpy_)
    return cells


def _cells(dtype: Any, count: int, offset: int) -> np.ndarray:
    return np.frombuffer(handle_table.memory, dtype, count, offset)


def _gpu_record(gpu: Gpu, id: int) -> np.ndarray:
    address = gpu._native.handle_table() + handle_table.offset_of(id)
    return at_address(address, (RECORD_SIZE,), np.dtype(np.uint8), None, None, device=gpu)


def _take_id() -> int:
    try:
        return _recycled_ids.popleft()
    except IndexError:
        if id := next(_unused_ids, 0):
            return id
    raise RuntimeError(f"at most {RECORDS} objects with an `id` can be alive; delete some")


def _release(id: int, device: Device) -> None:
    _cells(np.uint8, RECORD_SIZE, handle_table.offset_of(id))[:] = 0
    if isinstance(device, Gpu):
        device._outside_capture(lambda: _release_on_gpu(id, device))
    else:
        _recycle(id)


def _release_on_gpu(id: int, gpu: Gpu) -> None:
    """Launches that are queued already still find the record."""
    gpu.stream._native.memset(address_of(_gpu_record(gpu, id)), 0, RECORD_SIZE)
    _clearings[gpu, handle_table.offset_of(id)] = gpu.stream.record_event()
    _recycle(id)


def _recycle(id: int) -> None:
    if id + RECORDS <= _LAST_ID:
        _recycled_ids.append(id + RECORDS)


class Block:
    """Room for at least `length` int32 values."""

    def __init__(self, length: int, device: Device = CPU) -> None:
        log = max((length - 1).bit_length(), _SMALLEST_LOG)
        if isinstance(device, Gpu):
            self.integers = _gpu_block(device, log)
            weakref.finalize(self, _spare_on_gpu[device, log].append, self.integers).atexit = False
            return
        try:
            memory = _spare_memory[log].pop()
        except IndexError:
            memory = _map(4 << log)
        self.integers = np.frombuffer(memory, np.int32)
        weakref.finalize(self, _retire, memory, log).atexit = False


def _gpu_block(gpu: Gpu, log: int) -> np.ndarray:
    if _spare_on_gpu[gpu, log] and not gpu.is_capturing:
        gpu._synchronize("building a `HashGrid`")  # Its last owner's work may be on any stream.
        with contextlib.suppress(IndexError):
            return _spare_on_gpu[gpu, log].pop()
    return moves.scratch((1 << log,), np.int32, device=gpu)


def _map(size: int) -> mmap.mmap:
    try:
        return mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    except OSError as error:
        raise MemoryError(f"cannot allocate {size:,} bytes: {error.strerror}") from None


def _retire(memory: mmap.mmap, log: int) -> None:
    memory.madvise(mmap.MADV_DONTNEED)
    _spare_memory[log].append(memory)
