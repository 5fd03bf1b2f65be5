"""Where the time goes, kernel by kernel. The native runner times launches: core/profile.h."""

import contextlib
import contextvars
import dataclasses
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Self

from treadle import _native, _progress
from treadle._scopes import Scope, Undo

_Totals = dict[tuple[str, str], tuple[int, int]]

# For each open profile, the kernels' names and times of compiling. Appending needs no lock.
_compile_logs: dict[int, list[tuple[str, float]]] = {}
_is_timing = contextvars.ContextVar("is_timing", default=False)

_MOST_NAMED = 3


def _row_name(kernel: str) -> str:
    """A derivative is named for the passes that made it, which is more than a table needs."""
    return kernel.replace("the transpose of the tangent of ", "the gradient of ")


@contextlib.contextmanager
def compile_timer(kernel: str, has_compiled: Callable[[], bool] = lambda: True) -> Iterator[None]:
    """Charges the block to compiling `kernel`, unless an enclosing one is charged already, or
    `has_compiled` then says that the code was at hand. A terminal shows it if it takes long."""
    if not _compile_logs or _is_timing.get():
        with _progress.shown(_row_name(kernel)):
            yield
        return
    start = time.perf_counter()
    try:
        _is_timing.set(True)
        with _progress.shown(_row_name(kernel)):
            yield
    finally:
        _is_timing.set(False)
        milliseconds = 1e3 * (time.perf_counter() - start)
        if has_compiled():
            for log in list(_compile_logs.values()):
                log.append((_row_name(kernel), milliseconds))


@dataclasses.dataclass(frozen=True)
class KernelTime:
    """The launches of the kernels with one name, on one device."""

    name: str
    device: str
    calls: int
    total_ms: float


class profile(Scope["profile"]):
    """Times every kernel that runs during a `with` block, on any thread, and prints a table.

    It sees launches from Python, graphs and tapes, and inside jitted JAX functions. On a GPU, each
    launch waits for its end meanwhile.

    Args:
        print: Whether to print the table when the block ends. `str()` gives it too.
    """

    kernels: list[KernelTime]
    """After the block, `name`, `device`, `calls` and `total_ms` for each kernel, longest first."""

    compile_ms: dict[str, float]
    """After the block, the time that compiling each kernel took, longest first."""

    def __init__(self, *, print: bool = True) -> None:
        self._prints = print
        self.kernels, self.compile_ms = [], {}

    def _undoing(self) -> Undo:
        if id(self) in _compile_logs:
            raise RuntimeError("this profile is open already; make another to nest them")
        return self._close

    def _begin(self) -> Self:
        _wait_for_jax()
        self._before = _launch_totals()
        _compile_logs[id(self)] = []
        _native.count_profiles(_compile_logs)
        return self

    def _close(self) -> None:
        _compile_logs.pop(id(self), None)
        _native.count_profiles(_compile_logs)

    def _end(self, has_failed: bool) -> None:
        if not has_failed:
            _wait_for_jax()
        log = _compile_logs[id(self)]
        self._close()
        self.kernels = sorted(_since(self._before), key=lambda kernel: -kernel.total_ms)
        compiling: dict[str, float] = {}
        for name, milliseconds in log:
            compiling[name] = compiling.get(name, 0.0) + milliseconds
        self.compile_ms = dict(sorted(compiling.items(), key=lambda item: -item[1]))
        if self._prints:
            print(self)

    def __str__(self) -> str:
        lines = _table(self.kernels) if self.kernels else ["No kernel ran."]
        if self.compile_ms:
            parts = [f"{name} {ms:.1f}" for name, ms in self.compile_ms.items()]
            named = ", ".join(parts[:_MOST_NAMED])
            if len(parts) > _MOST_NAMED:
                named += ", ..."
            lines.append(f"Compiling took another {sum(self.compile_ms.values()):.1f} ms: {named}")
        return "\n".join(lines)


def _launch_totals() -> _Totals:
    return {
        (_row_name(name), "cpu" if ordinal < 0 else f"cuda:{ordinal}"): (calls, nanoseconds)
        for name, ordinal, calls, nanoseconds in _native.launch_totals()
    }


def _since(before: _Totals) -> Iterator[KernelTime]:
    for key, (calls, nanoseconds) in _launch_totals().items():
        old_calls, old_nanoseconds = before.get(key, (0, 0))
        if calls > old_calls:
            yield KernelTime(*key, calls - old_calls, (nanoseconds - old_nanoseconds) / 1e6)


def _table(kernels: list[KernelTime]) -> list[str]:
    whole = sum(kernel.total_ms for kernel in kernels) or 1.0
    rows = [("kernel", "device", "calls", "total ms", "mean us", "share")]
    rows += [
        (name, device, f"{calls:,}", f"{ms:.3f}", f"{1e3 * ms / calls:.1f}", f"{ms / whole:.1%}")
        for name, device, calls, ms in map(dataclasses.astuple, kernels)
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map("{:{}{}}".format, row, "<<>>>>", widths)) for row in rows]


def _wait_for_jax() -> None:
    """JAX runs programs in the background, so one could fall on the wrong side of the block."""
    # Asking for arrays would start the backend. And on XLA's threads, waiting could never end.
    bridge = sys.modules.get("jax._src.xla_bridge")
    has_started = getattr(bridge, "backends_are_initialized", lambda: False)()
    if not has_started or threading.current_thread() is not threading.main_thread():
        return
    for array in sys.modules["jax"].live_arrays():
        with contextlib.suppress(RuntimeError, ValueError):  # Its owner will hear of a failure.
            array.block_until_ready()
