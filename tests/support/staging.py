"""Sends launches on host arrays through the CUDA path, so that the CPU's tests also test a GPU.

The memory that a launch can reach is copied to the device, with its strides and overlaps. The
launch runs there and on the CPU, the two must agree, and the test goes on with the GPU's results.
"""

import bisect
import contextlib
import ctypes
import functools
import threading
from types import SimpleNamespace

import numpy as np

from support.both_devices import comparison
from support.oracle import assert_same_bits
from treadle import _native
from treadle._arrays import holdings
from treadle._arrays.memory import byte_range
from treadle._diagnostics import CompileError
from treadle._ir import handle_table, ops
from treadle._library.handles import record_type
from treadle._library.hash_grid import Grid
from treadle._pipeline import Variant
from treadle._pipeline.gpu import compile_for_gpu
from treadle._pipeline.memo import memoised
from treadle._runtime import fallbacks, launchers
from treadle._types import ArrayType
from treadle._types.conversion import COMPLAINTS
from treadle._types.structs import holds_arrays

_ALIGNMENT = 256
_native_launcher = launchers._native_launcher
_lock = threading.RLock()

# What the present test has met, and whether its threads race on purpose.
record = SimpleNamespace(ptx=[], refusals=[], compares=True)


def install():
    _stream()
    launchers._native_launcher = lambda program, settings, for_gpu: (
        _native_launcher(program, settings, True) if for_gpu else _Staged(program, settings)
    )
    launchers.native_launcher_of = memoised(launchers._native_launcher)


@functools.cache
def _stream():
    return _native.CudaStream(_native.cuda_device(0))


def _bytes_at(start, end):
    return np.frombuffer((ctypes.c_char * (end - start)).from_address(start), np.uint8)


def _range_of(memory):
    low, high = byte_range(memory.shape, memory.strides, memory.itemsize)
    return memory.ctypes.data + low, memory.ctypes.data + high


