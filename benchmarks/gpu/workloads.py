"""The launches of the CPU's benchmark, timed on the device, and those that the targets need."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import workloads as on_cpu
from benchmarks.language import ENGINE, wp
from benchmarks.workload import (
    Launch,
    Problem,
    Trial,
    Workload,
    against,
    kernel_arguments,
    uniform,
    zeros,
)
from benchmarks.workloads.compaction import compact

TWINS = Path(__file__).with_name("twins.cu")
_BLOCK = 256


@dataclass(frozen=True, kw_only=True)
class GpuLaunch(Workload):
    launch: Launch
    streams: bool = False
    """Whether to time a copy that moves as many bytes as its arguments have."""

    def prepare(self, size: int) -> Trial:
        # Filling this keeps the device busy while the host queues the launch behind it.
        ballast = 1024 if size == self.small_size else 1 << 30
        prepare = _with_cupy if ENGINE.package == "cupy" else _with_kernel
        trial = prepare(self.launch.kernel, problem := self.launch.seeded_problem(size), ballast)
        if self.streams and not ENGINE.is_peer:
            moved = sum(each.nbytes for each in problem.inputs + problem.outputs)
            return against(trial, _copying(moved, ballast), "the time of a copy", decimals=2)
        return Trial(trial.measure, lambda: self._comparable(trial.answers()))

    def expected(self, size: int) -> Sequence[np.ndarray]:
        return self._comparable(self.launch.expected(size))

    def _comparable(self, outputs: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
        """Native atomics hand out slots in any order."""
        is_ordered_by_chance = self.launch.kernel is compact
        return [np.sort(output) for output in outputs] if is_ordered_by_chance else outputs


def _with_kernel(kernel: Any, problem: Problem, ballast: int) -> Trial:
    wp.set_device("cuda:0")
    inputs, outputs = kernel_arguments(kernel, problem)

    def launch() -> None:
        wp.launch(kernel, dim=problem.dim, inputs=inputs, outputs=outputs)

    measure = _between_events(launch, outputs, ballast)
    return Trial(measure, lambda: [output.numpy() for output in outputs])


def _copying(moved: int, ballast: int) -> Trial:
    """The driver's own copy, which reads half of these bytes and writes the rest."""
    source, target = (wp.zeros(moved // 2, dtype=wp.uint8) for _ in range(2))
    return Trial(_between_events(lambda: wp.copy(target, source), [], ballast), list)


def _between_events(work: Callable, outputs: Sequence[Any], ballast: int) -> Callable[[], float]:
    cleared = [*outputs, wp.empty(ballast, dtype=wp.uint8)]
    start, end = (wp.Event(enable_timing=True) for _ in range(2))

    def measure() -> float:
        for array in cleared:
            array.zero_()
        wp.record_event(start)
        work()
        wp.record_event(end)
        return wp.get_event_elapsed_time(start, end) / 1e3

    return measure


def _with_cupy(kernel: Any, problem: Problem, ballast: int) -> Trial:
    import cupy

    twin: Callable = cupy.RawKernel(TWINS.read_text(), f"twin_{kernel.func.__name__}")
    inputs = [cupy.asarray(value) if value.ndim else value for value in problem.inputs]
    outputs = [cupy.asarray(value) for value in problem.outputs]
    cleared = [*outputs, cupy.empty(ballast, np.uint8)]
    threads = math.prod(np.atleast_1d(problem.dim).tolist())
    arguments = *inputs, *outputs, np.int32(threads), np.int32(len(outputs[0]))
    start, end = cupy.cuda.Event(), cupy.cuda.Event()

    def measure() -> float:
        for array in cleared:
            array.data.memset_async(0, array.nbytes)
        start.record()
        twin((-(-threads // _BLOCK),), (_BLOCK,), arguments)
        end.record()
        end.synchronize()
        return cupy.cuda.get_elapsed_time(start, end) / 1e3

    return Trial(measure, lambda: [output.get() for output in outputs])


def _on_gpu(launch: Launch) -> GpuLaunch:
    return GpuLaunch(
        name=launch.name,
        description=launch.description,
        size=launch.size,
        small_size=launch.small_size,
        tolerance=launch.tolerance,
        packages=("treadle", "warp", "cupy"),
        launch=launch,
    )


def _like(original: str, name: str, description: str, size: int, **changes: Any) -> GpuLaunch:
    launch = on_cpu.WORKLOADS[original]
    return _on_gpu(replace(launch, name=name, description=description, size=size, **changes))


def _sparse(rng: np.random.Generator, n: int) -> Problem:
    cells = rng.integers(16 * n, size=n, dtype=np.int32)
    return Problem(n, [cells, uniform(rng, 0, 1, n)], [zeros(16 * n)])


SECTIONS: dict[str, list[Workload]] = {
    "bandwidth": [
        replace(_like("saxpy", "stream-saxpy", "a x + y over 32M values", 1 << 25), streams=True),
        replace(_like("stencil", "stream-stencil", "diffusion on 320³ cells", 320), streams=True),
    ],
    "determinism": [
        _like("histogram-64k", "sums-dense", "1M values into 65,536 cells", 1 << 20),
        _like("histogram-4m", "sums-sparse", "1M values into 16M cells", 1 << 20, problem=_sparse),
        _like("histogram-1", "sums-1", "1M values into one cell", 1 << 20),
        _like("compaction", "slots", "half of 1M threads take a slot", 1 << 20),
    ],
    "training": list(on_cpu.SECTIONS["training"]),
    **{title: list(map(_on_gpu, on_cpu.SECTIONS[title])) for title in on_cpu.KERNEL_SECTIONS},
}
WORKLOADS = {workload.name: workload for section in SECTIONS.values() for workload in section}
