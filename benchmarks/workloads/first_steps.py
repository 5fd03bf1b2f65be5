"""`benchmarks.first_step`, in a new process with an empty cache, and then in another."""

import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.language import ENGINE
from benchmarks.scripts import report_of
from benchmarks.workload import Trial, Workload
from benchmarks.workloads import humanoids


@dataclass(frozen=True, kw_only=True)
class FirstStep(Workload):
    way: str
    script: str = "benchmarks.first_step"

    def prepare(self, size: int) -> Trial:
        cold, warm = [], []
        command = "-m", self.script, self.way, str(size)
        # Installed packages come with bytecode. The warm-up writes it for a checkout.
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}

        def measure() -> float:
            with tempfile.TemporaryDirectory(prefix="treadle-benchmarks-") as cache:
                variables = environment | ENGINE.environment(Path(cache))
                for runs in cold, warm:
                    runs.append(report_of(*command, cwd=Path(__file__).parents[2], env=variables))
            return cold[-1]["seconds"]

        def best(runs: list[dict], figure: str = "seconds") -> float:
            return min(run[figure] for run in runs)

        def remark() -> str:
            text = f"{best(warm):.2f} s with a warm cache, {best(warm) / best(cold):.0%} of cold"
            if ENGINE.package == "treadle":
                text += f"; all optimised after {best(cold, 'optimised'):.1f} s"
            return text

        return Trial(measure, lambda: [np.array(x[-1]["answer"]) for x in (cold, warm)], remark)

    def expected(self, size: int) -> Sequence[np.ndarray]:
        return 2 * [humanoids.Worlds(humanoids.HUMANOID, size).on_the_c_engine(1)]


WORKLOADS = [
    FirstStep(
        name=name,
        description=f"the first step of 512 humanoids, {how}, with an empty cache",
        way=way,
        size=512,
        small_size=11,
        tolerance=humanoids.TOLERANCE,
        packages=("treadle", "warp"),
    )
    for name, way, how in [
        ("first-step-eager", "eager", "launched from Python"),
        ("first-step-mjx", "mjx", "under MJX and jax.jit"),
    ]
]
