"""MuJoCo Warp, unmodified: a step of many humanoids, checked against MuJoCo's C engine."""

import functools
import importlib.util
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.answers import Tolerance
from benchmarks.language import ENGINE, wp
from benchmarks.workload import Trial, Workload, timed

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
        """The final positions. It notes the seconds that the steps took, on one core."""
        import mujoco

        positions, data, self.seconds_in_c = [], mujoco.MjData(self.model), 0.0
        for velocity in self.velocities:
            mujoco.mj_copyData(data, self.model, self.start)
            data.qvel = velocity
            self.seconds_in_c += timed(lambda: mujoco.mj_step(self.model, data, steps))()
            positions.append(data.qpos.copy())
        return np.array(positions)

    def in_mjx(self) -> tuple[Any, Any, Any]:
        """MJX's `step`, its model, and a batch of its data."""
        if ENGINE.package == "treadle":
            wp.as_warp()
        import jax
        from mujoco import mjx

        one = mjx.make_data(self.model, impl="warp", naconmax=24 * len(self.velocities), njmax=64)
        one = one.replace(qpos=jax.numpy.array(self.start.qpos, np.float32))
        data = jax.vmap(lambda qvel: one.replace(qvel=qvel))(self.velocities)
        return mjx.step, mjx.put_model(self.model, impl="warp"), jax.block_until_ready(data)

    def in_kernels(self, **capacities: int) -> tuple[Any, Any, Any]:
        """The engine's `step`, and the model and the data that it takes."""
        if ENGINE.package == "treadle":
            wp.as_warp()
        import mujoco_warp

        count = len(self.velocities)
        data = mujoco_warp.put_data(self.model, self.start, nworld=count, **capacities)
        data.qvel.assign(self.velocities)
        return mujoco_warp.step, mujoco_warp.put_model(self.model), data


@dataclass(frozen=True, kw_only=True)
class Humanoids(Workload):
    in_graph: bool = False

    def prepare(self, size: int) -> Trial:
        worlds, times, times_in_c, latest = Worlds(HUMANOID, size), [], [], []

        def measure() -> float:
            step, model, data = worlds.in_kernels()
            advance = functools.partial(step, model, data)
            if self.in_graph:
                with wp.ScopedCapture() as capture:
                    advance()
                advance = functools.partial(wp.capture_launch, capture.graph)
            times.append(sum(timed(advance)() for _ in range(STEPS)) / STEPS)
            latest[:] = [data.qpos.numpy()]
            worlds.on_the_c_engine(STEPS)
            times_in_c.append(worlds.seconds_in_c / STEPS)
            return times[-1]

        def remark() -> str:
            return f"{min(times_in_c) / min(times):.2f}× as fast as one core of the C engine"

        return Trial(measure, lambda: latest, remark)

    def expected(self, size: int) -> Sequence[np.ndarray]:
        return [Worlds(HUMANOID, size).on_the_c_engine(STEPS)]


# In a few worlds a foot is within rounding of the floor, so engines may differ by a contact.
TOLERANCE = Tolerance(1e-4, outliers=0.002)

WORKLOADS = [
    Humanoids(
        name="humanoids",
        description=f"MuJoCo Warp: a step of 512 humanoids, the mean of the first {STEPS}",
        size=512,
        small_size=11,
        tolerance=TOLERANCE,
        packages=("treadle", "warp"),
    ),
    Humanoids(
        name="humanoids-graph",
        description="the same, replayed from a graph",
        in_graph=True,
        size=512,
        small_size=11,
        tolerance=TOLERANCE,
        packages=("treadle",),
    ),
]
