"""The memory that exact sums borrow: it should follow the work, not the target or the workers."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from benchmarks.answers import Tolerance
from benchmarks.language import ENGINE, wp
from benchmarks.workload import Trial, Workload, uniform
from benchmarks.workloads.histogram import histogram


@dataclass(frozen=True, kw_only=True)
class Scatter(Workload):
    """Adds to random cells of a target of `size`. Only the cells that are hit count as answers."""

    adds: int
    workers: int | None = None
    packages: tuple[str, ...] = ("treadle", "warp")
    tolerance: Tolerance = Tolerance(error=2e-7, drift=2e-5)

    def prepare(self, size: int) -> Trial:
        bins, weights = self._problem(size)
        hit, totals = np.unique(bins), wp.zeros(size, dtype=float)
        inputs = [wp.array(bins, dtype=int), wp.array(weights, dtype=float), totals]

        def measure() -> float:
            totals.numpy()[hit] = 0
            start = time.perf_counter()
            wp.launch(histogram, dim=len(bins), inputs=inputs)
            return time.perf_counter() - start

        trial = Trial(measure, lambda: [totals.numpy()[hit]])
        return trial if ENGINE.is_peer else self._watching_scratch(trial, 4 * size)

    def _watching_scratch(self, trial: Trial, target_bytes: int) -> Trial:
        from treadle import _native

        def measure() -> float:
            usual = wp.config.num_threads
            wp.config.num_threads = self.workers or usual
            try:
                return trial.measure()
            finally:
                wp.config.num_threads = usual

        def remark() -> str:
            _, peak = _native.scratch_bytes()
            return f"peak scratch {peak / 1e6:.2f} MB, {peak / target_bytes:.2g}× the target"

        _native.release_scratch()
        return Trial(measure, trial.answers, remark)

    def expected(self, size: int) -> Sequence[np.ndarray]:
        bins, weights = self._problem(size)
        return [np.bincount(np.unique(bins, return_inverse=True)[1], weights)]

    def _problem(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        rng, adds = np.random.default_rng(0), min(self.adds, size)
        return rng.integers(size, size=adds, dtype=np.int32), uniform(rng, 0, 1, adds)


WORKLOADS = [
    Scatter(
        name="sparse-adds",
        description="100 adds into 100M cells",
        size=100_000_000,
        small_size=2003,
        adds=100,
    ),
    Scatter(
        name="many-workers",
        description="4M adds into 16M cells, on 64 workers",
        size=1 << 24,
        small_size=2003,
        adds=1 << 22,
        workers=64,
        packages=("treadle",),
    ),
]
