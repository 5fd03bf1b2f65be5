"""Entries written in LLVM text, for testing the native runtime without the compiler."""

import functools
import struct
from typing import NamedTuple

import llvmlite.binding as llvm
import numpy as np

from treadle import _native

# The offsets of native/core/worker.h.
_PROLOGUE = """
  %site = getelementptr i64, ptr %worker, i64 0
  %thread = getelementptr i64, ptr %worker, i64 1
  %values = getelementptr i64, ptr %worker, i64 2
  %sinks = getelementptr i64, ptr %worker, i64 42
  %drain = getelementptr i64, ptr %worker, i64 43
  %print = getelementptr i64, ptr %worker, i64 44
"""


class Entry(NamedTuple):
    address: int
    engine: object  # The code stays loaded as long as this lives.


@functools.cache
def compile_entry(text):
    """Compiles a module that defines `i32 @entry(ptr, i64, i64, ptr)`."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    module = llvm.parse_assembly(text)
    module.verify()
    machine = llvm.Target.from_default_triple().create_target_machine()
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    return Entry(engine.get_function_address("entry"), engine)


def chunk_entry(body, words=0, declarations=""):
    """An entry with `body` as its code.

    That sees `%args`, `%begin`, `%end` and `%worker`, a pointer named for each of the worker's
    fields, and the first `words` argument words, as integers `%w0` … and as pointers `%p0` ….
    """
    loads = "".join(
        f"%at{k} = getelementptr i64, ptr %args, i64 {k}\n"
        f"%w{k} = load i64, ptr %at{k}\n%p{k} = inttoptr i64 %w{k} to ptr\n"
        for k in range(words)
    )
    return compile_entry(
        f"{declarations}\ndefine i32 @entry(ptr %args, i64 %begin, i64 %end, ptr %worker) {{\n"
        f"start:\n{_PROLOGUE}{loads}{body}\n}}"
    )


def thread_entry(body, words=0, declarations=""):
    """As `chunk_entry`, but `body` runs for each thread `%i` in order, and falls off its end."""
    loop = f"""
      br label %each
    each:
      %i = phi i64 [%begin, %start], [%next, %latch]
      {body}
      br label %latch
    latch:
      %next = add i64 %i, 1
      %more = icmp slt i64 %next, %end
      br i1 %more, label %each, label %exit
    exit:
      ret i32 0
    """
    return chunk_entry(loop, words, declarations)


def make_plan(
    entry, rank=1, batch_axes=0, sites=(), granule=1, cost=1.0, serial_axes=0, sinks=(), **options
):
    """A plan of one step."""
    step = _native.Step(entry.address, granule, cost, serial_axes, list(sinks), **options)
    return _native.Plan("probe", rank, batch_axes, [step], list(sites), entry.engine)


def words(*values):
    """An argument block. A NumPy array stands for its address, and a float for its bits."""

    def word(value):
        if isinstance(value, float):
            return struct.pack("d", value)
        return struct.pack(
            "Q", value.ctypes.data if isinstance(value, np.ndarray) else value % 2**64
        )

    return b"".join(map(word, values))
