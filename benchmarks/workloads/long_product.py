"""The gradient of a long loop, each trip of which needs the value that the one before it left.

Keeping every value would take memory in proportion to the trips, and recomputing each from the
start would take time in proportion to their square.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from benchmarks.answers import Tolerance
from benchmarks.language import ENGINE, wp
from benchmarks.memory import peak_growth
from benchmarks.workload import Trial, Workload, against, uniform, widened
from benchmarks.workloads.gradients import taped

_THREADS = 64


@wp.kernel
def compound(stake: wp.array(dtype=float), gain: wp.array(dtype=float), out: wp.array(dtype=float)):
    i = wp.tid()
    own = stake[i]
    product = float(1.0)
    for k in range(gain.shape[0]):
        product *= 1.0 + own * gain[k]
    out[i] = product


@dataclass(frozen=True, kw_only=True)
class Product(Workload):
    """Its size is the number of trips."""

    packages: tuple[str, ...] = ("treadle", "warp")
    peers_may_be_wrong: bool = True
    tolerance: Tolerance = Tolerance(error=1e-3)  # A million float32 roundings add up.

    def prepare(self, size: int) -> Trial:
        trial = self._taped(size)
        if ENGINE.is_peer:
            return trial
        self._taped(1).measure()  # The compiler's memory is not the loop's.
        growth = peak_growth(trial.measure)
        memory = "not measured" if growth is None else f"+{growth / 1e6:.2f} MB"
        trial = against(trial, self._taped(size // 10), f"the time of {size // 10:,} trips")
        return trial._replace(remark=lambda: f"{trial.remark()}, peak memory {memory}")

    def expected(self, size: int) -> Sequence[np.ndarray]:
        stake, gain = map(widened, _problem(size))
        product = np.array([np.prod(1 + own * gain) for own in stake])
        return [product, product * [np.sum(gain / (1 + own * gain)) for own in stake]]

    def _taped(self, trips: int) -> Trial:
        stake, gain = _problem(trips)
        inputs = [wp.array(stake, dtype=float, requires_grad=True), wp.array(gain, dtype=float)]
        out = wp.zeros(_THREADS, dtype=float, requires_grad=True)
        return taped(compound, _THREADS, inputs, out, np.ones(_THREADS, np.float32))


def _problem(trips: int) -> tuple[np.ndarray, np.ndarray]:
    """The gains are scaled to keep the product near 1."""
    rng, largest = np.random.default_rng(0), trips**-0.5
    return uniform(rng, 0.5, 1.5, _THREADS), uniform(rng, -largest, largest, trips)


WORKLOADS = [
    Product(
        name=f"product-{label}",
        description=f"{_THREADS} threads, {trips:,} trips each",
        size=trips,
        small_size=small,
    )
    for label, trips, small in [("100k", 100_000, 103), ("1m", 1_000_000, 1031)]
]
