"""What an engine costs when the kernel itself costs next to nothing."""

import os
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.language import ENGINE, wp
from benchmarks.scripts import report_of
from benchmarks.workload import Trial, Workload
from benchmarks.workloads import saxpy

_THREADS = 16


@wp.kernel
def increment(x: wp.array(dtype=float), out: wp.array(dtype=float)):
    i = wp.tid()
    out[i] = x[i] + 1.0


@wp.func
def spring_force(offset: wp.vec3, rest_length: float):
    return wp.normalize(offset) * (rest_length - wp.length(offset))


class FunctionCall(Workload):
    """One call of a `@wp.func` from Python, out of `size`."""

    def prepare(self, size: int) -> Trial:
        offset, forces = wp.vec3(2.0, 3.0, 6.0), []
        rest_lengths = np.arange(size, dtype=float).tolist()

        def measure() -> float:
            start = time.perf_counter()
            forces[:] = [spring_force(offset, each) for each in rest_lengths]
            return (time.perf_counter() - start) / size

        return Trial(measure, lambda: [np.array([list(each) for each in forces], np.float32)])

    def expected(self, size: int) -> Sequence[np.ndarray]:
        return [np.outer(np.arange(size) - 7.0, [2 / 7, 3 / 7, 6 / 7])]


class JaxLoop(Workload):
    """One call of `jax_kernel`, out of `size` in a jitted loop."""

    def prepare(self, size: int) -> Trial:
        import jax

        call = wp.jax_kernel(increment)
        loop = jax.jit(lambda x: jax.lax.fori_loop(0, size, lambda _, x: call(x)[0], x))
        first = last = jax.numpy.arange(_THREADS, dtype=np.float32)

        def measure() -> float:
            nonlocal last
            start = time.perf_counter()
            last = loop(first).block_until_ready()
            return (time.perf_counter() - start) / size

        return Trial(measure, lambda: [np.asarray(last)])

    def expected(self, size: int) -> Sequence[np.ndarray]:
        return [np.arange(_THREADS, dtype=float) + size]


class FirstResult(Workload):
    """`benchmarks.first_result`, in a new process with an empty cache."""

    def prepare(self, size: int) -> Trial:
        report = {}
        # Installed packages come with bytecode. The warm-up writes it for a checkout.
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}

        def measure() -> float:
            with tempfile.TemporaryDirectory(prefix="treadle-benchmarks-") as cache:
                command = "-m", "benchmarks.first_result", ENGINE.package, str(size)
                variables = environment | ENGINE.environment(Path(cache))
                report.update(report_of(*command, cwd=Path(__file__).parents[2], env=variables))
            return report["seconds"]

        return Trial(measure, lambda: [np.array(report["answer"])])

    def expected(self, size: int) -> Sequence[np.ndarray]:
        return [np.linalg.norm(np.arange(3.0 * size).reshape(size, 3), axis=1)]


WORKLOADS = [
    replace(
        saxpy.WORKLOAD,
        name="launch",
        description=f"saxpy on {_THREADS} values, from Python",
        size=_THREADS,
        small_size=_THREADS,
        flops=None,
        launches=1000,
        packages=("treadle", "warp", "numba"),
    ),
    FunctionCall(
        name="func-call",
        description="a @wp.func of a vec3 and a float, from Python",
        size=1000,
        small_size=30,
        packages=("treadle", "warp"),
    ),
    JaxLoop(
        name="jax-loop",
        description="a call inside lax.fori_loop",
        size=2000,
        small_size=3,
        packages=("treadle", "warp"),
    ),
    FirstResult(
        name="first-result",
        description="import, compile and run, with an empty cache",
        size=1000,
        small_size=10,
    ),
]
