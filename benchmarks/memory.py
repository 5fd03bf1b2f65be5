"""Watches this process's memory."""

import re
from collections.abc import Callable
from pathlib import Path


def peak_growth(run: Callable[[], object]) -> int | None:
    """The most bytes by which this process's resident memory rose during `run`. Linux only."""

    def peak() -> int:
        return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])

    try:
        Path("/proc/self/clear_refs").write_text("5")  # Lowers the peak to the present size.
    except OSError:
        return None
    before = peak()
    run()
    return max(peak() - before, 0)
