"""Runs LLVM: from text to an object file, and from an object file to a function in memory."""

import functools
import itertools
import threading
from collections.abc import Iterable
from typing import Any

from treadle import _native
from treadle._backend import abi
from treadle._backend.target import Target
from treadle._diagnostics import InternalError
from treadle._ir import handle_table

_lock = threading.RLock()
_library_numbers = itertools.count()


@functools.cache
def _llvm() -> Any:
    from llvmlite import binding

    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    return binding


@functools.cache
def _machine(target: Target) -> Any:
    return (
        _llvm()
        .Target.from_triple(target.triple)
        .create_target_machine(target.cpu, target.features, opt=2, reloc="pic", codemodel="small")
    )


def _optimised(text: str, target: Target) -> Any:
    llvm, machine = _llvm(), _machine(target)
    header = f'target triple = "{target.triple}"\ntarget datalayout = "{machine.target_data}"\n'
    try:
        module = llvm.parse_assembly(header + text, llvm.create_context())
        module.verify()
    except RuntimeError as error:
        raise InternalError(f"LLVM refused the generated code: {error}") from None
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    # The code is vectorised and unrolled already.
    options.loop_vectorization = options.slp_vectorization = False
    options.loop_interleaving = options.loop_unrolling = False
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    return module


def object_code(text: str, target: Target) -> bytes:
    with _lock:
        code: bytes = _machine(target).emit_object(_optimised(text, target))
    return code


def assembly(text: str, target: Target) -> str:
    with _lock:
        listing: str = _machine(target).emit_assembly(_optimised(text, target))
    return listing


@functools.cache
def _linker() -> Any:
    # The older linker maps code and constants apart, and aborts if they land over 2 GB apart.
    return _llvm().create_lljit_compiler(use_jit_link=True)


def load(code: bytes, symbols: Iterable[str]) -> Any:
    """A mapping from the symbols to their addresses, which keeps the code in memory."""
    with _lock:
        builder = _llvm().JITLibraryBuilder().add_object_img(code).add_current_process()
        builder.import_symbol(abi.HANDLES, handle_table.address())
        builder.import_symbol(abi.NOTE_ACCESS, _native.NOTE_ACCESS)
        builder.import_symbol(abi.FORGET_ACCESSES, _native.FORGET_ACCESSES)
        for symbol in symbols:
            builder.export_symbol(symbol)
        return builder.link(_linker(), f"k{next(_library_numbers)}")
