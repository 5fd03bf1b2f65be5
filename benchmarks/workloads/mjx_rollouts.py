"""MJX on its Warp back end, unmodified: humanoids under `vmap`, and the gradient of a rollout."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.answers import Tolerance
from benchmarks.workload import Trial, Workload, against, jitted, timed
from benchmarks.workloads import humanoids
from benchmarks.workloads.humanoids import HUMANOID, STEPS, Worlds


def per_step(trial: Trial) -> Trial:
    return trial._replace(measure=lambda: trial.measure() / STEPS)


def scanned(step: Callable, model: Any, data: Any) -> Any:
    import jax

    advance = jax.vmap(step, (None, 0))
    return jax.lax.scan(lambda data, _: (advance(model, data), None), data, length=STEPS)[0]


@dataclass(frozen=True, kw_only=True)
class Rollout(Workload):
    in_scan: bool

    def prepare(self, size: int) -> Trial:
        step, model, data = Worlds(HUMANOID, size).in_mjx()
        if self.in_scan:
            return per_step(jitted(lambda *both: scanned(step, *both).qpos, (model, data)))
        import jax

        advance, latest = jax.jit(jax.vmap(step, (None, 0))), []

        def run() -> None:
            state = data
            for _ in range(STEPS):
                state = advance(model, state)
            latest[:] = [np.asarray(state.qpos)]

        return per_step(Trial(timed(run), lambda: latest))

    def expected(self, size: int) -> Sequence[np.ndarray]:
        return [Worlds(HUMANOID, size).on_the_c_engine(STEPS)]


class Gradient(Workload):
    """Of the final heights, by the first velocities and the controls."""

    def prepare(self, size: int) -> Trial:
        from treadle.integrations.mjx import step

        plain_step, model, data = Worlds(HUMANOID, size).in_mjx()
        import jax

        def height(step: Callable, qvel: Any, ctrl: Any, model: Any, data: Any) -> Any:
            return scanned(step, model, data.replace(qvel=qvel, ctrl=ctrl)).qpos[:, 2].sum()

        arguments = data.qvel, data.ctrl, model, data
        gradient = per_step(jitted(jax.grad(functools.partial(height, step), (0, 1)), arguments))
        # Finite differences of every input would take minutes, so one direction is checked.
        along = gradient._replace(answers=lambda: [gradient.answers()[0] @ _direction(model.nv)])
        rollout = per_step(jitted(functools.partial(height, plain_step), arguments))
        return against(along, rollout, "the rollout with `mjx.step`")

    def expected(self, size: int) -> Sequence[np.ndarray]:
        worlds = Worlds(HUMANOID, size)
        worlds.model.opt.tolerance, start = 0, worlds.velocities.astype(np.float64)
        heights = []
        for distance in 1e-6, -1e-6:
            worlds.velocities = start + distance * _direction(worlds.model.nv)
            heights.append(worlds.on_the_c_engine(STEPS)[:, 2])
        return [(heights[0] - heights[1]) / 2e-6]


@functools.cache
def _direction(length: int) -> np.ndarray:
    return np.random.default_rng(1).normal(size=length)


WORKLOADS = [
    *(
        Rollout(
            name=name,
            description=f"MJX: a step of 64 humanoids, {how}",
            in_scan=in_scan,
            size=64,
            small_size=11,
            tolerance=humanoids.TOLERANCE,
            packages=("treadle", "warp"),
        )
        for name, in_scan, how in [
            ("mjx-scan", True, f"in a scan of {STEPS}"),
            ("mjx-call", False, "as a jitted call of its own"),
        ]
    ),
    Gradient(
        name="mjx-gradient",
        description=f"MJX: the gradient of that scan, for each of its {STEPS} steps",
        size=64,
        small_size=11,
        tolerance=Tolerance(1e-3, outliers=0.02),
        packages=("treadle",),
    ),
]
