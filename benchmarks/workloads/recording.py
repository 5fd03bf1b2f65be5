"""What it costs to record a long program of tiny launches, which should follow its length."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks import long_callable
from benchmarks.answers import Tolerance
from benchmarks.language import wp
from benchmarks.scripts import report_of
from benchmarks.workload import Trial, Workload

_WIDTH = 4096
_RATE = 1 / 4096


def _in_a_new_process(launches: int) -> dict:
    """The process inherits this one's engine and kernel cache."""
    return report_of("-m", long_callable.__name__, str(launches), cwd=Path(__file__).parents[2])


@dataclass(frozen=True, kw_only=True)
class _Recording(Workload):
    packages: tuple[str, ...] = ("treadle", "warp")
    shortest: int
    """Any larger size is compared with a tenth of itself."""


class LongCallable(_Recording):
    """`benchmarks.long_callable`. Its size is the number of launches."""

    def prepare(self, size: int) -> Trial:
        runs = []

        def measure() -> float:
            runs.append(_in_a_new_process(size))
            return runs[-1]["seconds"]

        def remark() -> str:
            growth = runs[-1]["bytes"]
            memory = "not measured" if growth is None else f"+{growth / 1e6:,.0f} MB"
            if size <= self.shortest:
                return f"peak memory {memory}"
            tenth = min(_in_a_new_process(size // 10)["seconds"] for _ in range(2))
            ratio = min(run["seconds"] for run in runs) / tenth
            return f"{ratio:.1f}× as long as {size // 10:,}, peak memory {memory}"

        return Trial(measure, lambda: [np.array(runs[-1]["answer"])], remark)

    def expected(self, size: int) -> Sequence[np.ndarray]:
        return [np.arange(long_callable.THREADS, dtype=float) + size]


@wp.kernel
def decay(x: wp.array(dtype=float), out: wp.array(dtype=float)):
    i = wp.tid()
    out[i] = x[i] - _RATE * x[i] * x[i]


@wp.kernel
def decay_row(x: wp.array2d(dtype=float), t: int):
    i = wp.tid()
    x[t + 1, i] = x[t, i] - _RATE * x[t, i] * x[t, i]


def _step_on_rows(trajectory: wp.array, t: int) -> None:
    wp.launch(decay, dim=_WIDTH, inputs=[trajectory[t], trajectory[t + 1]])


def _step_on_the_whole(trajectory: wp.array, t: int) -> None:
    wp.launch(decay_row, dim=_WIDTH, inputs=[trajectory, t])


def _start() -> np.ndarray:
    return np.linspace(0.5, 1.5, _WIDTH, dtype=np.float32)


@dataclass(frozen=True, kw_only=True)
class LongTape(_Recording):
    """Records `size` steps, each of which fills a row of a trajectory, and runs them backwards."""

    step: Callable[[wp.array, int], None]
    tolerance: Tolerance = Tolerance(error=1e-4)

    def prepare(self, size: int) -> Trial:
        trial, times = self._trial(size), []

        def measure() -> float:
            times.append(trial.measure())
            return times[-1]

        def remark() -> str:
            if size <= self.shortest:
                return ""
            shorter = self._trial(size // 10)
            tenth = min(shorter.measure() for _ in range(5))
            return f"{min(times) / tenth:.1f}× as long as {size // 10:,}"

        return Trial(measure, trial.answers, remark)

    def _trial(self, steps: int) -> Trial:
        trajectory = wp.zeros((steps + 1, _WIDTH), dtype=float, requires_grad=True)
        trajectory.numpy()[0] = _start()

        def measure() -> float:
            trajectory.numpy()[1:] = 0
            trajectory.grad.zero_()
            trajectory.grad.numpy()[-1] = 1
            start = time.perf_counter()
            with wp.Tape() as tape:
                for t in range(steps):
                    self.step(trajectory, t)
            tape.backward()
            return time.perf_counter() - start

        return Trial(measure, lambda: [trajectory.numpy()[-1], trajectory.grad.numpy()[0]])

    def expected(self, size: int) -> Sequence[np.ndarray]:
        x, slope = _start().astype(float), np.ones(_WIDTH)
        for _ in range(size):
            x, slope = x - _RATE * x * x, slope * (1 - 2 * _RATE * x)
        return [x, slope]


WORKLOADS = [
    *(
        LongCallable(
            name=f"callable-{launches}",
            description=f"jit of a jax_callable of {launches:,} launches, to its first result",
            size=launches,
            small_size=3,
            shortest=400,
        )
        for launches in (400, 4000)
    ),
    *(
        LongTape(
            name=f"tape-{label}-{steps}",
            description=f"record and reverse {steps:,} steps, on {arguments}",
            size=steps,
            small_size=3,
            shortest=200,
            step=step,
        )
        for label, step, arguments in [
            ("rows", _step_on_rows, "x[t] and x[t + 1]"),
            ("whole", _step_on_the_whole, "x and t"),
        ]
        for steps in (200, 2000)
    ),
]
