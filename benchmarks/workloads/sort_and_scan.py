"""`radix_sort_pairs` and `array_scan`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from benchmarks.answers import Tolerance
from benchmarks.language import wp
from benchmarks.workload import Trial, Workload, timed, uniform, widened


@dataclass(frozen=True, kw_only=True)
class _OfNumbers(Workload):
    dtype: type
    small_size: int = 203
    packages: tuple[str, ...] = ("treadle", "warp")


class Sort(_OfNumbers):
    def prepare(self, size: int) -> Trial:
        # Twice as long, because the second halves are scratch.
        unsorted = wp.array(np.tile(self._keys(size), 2), dtype=self.dtype)
        indices = wp.array(np.arange(2 * size, dtype=np.int32), dtype=int)
        keys, values = wp.empty_like(unsorted), wp.empty_like(indices)
        sort = timed(lambda: wp.utils.radix_sort_pairs(keys, values, size))

        def measure() -> float:
            wp.copy(keys, unsorted)
            wp.copy(values, indices)
            return sort()

        return Trial(measure, lambda: [keys.numpy()[:size], values.numpy()[:size]])

    def expected(self, size: int) -> Sequence[np.ndarray]:
        keys = self._keys(size)
        order = np.argsort(keys, kind="stable")
        return keys[order], order

    def _keys(self, size: int) -> np.ndarray:
        rng = np.random.default_rng(0)
        if self.dtype is int:
            return rng.integers(0, 2**31, size, np.int32)
        return uniform(rng, -1, 1, size)


class Scan(_OfNumbers):
    def prepare(self, size: int) -> Trial:
        values = wp.array(self._values(size), dtype=self.dtype)
        out = wp.empty_like(values)
        return Trial(timed(lambda: wp.utils.array_scan(values, out)), lambda: [out.numpy()])

    def expected(self, size: int) -> Sequence[np.ndarray]:
        return [widened(self._values(size)).cumsum()]

    def _values(self, size: int) -> np.ndarray:
        values = uniform(np.random.default_rng(0), 0, 10, size)
        return values.astype(np.int32) if self.dtype is int else values


WORKLOADS = [
    Sort(name="sort-int", description="sort 1M pairs by int32 keys", size=10**6, dtype=int),
    Sort(name="sort-float", description="sort 1M pairs by float32 keys", size=10**6, dtype=float),
    Scan(name="scan-int", description="running sums of 2M int32", size=2 * 10**6, dtype=int),
    Scan(
        name="scan-float",
        description="running sums of 2M float32",
        size=2 * 10**6,
        dtype=float,
        tolerance=Tolerance(drift=1e-3),
    ),
]
