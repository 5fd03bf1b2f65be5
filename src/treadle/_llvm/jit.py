"""Runs LLVM: from text to an object file, and from an object file to a function in memory.

Several threads may do so at once, each with a context and a target machine of its own. Each must
hold `compiling` or be a job of `background.py`, so that a fork or an exit can wait for it.
"""

import contextlib
import functools
import itertools
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from treadle import _native
from treadle._diagnostics import InternalError
from treadle._ir import handle_table
from treadle._llvm import abi, half
from treadle._llvm.llvm import PLAIN_LOOPS, SHORTCUT
from treadle._llvm.target import Target, host_target
from treadle._locks import compiling

# A linker never forgets a library's name and tables, so each one gives way to another, and goes
# with the last of its libraries.
_LIBRARIES_PER_LINKER = 64

_library_numbers = itertools.count()
# What `Library` objects have let go of. Only a thread that holds `_linking` may use a linker.
_dropped: list[tuple[Any, Any]] = []
_linking = threading.RLock()

# The calls that take long. They touch nothing but their arguments.
_LONG_CALLS = (
    "LLVMPY_ParseAssembly",
    "LLVMPY_VerifyModule",
    "LLVMPY_RunNewModulePassManager",
    "LLVMPY_TargetMachineEmitToMemory",
)


class _ThisThread(threading.local):
    owns_its_objects = False


_this_thread = _ThisThread()


class _LockForOthers:
    """llvmlite has one lock for all calls. Its other users, such as Numba, still take it."""

    def __init__(self, lock: Any) -> None:
        self._lock = lock

    def __enter__(self) -> None:
        if not _this_thread.owns_its_objects:
            self._lock.__enter__()

    def __exit__(self, *exception: object) -> None:
        if not _this_thread.owns_its_objects:
            self._lock.__exit__(*exception)


@functools.cache
def _llvm() -> Any:
    from llvmlite import binding

    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    if host_target().has_mask_registers or not host_target().triple.startswith("x86"):
        # Unoptimised code would get other instruction selectors. With AVX-512 that one aborts on a
        # call that returns a mask, and AArch64's has never been tested with our vectors.
        binding.set_option("treadle", "-fast-isel=false")
        binding.set_option("treadle", "-global-isel=false")
    for name in _LONG_CALLS:
        with contextlib.suppress(AttributeError):  # In another llvmlite, threads just take turns.
            call = getattr(binding.ffi.lib, name)
            call._lock = _LockForOthers(call._lock)
    return binding


def prepare() -> None:
    """Loads LLVM, which must be done before two threads use it."""
    with compiling:
        _llvm()


@contextlib.contextmanager
def _parsed(text: str, target: Target, level: int) -> Iterator[tuple[Any, Any]]:
    """A module and a target machine. They are freed here, and not by some thread's collector."""
    llvm, text = _llvm(), half.with_conversions(text, target)
    with contextlib.ExitStack() as objects:
        objects.callback(setattr, _this_thread, "owns_its_objects", False)
        _this_thread.owns_its_objects = True
        machine = llvm.Target.from_triple(target.triple).create_target_machine(
            target.cpu, target.features, opt=level, reloc="pic", codemodel="small"
        )
        objects.enter_context(machine)
        context = objects.enter_context(llvm.create_context())
        header = f'target triple = "{target.triple}"\ntarget datalayout = "{machine.target_data}"\n'
        try:
            module = objects.enter_context(llvm.parse_assembly(header + text, context))
            module.verify()
        except RuntimeError as error:
            raise InternalError(f"LLVM refused the generated code: {error}") from None
        yield module, machine


def _optimising(passes: Any) -> Any:
    return passes.getModulePassManager()


def _pruning(passes: Any) -> Any:
    manager = _llvm().create_new_module_pass_manager()
    manager.add_sccp_pass()
    manager.add_simplify_cfg_pass()
    manager.add_global_dead_code_eliminate_pass()
    return manager


def _run(
    module: Any, machine: Any, pipeline: Callable[[Any], Any], vectorises: bool = False
) -> None:
    llvm = _llvm()
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    # Most code is vectorised and unrolled already. Without fast-math flags, no rounding can change.
    options.loop_vectorization = options.slp_vectorization = vectorises
    options.loop_interleaving = options.loop_unrolling = False
    with options, llvm.create_pass_builder(machine, options) as passes:
        manager = pipeline(passes)
        try:
            manager.run(module, passes)
        finally:
            # llvmlite's `close` finds an empty method of the same name first, and frees nothing.
            llvm.newpassmanagers.NewPassManager._dispose(manager)
            manager.detach()


def object_code(text: str, target: Target) -> bytes:
    with _parsed(text, target, level=2) as (module, machine):
        _run(module, machine, _optimising, text.startswith(PLAIN_LOOPS))
        code: bytes = machine.emit_object(module)
    return code


def unoptimised_object_code(text: str, target: Target) -> bytes:
    """In a time that is linear in the text, whatever that holds."""
    with _parsed(text, target, level=0) as (module, machine):
        code: bytes = machine.emit_object(module)
    return code


def draft_object_code(text: str, target: Target) -> bytes:
    """Unoptimised, and without the code that only shortcuts lead to."""
    with _parsed(text.replace(SHORTCUT, "false"), target, level=0) as (module, machine):
        _run(module, machine, _pruning)
        code: bytes = machine.emit_object(module)
    return code


def assembly(text: str, target: Target) -> str:
    with compiling, _parsed(text, target, level=2) as (module, machine):
        _run(module, machine, _optimising, text.startswith(PLAIN_LOOPS))
        listing: str = machine.emit_assembly(module)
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
    with _linking:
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