class _Mirror:
    """Device copies of ranges of the host's memory. Ranges that overlap share one."""

    def __init__(self, ranges, with_pointers):
        self.ranges, self.with_pointers = [], with_pointers
        for start, end in sorted(each for each in ranges if each[0] < each[1]):
            if self.ranges and start < self.ranges[-1][1]:
                self.ranges[-1] = self.ranges[-1][0], max(end, self.ranges[-1][1])
            else:
                self.ranges.append((start, end))
        self.blocks = [_stream().allocate(b - a + a % _ALIGNMENT) for a, b in self.ranges]
        self.shifts = [
            block.address + start % _ALIGNMENT - start
            for block, (start, _) in zip(self.blocks, self.ranges, strict=True)
        ]
        for (start, end), shift in zip(self.ranges, self.shifts, strict=True):
            data = self._relocated(_bytes_at(start, end).copy(), start, to_device=True)
            _stream().copy(start + shift, data.ctypes.data, end - start)

    def on_device(self, address):
        """What nothing may read, such as an empty array, gets an address that faults."""
        k = bisect.bisect_right(self.ranges, (address, np.inf)) - 1
        return address + self.shifts[k] if k >= 0 and address < self.ranges[k][1] else address

    def _relocated(self, data, start, to_device):
        """Among structs that hold arrays, any word that points into a range is an address."""
        if any(start <= address < start + len(data) for address in self.with_pointers):
            aligned = data[-start % 8 :]
            words = aligned[: len(aligned) // 8 * 8].view(np.int64)
            old = words.copy()
            for (low, high), shift in zip(self.ranges, self.shifts, strict=True):
                here = old if to_device else old - shift
                words[(low <= here) & (here < high)] += shift if to_device else -shift
        return data

    def fetch(self):
        fetched = []
        for (start, end), shift in zip(self.ranges, self.shifts, strict=True):
            data = np.empty(end - start, np.uint8)
            _stream().copy(data.ctypes.data, start + shift, end - start)
            _stream().synchronize()
            fetched.append(self._relocated(data, start, to_device=False))
        return fetched

    def put_back(self, fetched):
        for (start, end), data in zip(self.ranges, fetched, strict=True):
            if not np.array_equal(_bytes_at(start, end), data):  # The rest may be read-only.
                _bytes_at(start, end)[:] = data


class _Handles:
    """The records of the host's handle table, and the blocks that they name."""

    def __init__(self):
        self.table = np.frombuffer(handle_table.memory, np.int64).reshape(handle_table.RECORDS, -1)
        self.blocks = {}
        for row in np.flatnonzero(self.table[:, 0]).tolist():
            for field in "starts", "order", "groups":
                column = record_type(Grid)._fields_[field].offset // 8
                if word := int(self.table[row, column]):
                    start = self.table[row].ctypes.data + (word >> 6)
                    self.blocks[row, column] = start, start + (4 << (word & 63))

    def send(self, mirror):
        table, target = self.table.copy(), _native.cuda_device(0).handle_table()
        for cell, (start, _) in self.blocks.items():
            table[cell] += (mirror.on_device(start) - start - target + self.table.ctypes.data) << 6
        _stream().copy(target, table.ctypes.data, table.nbytes)


class _Fallback(fallbacks.GpuFallback):
    def convert(self, index, argument, ordinal=None):
        return super().convert(index, argument)

    def plan(self, rank, short_rows, lone, large, layouts, overlaps):
        variant = Variant(rank, False, layouts, overlaps, lone)
        record.ptx.append(compile_for_gpu(self._program, variant, self._settings).ptx)
        return super().plan(rank, short_rows, lone, large, layouts, overlaps)


def is_refusal(error):
    return isinstance(error, CompileError) and "on a GPU, " in str(error)


def _outcome(function, *arguments):
    try:
        function(*arguments)
    except Exception as error:
        return error


def _assert_same(gpu, cpu, context):
    for name in gpu.dtype.names or ():
        _assert_same(gpu[name], cpu[name], f"{context}.{name}")
    if not gpu.dtype.names and gpu.tobytes() != cpu.tobytes():
        assert_same_bits(gpu, cpu, context)


class _Staged:
    """Stands in for the native launcher of one program."""

    def __init__(self, program, settings):
        self._program, self._fallback = program, _Fallback(program, settings)
        self._cpu = _native_launcher(program, settings, False)
        self.prepare = self._cpu.prepare
        parameters = launchers._native_parameters(program)
        self._gpu = _native.CudaLauncher(
            parameters, program.watched_pairs(settings.check_races), self._fallback
        )

    def launch(self, dim, inputs, outputs):
        try:
            arguments = self._fallback.arguments(inputs, outputs)
            arrays = {
                k: self._fallback.convert(k, arguments[k])
                for k, (_, type) in enumerate(self._program.parameters)
                if isinstance(type, ArrayType) and arguments[k] is not None
            }
        except COMPLAINTS:
            return self._cpu.launch(dim, inputs, outputs)
        with _lock:
            self._on_both(dim, arguments, arrays)

    def _on_both(self, dim, arguments, arrays):
        program = self._program
        mirror, staged = self._stage(arguments, arrays)
        error = _outcome(self._on_gpu, dim, staged)
        if is_refusal(error):
            record.refusals.append(error)
            self._cpu.launch(dim, arguments, ())
            return
        fetched, expected = mirror.fetch(), {}
        if record.compares and program.exact and not program.prints:
            cpu_error = _outcome(self._cpu.launch, dim, arguments, ())
            if error and not cpu_error:
                raise AssertionError("only the GPU fails") from error
            assert (type(error), str(error)) == (type(cpu_error), str(cpu_error))
            if not error:
                expected = {k: arrays[k]._memory.copy() for k in program.written if k in arrays}
        mirror.put_back(fetched)
        with comparison() if expected else contextlib.nullcontext():
            for k, cpu in expected.items():
                context = f"the GPU differs from the CPU in `{program.parameters[k].name}`"
                _assert_same(arrays[k]._memory, cpu, f"{context} of `{program.name}`")
        if error:
            raise error

    def _on_gpu(self, dim, staged):
        self._gpu.launch(dim, staged, (), _stream())
        _stream().synchronize()

    def _stage(self, arguments, arrays):
        memories = [array._memory for array in arrays.values()]
        holders = [array._memory for array in arrays.values() if holds_arrays(array.dtype)]
        for holder in holders:
            new = [x for x in holdings.held_by(holder) if not any(x is y for y in memories)]
            memories += new
            holders += [x for x in new if x.dtype.names]
        handles = _Handles() if ops.RECORD in self._program.function.ops else None
        ranges = [*map(_range_of, memories), *(handles.blocks.values() if handles else ())]
        mirror = _Mirror(ranges, [holder.ctypes.data for holder in holders])
        if handles:
            handles.send(mirror)
        staged = list(arguments)
        for k, array in arrays.items():
            words = np.frombuffer(array._descriptor, np.int64).copy()
            words[0] = mirror.on_device(int(words[0]))
            staged[k] = SimpleNamespace(
                _array_type_=array._array_type_,
                _writable=array._writable,
                _cuda_ordinal=0,
                _cuda_descriptor=words.tobytes(),
            )
        return mirror, staged
