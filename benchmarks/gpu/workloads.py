"""The launches of the CPU's benchmark, timed on the device, and three that price determinism."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import workloads as on_cpu
from benchmarks.language import ENGINE, wp
from benchmarks.workload import Launch, Problem, Trial, Workload, kernel_arguments
from benchmarks.workloads.compaction import compact

TWINS = Path(__file__).with_name("twins.cu")
_BLOCK = 256


@dataclass(frozen=True, kw_only=True)
class GpuLaunch(Workload):
    launch: Launch

    def prepare(self, size: int) -> Trial:
        # Filling this keeps the device busy while the host queues the launch behind it.
        ballast = 1024 if size == self.small_size else 1 << 30
        prepare = _with_cupy if ENGINE.package == "cupy" else _with_kernel
        trial = prepare(self.launch.kernel, self.launch.seeded_problem(size), ballast)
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
    cleared = [*outputs, wp.empty(ballast, dtype=wp.uint8)]
    start, end = (wp.Event(enable_timing=True) for _ in range(2))

    def measure() -> float:
        for array in cleared:
            array.zero_()
        wp.record_event(start)
        wp.launch(kernel, dim=problem.dim, inputs=inputs, outputs=outputs)
        wp.record_event(end)
        return wp.get_event_elapsed_time(start, end) / 1e3

    return Trial(measure, lambda: [output.numpy() for output in outputs])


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


def _of_1m(original: str, name: str, description: str) -> GpuLaunch:
    launch = on_cpu.WORKLOADS[original]
    return _on_gpu(replace(launch, name=name, description=description, size=1 << 20))


SECTIONS = {title: list(map(_on_gpu, on_cpu.SECTIONS[title])) for title in on_cpu.KERNEL_SECTIONS}
SECTIONS["determinism"] = [
    _of_1m("histogram-64k", "sums-64k", "1M values into 65,536 cells; aim: 0.33× native or more"),
    _of_1m("histogram-1", "sums-1", "1M values into one cell; aim: over 1× native"),
    _of_1m("compaction", "slots", "half of 1M threads take a slot; aim: 0.33× native or more"),
]
WORKLOADS = {workload.name: workload for section in SECTIONS.values() for workload in section}
