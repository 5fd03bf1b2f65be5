"""Gives out the ids that kernels check, and the memory that their records name.

A launch on another thread, or one that JAX has queued, may still be reading when an id's owner
grows or dies. So memory that kernels have been told of is never unmapped: its pages go back to the
system, and its addresses wait for another owner. Such a launch reads nonsense, but cannot crash.

A GPU has a table of its own. The host's then holds just the id, which kernels there refuse.

Finalisers run at any moment, so they take no lock, and rely on atomic deque operations.
"""

import contextlib
import functools
import itertools
import mmap
import random
import threading
import weakref
from collections import defaultdict, deque
from typing import Any

import numpy as np

from treadle._arrays import moves
from treadle._arrays.memory import Memory, address_of, at_address
from treadle._devices import recording, streams
from treadle._devices.devices import Device, Gpu
from treadle._ir import handle_table
from treadle._ir.handle_table import BUILT_AT, CLOCK, RECORD_SIZE, RECORDS

# An id is a number up to this, plus a base. The sum survives JAX's 32-bit integers. A record whose
# number reaches this is not used again.
_LAST_NUMBER = 2**29 - 1
# Each process has its own, so that an id from another is unlikely to name anything here. But the
# ids that are made while JAX traces must repeat, or its programs would never be found in its cache.
_BASE, _BASE_IN_TRACES = random.SystemRandom().randrange(2**29 // RECORDS) * RECORDS, 2**30
_SMALLEST_BLOCK, _HUGE_PAGE = 4096, 2 << 20

_unused_ids = iter(range(RECORDS, 2 * RECORDS))
_recycled_ids: deque[int] = deque()
_spare_on_gpu: defaultdict[tuple[Device, int], deque[Memory]] = defaultdict(deque)
# By place in the table, what marks the clearing of a GPU's record.
_clearings: dict[tuple[Device, int], streams.Event] = {}
_spare_memory: defaultdict[int, deque[mmap.mmap]] = defaultdict(deque)
_builds, _counting = itertools.count(1), threading.RLock()


class Entry:
    """An id and its record, which has the fields of the struct `type`, and starts as zeros."""

    def __init__(self, type: Any, kind: int, device: Device, **fields: Any) -> None:
        number, self._type = _take_id(), type
        self.id = number + (_BASE_IN_TRACES if recording.is_symbolic() else _BASE)
        offset = handle_table.offset_of(self.id)
        self.record = self.on_host = _cells(np.uint8, RECORD_SIZE, offset)
        self._clock = _cells(np.uint64, 1, CLOCK)
        field(self.on_host, type, "id")[:] = self.id
        if isinstance(device, Gpu):
            self.record = _gpu_record(device, self.id)
            self._clock = _gpu_record(device, 0)[CLOCK:][:8].view(np.uint64)
        # It exists from now on, even in a capture.
        with recording.replaced_by(None), contextlib.ExitStack() as stack:
            if isinstance(device, Gpu):
                stack.enter_context(streams.at_once(device))
                if clearing := _clearings.pop((device, offset), None):
                    device.stream.wait_event(clearing)
            for name, value in {**fields, "kind": kind, "id": self.id}.items():
                _store(field(self.record, type, name), value)
        self.release = weakref.finalize(self, _release, number, device)
        self.release.atexit = False

    def advance_clock(self) -> None:
        """Call it just before a build runs."""
        with _counting:
            now = next(_builds)
            _store(self._clock, now)
            _store(self.record[BUILT_AT:].view(np.uint64), now)

    def note_write(self) -> None:
        """A write to what a resource shares is as good as a build."""
        with recording.replaced_by(None):
            self.advance_clock()

    def mark_moved(self) -> None:
        """Until its record is next set, kernels refuse an id whose contents JAX holds."""
        kind = field(self.on_host, self._type, "kind")
        kind[0] = -abs(kind[0])


def field(record: Memory, type: Any, name: str) -> Memory:
    member, offset = type._fields_[name]
    cells: Memory = record[offset : offset + member._size_].view(member._numpy_)
    return cells


def _store(cells: Memory, value: Any) -> None:
    """On the host it waits for no loan, as no program that is under way depends on this."""
    if isinstance(cells, np.ndarray):
        cells[:] = value
    else:
        moves.fill(cells, value)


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
    _cells(np.uint8, CLOCK, handle_table.offset_of(id))[:] = 0
    if isinstance(device, Gpu):
        device._outside_capture(lambda: _release_on_gpu(id, device))
    else:
        _recycle(id)


def _release_on_gpu(id: int, gpu: Gpu) -> None:
    """Launches that are queued already still find the record."""
    gpu.stream._native.memset(address_of(_gpu_record(gpu, id)), 0, CLOCK)
    _clearings[gpu, handle_table.offset_of(id)] = gpu.stream.record_event()
    _recycle(id)


def _recycle(id: int) -> None:
    if id + RECORDS <= _LAST_NUMBER:
        _recycled_ids.append(id + RECORDS)


def block(length: int, dtype: Any, device: Device) -> Memory:
    """Room for at least `length` elements: a power of two of them."""
    length = 1 << (max(length, _SMALLEST_BLOCK // dtype._size_) - 1).bit_length()
    size, shape = length * dtype._size_, (min(length, 2**31 - 1), *dtype._shape_)
    if isinstance(device, Gpu):
        whole = _gpu_block(device, size)
        address = address_of(whole)
        spare = functools.partial(_spare_on_gpu[device, size].append, whole)
    else:
        try:
            mapping = _spare_memory[size].pop()
        except IndexError:
            mapping = _map(size)
        address = address_of(np.frombuffer(mapping, np.uint8))
        spare = functools.partial(_retire, mapping)
    return at_address(address, shape, dtype._numpy_, None, spare, device=device)


def _gpu_block(gpu: Gpu, size: int) -> Memory:
    if _spare_on_gpu[gpu, size] and not gpu.is_capturing:
        gpu._synchronize("building a resource")  # Its last owner's work may be on any stream.
        with contextlib.suppress(IndexError):
            return _spare_on_gpu[gpu, size].pop()
    return moves.scratch((size,), np.uint8, device=gpu)


def _map(size: int) -> mmap.mmap:
    try:
        mapping = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    except OSError as error:
        raise MemoryError(f"cannot allocate {size:,} bytes: {error.strerror}") from None
    # Queries jump about, and would miss the TLB at each step. Not every system has huge pages.
    if size >= _HUGE_PAGE:
        with contextlib.suppress(OSError):
            mapping.madvise(mmap.MADV_HUGEPAGE)
    return mapping


def _retire(memory: mmap.mmap) -> None:
    memory.madvise(mmap.MADV_DONTNEED)
    _spare_memory[len(memory)].append(memory)
