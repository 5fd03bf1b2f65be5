"""What the harness needs from a workload, and the usual kind: one launch of one kernel."""

import importlib
import inspect
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from benchmarks.answers import Tolerance
from benchmarks.engines import KERNEL_PACKAGES
from benchmarks.language import ENGINE, wp


class Trial(NamedTuple):
    """A workload that is ready to run on this process's engine."""

    measure: Callable[[], float]
    """Runs it once and returns the seconds."""
    answers: Callable[[], Sequence[np.ndarray]]
    """The results of the latest run."""
    remark: Callable[[], str] = str
    """Anything else that the runs so far have measured."""
    cost: Callable[[], float | None] = lambda: None
    """Its best time over that of its baseline, if it has one."""


@dataclass(frozen=True, kw_only=True)
class Workload:
    name: str
    description: str
    size: int
    small_size: int
    """Enough to check the answers. Sizes that no SIMD width divides check the most."""
    tolerance: Tolerance = Tolerance()
    packages: tuple[str, ...] = ("treadle", "warp", "numba")
    """The packages that can run it."""
    peers_may_be_wrong: bool = False
    """Whether a peer's wrong answer is only reported beside its time, and does not fail the run."""

    def prepare(self, size: int) -> Trial:
        raise NotImplementedError

    def expected(self, size: int) -> Sequence[np.ndarray]:
        raise NotImplementedError


class Problem(NamedTuple):
    """The arguments of a launch, as NumPy arrays and scalars. Outputs start each run at zero."""

    dim: int | tuple[int, ...]
    inputs: list[Any]
    outputs: list[np.ndarray]


@dataclass(frozen=True, kw_only=True)
class Launch(Workload):
    packages: tuple[str, ...] = KERNEL_PACKAGES
    kernel: Any
    twin: Callable[..., None]
    """The same computation for Numba, with the kernel's parameters."""
    twin_scratch: Callable[[np.ndarray], np.ndarray] | None = None
    """Makes a further argument of the twin from each output, once and off the clock."""
    problem: Callable[[np.random.Generator, int], Problem]
    reference: Callable[..., None]
    """The same computation in NumPy, with the kernel's parameters and floats in float64."""
    flops: Callable[[int, Sequence[np.ndarray]], int] | None = None
    """The float operations that it needs, from the number of threads and the right answers."""
    launches: int = 1
    """Launches in one timing, for those too short to time alone."""

    def prepare(self, size: int) -> Trial:
        if ENGINE.package in ("jax", "taichi"):
            peer = importlib.import_module(f"benchmarks.peers.with_{ENGINE.package}")
            return peer.prepare(self, self.seeded_problem(size))
        return self.prepare_twin(size) if ENGINE.package == "numba" else self.prepare_kernel(size)

    def prepare_kernel(self, size: int) -> Trial:
        problem = self.seeded_problem(size)
        kernel, dim = self.kernel, problem.dim
        inputs, outputs = kernel_arguments(kernel, problem)

        def measure() -> float:
            for output in outputs:
                output.zero_()
            start = time.perf_counter()
            for _ in range(self.launches):
                wp.launch(kernel, dim=dim, inputs=inputs, outputs=outputs)
            return (time.perf_counter() - start) / self.launches

        return Trial(measure, lambda: [output.numpy() for output in outputs])

    def prepare_twin(self, size: int) -> Trial:
        _, inputs, outputs = self.seeded_problem(size)
        scratch = map(self.twin_scratch, outputs) if self.twin_scratch else ()
        twin, arguments = self.twin, (*inputs, *outputs, *scratch)

        def measure() -> float:
            for output in outputs:
                output.fill(0)
            start = time.perf_counter()
            for _ in range(self.launches):
                twin(*arguments)
            return (time.perf_counter() - start) / self.launches

        return Trial(measure, lambda: outputs)

    def expected(self, size: int) -> Sequence[np.ndarray]:
        _, inputs, outputs = self.seeded_problem(size)
        outputs = [widened(output) for output in outputs]
        self.reference(*map(widened, inputs), *outputs)
        return outputs

    def seeded_problem(self, size: int) -> Problem:
        return self.problem(np.random.default_rng(0), size)


def timed(run: Callable[[], object]) -> Callable[[], float]:
    def measure() -> float:
        start = time.perf_counter()
        run()
        return time.perf_counter() - start

    return measure


def against(trial: Trial, baseline: Trial, name: str, decimals: int = 1) -> Trial:
    """Times the two in turn, and remarks on the ratio of their best times."""
    times, baseline_times = [], []

    def measure() -> float:
        # Twice each, so that neither is timed only after the other has emptied the caches.
        baseline_times.extend(baseline.measure() for _ in range(2))
        times.append(min(trial.measure() for _ in range(2)))
        return times[-1]

    def cost() -> float:
        return min(times) / min(baseline_times)

    return Trial(measure, trial.answers, lambda: f"{cost():.{decimals}f}× {name}", cost)


def jitted(function: Callable, arguments: Sequence[Any]) -> Trial:
    import jax

    function, arguments, result = jax.jit(function), jax.device_put(arguments), None

    def measure() -> float:
        nonlocal result
        result = None  # Freed off the clock.
        start = time.perf_counter()
        result = jax.block_until_ready(function(*arguments))
        return time.perf_counter() - start

    return Trial(measure, lambda: [np.asarray(leaf) for leaf in jax.tree.leaves(result)])


def kernel_arguments(
    kernel: Any, problem: Problem, requires_grad: bool = False
) -> tuple[list[Any], list[Any]]:
    """The inputs and the outputs, as the engine's arrays and Python's numbers."""

    def convert(value: np.ndarray, annotation: Any) -> Any:
        if not value.ndim:
            return value.item()
        needs_grad = requires_grad and value.dtype.kind == "f"
        return wp.array(value, dtype=annotation.dtype, requires_grad=needs_grad)

    annotations = inspect.get_annotations(kernel.func).values()
    pairs = zip(problem.inputs + problem.outputs, annotations, strict=True)
    arguments = [convert(value, annotation) for value, annotation in pairs]
    return arguments[: len(problem.inputs)], arguments[len(problem.inputs) :]


def uniform(rng: np.random.Generator, low: float, high: float, *shape: int) -> np.ndarray:
    return rng.uniform(low, high, shape).astype(np.float32)


def zeros(*shape: int, dtype: type = np.float32) -> np.ndarray:
    return np.zeros(shape, dtype)


def widened(value: np.ndarray) -> np.ndarray:
    return value.astype(np.float64) if value.dtype.kind == "f" else value
