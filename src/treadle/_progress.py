"""One line on a terminal, for a compile that lasts: of one kernel, or of a long run of them.

The line lies after the cursor, and is erased whenever the compiler returns. So it never mixes with
what the program prints, even in the middle of a line.
"""

import _thread
import contextlib
import os
import sys
import threading
import time
from collections.abc import Iterator

from treadle import config

_SILENT_SECONDS = 3.0
# Compiles that lie further apart than this are not one run.
_LONGEST_GAP_SECONDS = 1.0
_TICK_SECONDS = 0.25
_LOG_INFO = 20

_ERASE = "\x1b[K"
# Saves the cursor and stops long lines from wrapping, and then undoes both.
_BEFORE, _AFTER = "\x1b7\x1b[?7l", "\x1b[?7h\x1b8"


class _Line:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._open: dict[object, tuple[str, int]] = {}  # A name, and how many kernels are left.
        self._names: set[str] = set()
        self._started_at = self._ended_at = float("-inf")
        self._is_ticking = False
        self._drawn_on: int | None = None

    def open(self, token: object, name: str, left: int) -> None:
        with self._lock:
            if not self._open and time.monotonic() - self._ended_at > _LONGEST_GAP_SECONDS:
                self._started_at, self._names = time.monotonic(), set()
            self._open[token] = name, left
            self._names.add(name)
            self._draw()
            if not self._is_ticking:
                with contextlib.suppress(RuntimeError):  # Python may be exiting.
                    _thread.start_new_thread(self._tick, ())

    def close(self, token: object) -> None:
        with self._lock:
            self._open.pop(token, None)
            self._ended_at = time.monotonic()
            if self._drawn_on is not None and not self._open:
                _write(self._drawn_on, _ERASE)
                self._drawn_on = None

    def _tick(self) -> None:
        with self._lock:
            if self._is_ticking:
                return
            self._is_ticking = True
        while True:
            time.sleep(_TICK_SECONDS)
            with self._lock:
                if not self._open:
                    self._is_ticking = False
                    return
                self._draw()

    def _draw(self) -> None:
        seconds = time.monotonic() - self._started_at
        if seconds < _SILENT_SECONDS or (terminal := _terminal()) is None:
            return
        name, left = next(reversed(self._open.values()))
        doing = f"compiling kernel {len(self._names)}"
        if left:
            doing = f"optimising kernels, {left} to go"
        shown = "".join(filter(str.isprintable, name))
        self._drawn_on = terminal
        _write(terminal, f"{_BEFORE}{_ERASE}treadle: {doing} ({seconds:.0f} s): {shown}{_AFTER}")


def _terminal() -> int | None:
    """Standard error's descriptor, if progress is to be shown there."""
    is_quiet = config.quiet or (isinstance(config.log_level, int) and config.log_level > _LOG_INFO)
    try:
        if not is_quiet and sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
            return sys.stderr.fileno()
    except (AttributeError, OSError, ValueError):  # It may be None, closed or no real file.
        pass
    return None


def _write(terminal: int, text: str) -> None:
    # Not through `sys.stderr`, whose lock a fork or an exit could catch this thread holding.
    with contextlib.suppress(OSError):
        os.write(terminal, text.encode())


_line = _Line()


def _start_afresh() -> None:
    global _line
    _line = _Line()


os.register_at_fork(after_in_child=_start_afresh)


@contextlib.contextmanager
def shown(name: str, left: int = 0) -> Iterator[None]:
    """Encloses work on the kernel called `name`. With `left`, that many are being optimised."""
    if _terminal() is None:
        yield
        return
    line, token = _line, object()
    try:
        line.open(token, name, left)
        yield
    finally:
        line.close(token)
