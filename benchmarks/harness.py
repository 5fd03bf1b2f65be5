"""Times a workload on several engines, each in a process of its own, one at a time."""

import multiprocessing
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.answers import find_fault
from benchmarks.engines import Engine, current_engine
from benchmarks.gpu.workloads import WORKLOADS as GPU_WORKLOADS
from benchmarks.language import wp
from benchmarks.workload import Trial, Workload
from benchmarks.workloads import WORKLOADS

# Thread pools spin for a while after their last job, which would slow the next engine down.
_PAUSE_SECONDS = 0.03


class Method(NamedTuple):
    """Engines take turns, so that a slow spell of the machine cannot fall on one alone."""

    rounds: int
    turn_seconds: float
    small: bool

    def size_of(self, workload: Workload) -> int:
        return workload.small_size if self.small else workload.size


@dataclass
class Outcome:
    """How one engine did on one workload."""

    times: list[float] = field(default_factory=list)
    fault: str | None = None
    excused_fault: str | None = None
    """What is wrong with a peer's answer, where the workload lets its time stand."""
    remark: str = ""
    cost: float | None = None
    """Its time over that of its own baseline, such as a gradient's forward pass."""

    @property
    def seconds(self) -> float | None:
        """The best time. A failure has none."""
        return None if self.fault else min(self.times)


class Worker:
    """An engine's process, which keeps its compiled kernels under `cache`."""

    def __init__(self, engine: Engine, cache: Path) -> None:
        self.engine = engine
        self._cache = cache
        self._process: ProcessPoolExecutor | None = None

    def call(self, function: Callable, *arguments: object) -> Any:
        self._process = self._process or ProcessPoolExecutor(
            max_workers=1,
            mp_context=multiprocessing.get_context("spawn"),
            initializer=self.engine.adopt,
            initargs=(self._cache,),
        )
        return self._process.submit(function, *arguments).result()

    def stop(self) -> None:
        """Ends the process. The next call starts another."""
        if self._process:
            self._process.shutdown()
        self._process = None


@contextmanager
def workers_for(engines: Sequence[Engine]) -> Iterator[list[Worker]]:
    with tempfile.TemporaryDirectory(prefix="treadle-benchmarks-") as cache:
        workers = [Worker(engine, Path(cache, engine.name)) for engine in engines]
        try:
            yield workers
        finally:
            for worker in workers:
                worker.stop()


def compare(
    workload: Workload, expected: Sequence[np.ndarray], workers: Sequence[Worker], method: Method
) -> dict[str, Outcome]:
    """The outcomes, by engine name, for the engines that can run the workload."""
    outcomes = {w: Outcome() for w in workers if w.engine.package in workload.packages}

    def take_turns(function: Callable, *arguments: object) -> Iterator[tuple[Worker, Any]]:
        for worker, outcome in outcomes.items():
            if outcome.fault:
                continue
            try:
                result = worker.call(function, *arguments)
            except Exception as error:
                # The cause is the traceback from the engine's process, unless that crashed.
                outcome.fault = str(error.__cause__ or error).strip('\n"')
                worker.stop()
            else:
                yield worker, result

    def check(worker: Worker, answers: Sequence[np.ndarray]) -> None:
        fault = find_fault(answers, expected, workload.tolerance, worker.engine.exact_sums)
        if workload.peers_may_be_wrong and worker.engine.is_peer:
            outcomes[worker].excused_fault = outcomes[worker].excused_fault or fault
        else:
            outcomes[worker].fault = fault

    for worker, answers in take_turns(_warm_up, workload.name, method.size_of(workload)):
        check(worker, answers)
    for _ in range(method.rounds):
        for worker, times in take_turns(_measure, method.turn_seconds):
            outcomes[worker].times += times
    for worker, answers in take_turns(_answers):
        check(worker, answers)
    for worker, (remark, cost) in take_turns(_remark):
        outcomes[worker].remark, outcomes[worker].cost = remark, cost
    return {worker.engine.name: outcome for worker, outcome in outcomes.items()}


# The rest runs in an engine's process.

_trial: Trial


def _warm_up(name: str, size: int) -> Sequence[np.ndarray]:
    global _trial
    _trial = (GPU_WORKLOADS if current_engine().on_gpu else WORKLOADS)[name].prepare(size)
    _trial.measure()
    if current_engine().package == "treadle":
        wp.finish_compiling()  # A large program starts on drafts.
    return _trial.answers()


def _remark() -> tuple[str, float | None]:
    return _trial.remark(), _trial.cost()


def _measure(seconds: float) -> list[float]:
    time.sleep(_PAUSE_SECONDS)
    end = time.perf_counter() + seconds
    times = [_trial.measure()]
    while time.perf_counter() < end:
        times.append(_trial.measure())
    return times


def _answers() -> Sequence[np.ndarray]:
    return _trial.answers()
