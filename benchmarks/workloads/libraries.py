"""Newton and `warp-nn`, unmodified. `python -m benchmarks.libraries` also times first steps."""

import functools
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.answers import Tolerance
from benchmarks.language import ENGINE, wp
from benchmarks.libraries.cases import CASES, Case
from benchmarks.workload import Trial, Workload, timed


@functools.cache
def _cache_for_answers() -> tempfile.TemporaryDirectory:
    """The cases share most of their kernels, which Warp takes minutes to compile."""
    return tempfile.TemporaryDirectory(prefix="treadle-benchmarks-")


@dataclass(frozen=True, kw_only=True)
class LibraryStep(Workload):
    case: Case

    def prepare(self, size: int) -> Trial:
        program = self.case.make(size)
        program.step()
        answer = program.answer().copy()
        if ENGINE.package == "treadle":
            wp.finish_compiling()
        return Trial(timed(program.step), lambda: [answer])

    def expected(self, size: int) -> Sequence[np.ndarray]:
        """What the first step gives on Warp."""
        return [self.case.answer("warp", size, Path(_cache_for_answers().name))]


WORKLOADS = [
    LibraryStep(
        name=case.name,
        description=case.description,
        case=case,
        size=case.size,
        small_size=case.small_size,
        # The answers are small displacements, so a position's last place is much of one.
        tolerance=Tolerance(2e-3),
        packages=("treadle", "warp"),
    )
    for case in CASES.values()
    if case.name != "newton-mujoco"  # It needs an older MuJoCo Warp than the other rows.
]
