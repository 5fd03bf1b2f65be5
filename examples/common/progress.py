"""Progress: one line that is redrawn on a terminal, and a few whole lines in a log."""

import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

BAR_WIDTH = 16
LINES_IN_A_LOG = 6


class Progress:
    """Counts up to `total`, inside a `with` block."""

    def __init__(self, label: str, total: int) -> None:
        self.label, self.total, self.done = label, total, 0
        self.start = time.perf_counter()
        self.on_terminal = sys.stdout.isatty()

    def __enter__(self) -> Self:
        if self.on_terminal:
            self._show("")
        return self

    def __exit__(self, *_: object) -> None:
        if self.on_terminal:
            print()

    def advance(self, note: str = "", count: int = 1) -> None:
        before, self.done = self.done, self.done + count
        # Rounding up gives a log the first count, and the last gets a line of its own.
        old, new = (-(-n * (LINES_IN_A_LOG - 1) // self.total) for n in (before, self.done))
        if self.on_terminal or new > old or self.done == self.total:
            self._show(note)

    def _show(self, note: str) -> None:
        count = f"{self.done:{len(str(self.total))}}/{self.total}"
        status = f"{count} {time.perf_counter() - self.start:5.1f} s  {note}".rstrip()
        if self.on_terminal:
            bar = "#" * (BAR_WIDTH * self.done // self.total)
            line = f"{self.label} [{bar:{BAR_WIDTH}}] {status}"
            width = shutil.get_terminal_size().columns - 1  # A line that wraps cannot be redrawn.
            print(f"\r{line[:width]:{width}}", end="", flush=True)
        else:
            print(self.label, status, flush=True)


@contextmanager
def stage(label: str) -> Iterator[None]:
    """For work with no steps to count, such as one call of a jitted function."""
    print(f"{label} ...", end="", flush=True)
    start = time.perf_counter()
    try:
        yield
        print(f" {time.perf_counter() - start:.1f} s", end="")
    finally:
        print(flush=True)
