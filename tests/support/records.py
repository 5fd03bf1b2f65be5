"""Replays records into the native sinks, and works out exactly what the cells should then hold."""

import functools
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from support.exact import exact_sum
from support.native_code import make_plan, thread_entry, words
from support.oracle import assert_same_bits
from support.threads import using_threads
from treadle import _native

PAGE = 4096  # Cells, as in native/core/sums/page.h.
THREAD_COUNTS = (1, 2, 7)


class Records(NamedTuple):
    """Record r combines the row `values[r]` with the cells from `index[r]` on."""

    index: np.ndarray
    values: np.ndarray
    update: str = "add"

    @property
    def rows(self):
        return np.ascontiguousarray(self.values).reshape(len(self.index), -1)

    def scalars(self):
        """The cell and the value of every component."""
        cells = np.asarray(self.index)[:, None] + np.arange(self.rows.shape[1])
        return cells.ravel(), self.rows.ravel()


def page_aligned(values, offset=0):
    """A copy that starts `offset` cells into a page, so that a test knows which paths it takes."""
    room = np.zeros(len(values) + 2 * PAGE, values.dtype)
    start = -(room.ctypes.data // room.itemsize) % PAGE + offset
    room[start : start + len(values)] = values
    return room[start : start + len(values)]


def _append(sink, bits, width):
    count, addresses, values = (3 * sink + k for k in (1, 2, 3))
    copies = "".join(
        f"""
        %from{c}.S = getelementptr [{width} x i{bits}], ptr %p{values}, i64 %i, i64 {c}
        %value{c}.S = load i{bits}, ptr %from{c}.S
        %to{c}.S = getelementptr [1040 x i{bits}], ptr %values.S, i64 {c}, i64 %count.S
        store i{bits} %value{c}.S, ptr %to{c}.S"""
        for c in range(width)
    )
    return f"""
        %has.S = icmp slt i64 %i, %w{count}
        br i1 %has.S, label %append.S, label %done.S
      append.S:
        %all.S = load ptr, ptr %sinks
        %sink.S = getelementptr [7 x i64], ptr %all.S, i64 {sink}
        %count.S = load i64, ptr %sink.S
        %field1.S = getelementptr i64, ptr %sink.S, i64 1
        %field2.S = getelementptr i64, ptr %sink.S, i64 2
        %addresses.S = load ptr, ptr %field1.S
        %values.S = load ptr, ptr %field2.S
        %from.S = getelementptr i64, ptr %p{addresses}, i64 %i
        %address.S = load i64, ptr %from.S
        %to.S = getelementptr i64, ptr %addresses.S, i64 %count.S
        store i64 %address.S, ptr %to.S
        {copies}
        %more.S = add i64 %count.S, 1
        store i64 %more.S, ptr %sink.S
        %full.S = icmp sgt i64 %more.S, 976
        br i1 %full.S, label %drain.S, label %done.S
      drain.S:
        %function.S = load ptr, ptr %drain
        call void %function.S(ptr %worker, i64 {sink})
        br label %done.S
      done.S:
    """.replace(".S", f".{sink}")


# Lets other workers take a share, even of a small job on a busy machine.
_PAUSE = """
    %phase = urem i64 %i, 2048
    %pauses = icmp eq i64 %phase, 0
    br i1 %pauses, label %pause, label %resume
  pause:
    call i32 @usleep(i32 100)
    br label %resume
  resume:
"""


@functools.cache
def _entry(forms, pauses):
    body = "".join(_append(sink, *form) for sink, form in enumerate(forms))
    return thread_entry(_PAUSE * pauses + body, 1 + 3 * len(forms), "declare i32 @usleep(i32)")


def launcher(*sinks, pauses=False):
    """A function that replays pairs of cells and their `Records`, one sink for each pair."""
    specs, forms, arguments = [], [], []
    for cells, records in sinks:
        rows = records.rows
        names = (f"{array.dtype.kind}{8 * array.itemsize}" for array in (cells, rows))
        specs.append(_native.Sink(*names, records.update, rows.shape[1]))
        forms.append((8 * rows.itemsize, rows.shape[1]))
        addresses = cells.ctypes.data + np.asarray(records.index, np.int64) * cells.itemsize
        arguments += [len(rows), addresses, rows]
    plan = make_plan(_entry(tuple(forms), pauses), cost=100.0, sinks=specs)
    return lambda: plan.run(words(max(arguments[::3]), *arguments))


def replay(cells, *streams, threads=1):
    with using_threads(threads):
        launcher(*((cells, records) for records in streams), pauses=threads > 1)()
    return cells


def exact_sums(start, *streams):
    terms = defaultdict(list)
    for records in streams:
        for cell, value in zip(*(array.tolist() for array in records.scalars()), strict=True):
            terms[cell].append(value)
    result = start.copy()
    for cell, values in terms.items():
        result[cell] = exact_sum([start[cell], *values], start.dtype)
    return result


def assert_replay_gives(expected, start, *streams, offset=0):
    for threads in THREAD_COUNTS:
        assert_same_bits(replay(page_aligned(start, offset), *streams, threads=threads), expected)
