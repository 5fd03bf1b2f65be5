"""Many tiny launches: one after another in a step, and side by side as a batch of worlds."""

import functools
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from benchmarks.language import wp
from benchmarks.workload import Trial, Workload
from benchmarks.workloads.overheads import increment

_THREADS = 16
_LAUNCHES = 50
_WORLD = 8
_CALLS = 50


def step(x: wp.array(dtype=float), out: wp.array(dtype=float)):
    between = wp.empty_like(x)
    for k in range(_LAUNCHES // 2):
        wp.launch(increment, dim=_THREADS, inputs=[out if k else x, between])
        wp.launch(increment, dim=_THREADS, inputs=[between, out])


class _Steps(Workload):
    """One launch, out of `size` steps."""

    def expected(self, size: int) -> Sequence[np.ndarray]:
        return [np.full(_THREADS, float(size * _LAUNCHES))]


class GraphSteps(_Steps):
    def prepare(self, size: int) -> Trial:
        x = wp.zeros(_THREADS, dtype=float)
        with wp.ScopedCapture(force_module_load=False) as capture:
            step(x, x)

        def measure() -> float:
            x.zero_()
            start = time.perf_counter()
            for _ in range(size):
                wp.capture_launch(capture.graph)
            return (time.perf_counter() - start) / (size * _LAUNCHES)

        return Trial(measure, lambda: [x.numpy()])


class JitSteps(_Steps):
    def prepare(self, size: int) -> Trial:
        call = wp.jax_callable(step)
        return _jitted_loop(lambda x: call(x)[0], np.zeros(_THREADS, np.float32), size, _LAUNCHES)


@wp.kernel
def fall(x: wp.array(dtype=wp.vec2), out: wp.array(dtype=wp.vec2)):
    i = wp.tid()
    speed = x[i][1] - 0.125
    out[i] = wp.vec2(x[i][0] + 0.125 * speed, speed)


@dataclass(frozen=True, kw_only=True)
class Worlds(Workload):
    """One launch over `size` worlds, out of several in a jitted loop."""

    is_batched: bool

    def prepare(self, size: int) -> Trial:
        import jax

        call = wp.jax_kernel(fall)
        call = jax.vmap(call) if self.is_batched else call
        shape = (size, _WORLD, 2) if self.is_batched else (size * _WORLD, 2)
        return _jitted_loop(lambda x: call(x)[0], np.zeros(shape, np.float32), _CALLS, 1)

    def expected(self, size: int) -> Sequence[np.ndarray]:
        speeds = -0.125 * np.arange(1, _CALLS + 1)
        return [np.tile([0.125 * speeds.sum(), speeds[-1]], size * _WORLD)]


def _jitted_loop(body: Callable, start_value: np.ndarray, trips: int, launches: int) -> Trial:
    """Times one of the `launches` in `body`."""
    import jax

    loop = jax.jit(functools.partial(jax.lax.fori_loop, 0, trips, lambda _, x: body(x)))
    first = last = jax.numpy.asarray(start_value)

    def measure() -> float:
        nonlocal last
        start = time.perf_counter()
        last = loop(first).block_until_ready()
        return (time.perf_counter() - start) / (trips * launches)

    return Trial(measure, lambda: [np.asarray(last).ravel()])


_STEPS = {"size": 100, "small_size": 2, "packages": ("treadle", "warp")}
_WORLDS = {"size": 4096, "small_size": 5, "packages": ("treadle",)}

WORKLOADS = [
    GraphSteps(name="graph-step", description=f"a launch in a graph of {_LAUNCHES}", **_STEPS),
    JitSteps(name="jit-step", description=f"a launch in a jax_callable of {_LAUNCHES}", **_STEPS),
    Worlds(
        name="vmap-worlds",
        description=f"worlds of {_WORLD} threads under vmap",
        is_batched=True,
        **_WORLDS,
    ),
    Worlds(
        name="flat-worlds",
        description="the same threads as one flat launch",
        is_batched=False,
        **_WORLDS,
    ),
]
