"""Runs LLVM: from text to an object file, and from an object file to a function in memory."""

import functools
import itertools
import weakref
from collections.abc import Iterable
from typing import Any

from treadle import _native
from treadle._diagnostics import InternalError
from treadle._ir import handle_table
from treadle._llvm import abi, half
from treadle._llvm.target import Target
from treadle._locks import compiling

# A linker never forgets a library's name and tables, so each one gives way to another, and goes
# with the last of its libraries.
_LIBRARIES_PER_LINKER = 64

_library_numbers = itertools.count()
# What `Library` objects have let go of. Only a thread that holds `compiling` may call LLVM.
_dropped: list[tuple[Any, Any]] = []


@functools.cache
def _llvm() -> Any:
    from llvmlite import binding

    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    return binding


@functools.cache
def _machine(target: Target, level: int = 2) -> Any:
    return (
        _llvm()
        .Target.from_triple(target.triple)
        .create_target_machine(
            target.cpu, target.features, opt=level, reloc="pic", codemodel="small"
        )
    )


def _parsed(text: str, target: Target) -> Any:
    llvm, machine, text = _llvm(), _machine(target), half.with_conversions(text, target)
    header = f'target triple = "{target.triple}"\ntarget datalayout = "{machine.target_data}"\n'
    try:
        module = llvm.parse_assembly(header + text, llvm.create_context())
        module.verify()
    except RuntimeError as error:
        raise InternalError(f"LLVM refused the generated code: {error}") from None
    return module


def _optimised(text: str, target: Target) -> Any:
    llvm, machine, module = _llvm(), _machine(target), _parsed(text, target)
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    # The code is vectorised and unrolled already.
    options.loop_vectorization = options.slp_vectorization = False
    options.loop_interleaving = options.loop_unrolling = False
    passes = llvm.create_pass_builder(machine, options)
    manager = passes.getModulePassManager()
    try:
        manager.run(module, passes)
    finally:
        # llvmlite's `close` finds an empty method of the same name first, and so frees nothing.
        llvm.newpassmanagers.NewPassManager._dispose(manager)
        manager.detach()
    return module


def object_code(text: str, target: Target) -> bytes:
    with compiling:
        code: bytes = _machine(target).emit_object(_optimised(text, target))
    return code


def unoptimised_object_code(text: str, target: Target) -> bytes:
    """In a time that is linear in the text, whatever that holds."""
    with compiling:
        code: bytes = _machine(target, level=0).emit_object(_parsed(text, target))
    return code


def assembly(text: str, target: Target) -> str:
    with compiling:
        listing: str = _machine(target).emit_assembly(_optimised(text, target))
    return listing


@functools.lru_cache(maxsize=1)
def _linker(generation: int) -> Any:
    # The older linker maps code and constants apart, and aborts if they land over 2 GB apart.
    return _llvm().create_lljit_compiler(use_jit_link=True)


class Library:
    """A mapping from symbols to their addresses, which keeps the code in memory."""

    def __init__(self, tracker: Any, linker: Any) -> None:
        self._tracker = tracker
        weakref.finalize(self, _dropped.append, (tracker, linker)).atexit = False

    def __getitem__(self, symbol: str) -> int:
        return int(self._tracker[symbol])


def _unload_dropped() -> None:
    while _dropped:
        tracker, _its_linker = _dropped.pop()
        tracker.close()


def load(code: bytes, symbols: Iterable[str]) -> Library:
    with compiling:
        _unload_dropped()
        builder = _llvm().JITLibraryBuilder().add_object_img(code).add_current_process()
        builder.import_symbol(abi.HANDLES, handle_table.address())
        builder.import_symbol(abi.NOTE_ACCESS, _native.NOTE_ACCESS)
        builder.import_symbol(abi.FORGET_ACCESSES, _native.FORGET_ACCESSES)
        builder.import_symbol("realloc", _native.REALLOC).import_symbol("free", _native.FREE)
        for symbol in symbols:
            builder.export_symbol(symbol)
        number = next(_library_numbers)
        linker = _linker(number // _LIBRARIES_PER_LINKER)
        return Library(builder.link(linker, f"k{number}"), linker)
