"""Warp's timing of work on GPUs, on top of `profile`. As in Warp, it leaves out the CPU's."""

import dataclasses
from collections.abc import Sequence

from treadle._devices import devices
from treadle._devices.devices import Device
from treadle._profiling import profile

__all__ = [
    "TIMING_ALL",
    "TIMING_GRAPH",
    "TIMING_KERNEL",
    "TIMING_KERNEL_BUILTIN",
    "TIMING_MEMCPY",
    "TIMING_MEMSET",
    "TimingResult",
    "timing_begin",
    "timing_end",
    "timing_print",
]

TIMING_KERNEL = 1
TIMING_KERNEL_BUILTIN = 2
TIMING_MEMCPY = 4
TIMING_MEMSET = 8
TIMING_GRAPH = 16
TIMING_ALL = 0xFFFFFFFF


@dataclasses.dataclass
class TimingResult:
    """The milliseconds that all the launches of one kernel took on one GPU."""

    device: Device
    name: str
    filter: int
    elapsed: float


_open: list[tuple[profile, int]] = []


def timing_begin(cuda_filter: int = TIMING_ALL, synchronize: bool = True) -> None:
    """Start to time kernels and graphs on GPUs, but not copies or fills. Calls may nest."""
    if synchronize:
        devices.synchronize()
    _open.append((profile(print=False).__enter__(), cuda_filter))


def timing_end(synchronize: bool = True) -> list[TimingResult]:
    """A result for each kernel that has run on a GPU since `timing_begin`, longest first."""
    if not _open:
        raise RuntimeError("`timing_end` needs a `timing_begin` before it")
    timed, wanted = _open.pop()
    try:
        if synchronize:
            devices.synchronize()
    finally:
        timed.__exit__()
    results = []
    for row in timed.kernels:
        kind = TIMING_GRAPH if row.name == "(graph)" else TIMING_KERNEL
        if row.device != "cpu" and wanted & kind:
            results.append(
                TimingResult(devices.get_device(row.device), row.name, kind, row.total_ms)
            )
    return results


def timing_print(results: Sequence[TimingResult], indent: str = "") -> None:
    """Print a line for each result, and their total."""
    rows = [(x.elapsed, f"{x.device!s:7} | {x.name}") for x in results]
    if not rows:
        print(f"{indent}No activity")
        return
    for elapsed, what in [*rows, (sum(x.elapsed for x in results), "total")]:
        print(f"{indent}{elapsed:12.6f} ms | {what}")
