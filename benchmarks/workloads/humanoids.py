"""MuJoCo Warp, unmodified: a step of many humanoids, checked against MuJoCo's C engine."""

import importlib.util
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.answers import Tolerance
from benchmarks.language import ENGINE, wp
from benchmarks.workload import Trial, Workload

STEPS = 12
HUMANOID = "humanoid/humanoid.xml"


class Worlds:
    """Copies of one of the engine's own models, each with velocities of its own."""

    def __init__(self, name: str, count: int, jitter: float = 0.1) -> None:
        import mujoco

        package = Path(importlib.util.find_spec("mujoco_warp").origin).parent
        self.model = mujoco.MjModel.from_xml_path(str(package / "test_data" / name))
        self.start = mujoco.MjData(self.model)
        if self.model.nkey:
            mujoco.mj_resetDataKeyframe(self.model, self.start, 0)
        mujoco.mj_forward(self.model, self.start)
        noise = np.random.default_rng(0).uniform(-jitter, jitter, (count, self.model.nv))
        self.velocities = (self.start.qvel + noise).astype(np.float32)

    def on_the_c_engine(self, steps: int) -> np.ndarray:
        import mujoco

        positions, data = [], mujoco.MjData(self.model)
        for velocity in self.velocities:
            mujoco.mj_copyData(data, self.model, self.start)
            data.qvel = velocity
            mujoco.mj_step(self.model, data, steps)
            positions.append(data.qpos.copy())
        return np.array(positions)

    def in_kernels(self, **capacities: int) -> tuple[Any, Any, Any]:
        """The engine's `step`, and the model and the data that it takes."""
        if ENGINE.package == "treadle":
            wp.as_warp()
        import mujoco_warp

        count = len(self.velocities)
        data = mujoco_warp.put_data(self.model, self.start, nworld=count, **capacities)
        data.qvel.assign(self.velocities)
        return mujoco_warp.step, mujoco_warp.put_model(self.model), data


class Humanoids(Workload):
    def prepare(self, size: int) -> Trial:
        worlds, steps, latest = Worlds(HUMANOID, size), [], []

        def measure() -> float:
            step, model, data = worlds.in_kernels()
            for _ in range(STEPS):
                start = time.perf_counter()
                step(model, data)
                steps.append(time.perf_counter() - start)
            latest[:] = [data.qpos.numpy()]
            return sum(steps[-STEPS:]) / STEPS

        return Trial(measure, lambda: latest, lambda: f"first step {steps[0]:.1f} s")

    def expected(self, size: int) -> Sequence[np.ndarray]:
        return [Worlds(HUMANOID, size).on_the_c_engine(STEPS)]


WORKLOAD = Humanoids(
    name="humanoids",
    description=f"MuJoCo Warp: a step of 512 humanoids, the mean of the first {STEPS}",
    size=512,
    small_size=11,
    # In a few worlds a foot is within rounding of the floor, so engines may differ by a contact.
    tolerance=Tolerance(1e-4, outliers=0.002),
    packages=("treadle", "warp"),
)
