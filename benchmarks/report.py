"""The text that the benchmark prints: the machine, the method, and a table of times and ratios."""

import os
import platform
import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import geometric_mean

import treadle
from benchmarks.engines import CORES, Engine
from benchmarks.harness import Method, Outcome
from benchmarks.workload import Workload

Outcomes = Mapping[str, Outcome]
"""By the engine's name."""
Results = Mapping[str, Outcomes]
"""By the workload's name."""

_NAME_WIDTH = 19
_CELL_WIDTH = 10


def preamble(engines: Sequence[Engine], method: Method, explanation: str | None = None) -> str:
    """`explanation` describes the method, if that is not the usual one."""
    entries = {
        "machine": (
            f"{_processor()}, {CORES} cores, {platform.system()} {platform.machine()}, "
            f"Python {platform.python_version()}, load average {os.getloadavg()[0]:.1f}"
        ),
        **{e.name: f"{e.package} {e.version()}: {e.description}" for e in engines},
        "method": explanation
        or (
            "Each engine has its own process. After a warm-up they take turns "
            f"({method.rounds} each), repeating the workload for {method.turn_seconds:g} s a turn, "
            "and the best time counts. Outputs are zeroed before each run, off the clock. "
            "The first and last answers are checked against a reference in float64."
        ),
    }
    if engines[0].on_gpu:
        entries["GPU"] = (
            f"{_gpu()}. Events time one launch, which is queued behind a large fill, so that the "
            "cache is cold and the host's overhead is hidden. The host times training rows."
        )
    if len(engines) > 1:
        entries["ratios"] = f"How many times faster {engines[0].name} is than the engine named."
    if method.small:
        entries["sizes"] = "Tiny, whatever the descriptions say, so the times mean little."
    return "\n".join(paragraph(label, text) for label, text in entries.items())


class Table:
    """Formats one line at a time, so that each can be shown as soon as it is measured."""

    def __init__(self, engines: Sequence[Engine]) -> None:
        self._engines = [engine.name for engine in engines]
        self._own = engines[0].name
        # A column of ratios compares the first engine with the fastest of some others.
        self._rivals = {f"vs {name}": [name] for name in self._engines[1:]}
        if len(peers := [engine.name for engine in engines[1:] if engine.is_peer]) > 1:
            self._rivals["vs best"] = peers

    def heading(self, title: str) -> str:
        return line(title.upper(), [*self._engines, *self._rivals])

    def row(self, workload: Workload, outcomes: Outcomes) -> str:
        cells = [_time(outcomes.get(name)) for name in self._engines]
        cells += [times(ratio(outcomes, self._own, rivals)) for rivals in self._rivals.values()]
        remarks = [f"{name}: {each.remark}" for name, each in outcomes.items() if each.remark]
        remarks += [
            f"{name} is WRONG: {each.excused_fault}"
            for name, each in outcomes.items()
            if each.excused_fault
        ]
        return line(workload.name, cells, "; ".join([workload.description, *remarks]))

    def mean(self, label: str, rows: Sequence[Outcomes]) -> str | None:
        """The geometric mean of each column of ratios, unless a wrong answer would skew it."""
        failed = any(each.fault or each.excused_fault for row in rows for each in row.values())
        if failed or len(rows) < 2 or not self._rivals:
            return None
        cells = [""] * len(self._engines)
        for rivals in self._rivals.values():
            ratios = [each for row in rows if (each := ratio(row, self._own, rivals))]
            cells.append(times(geometric_mean(ratios) if ratios else None))
        return line(label, cells)


def ratio(outcomes: Outcomes, engine: str, rivals: Iterable[str]) -> float | None:
    """How many times faster the engine is than the fastest of its rivals."""
    seconds = {name: outcome.seconds for name, outcome in outcomes.items()}
    own = seconds.get(engine)
    best = min(filter(None, map(seconds.get, rivals)), default=None)
    return best / own if own and best else None


def paragraph(label: str, text: str) -> str:
    return textwrap.fill(text, 100, initial_indent=f"{label:11}", subsequent_indent=" " * 11)


def line(label: str, cells: Iterable[str], note: str = "") -> str:
    columns = "".join(f" {cell:>{_CELL_WIDTH}}" for cell in cells)
    return f"{label:{_NAME_WIDTH}}{columns}   {note}".rstrip()


def duration(seconds: float) -> str:
    unit, scale = ("s ", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{figure(seconds * scale)} {unit}"


def times(factor: float | None) -> str:
    return "-" if factor is None else f"{figure(factor)}×"


def figure(number: float) -> str:
    return f"{number:.{0 if number >= 100 else 1 if number >= 10 else 2}f}"


def _time(outcome: Outcome | None) -> str:
    if outcome is None:
        return "-"
    return "FAILED" if outcome.seconds is None else duration(outcome.seconds)


def _gpu() -> str:
    device = treadle.get_device("cuda:0")
    version = ".".join(map(str, treadle.get_cuda_driver_version()))
    return f"{device.name}, sm_{device.arch}, driver for CUDA {version}"


def _processor() -> str:
    path = Path("/proc/cpuinfo")
    text = path.read_text() if path.exists() else ""
    model = re.search(r"^model name\s*: (.+)", text, re.MULTILINE)
    name = model[1] if model else platform.processor() or platform.machine()
    flags = set(text.split())
    simd = next((flag for flag in ("avx512f", "avx2", "sve", "asimd") if flag in flags), None)
    return f"{name} ({simd})" if simd else name
