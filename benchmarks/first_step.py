"""MuJoCo Warp's first step of many humanoids, which is mostly compiling.

Usage: python -m benchmarks.first_step eager|mjx SIZE. The last line of output is JSON.
"""

import json
import sys
import time
from collections.abc import Callable

import numpy as np

from benchmarks.language import ENGINE, wp
from benchmarks.workloads.humanoids import HUMANOID, Worlds


def eager(worlds: Worlds) -> Callable[[], np.ndarray]:
    step, model, data = worlds.in_kernels()

    def first() -> np.ndarray:
        step(model, data)
        return data.qpos.numpy()

    return first


def under_mjx(worlds: Worlds) -> Callable[[], np.ndarray]:
    """JAX's own tracing and compiling are on the clock."""
    step, model, data = worlds.in_mjx()
    import jax

    return lambda: np.asarray(jax.jit(jax.vmap(step, (None, 0)))(model, data).qpos)


if __name__ == "__main__":
    prepare = {"eager": eager, "mjx": under_mjx}[sys.argv[1]]
    worlds = Worlds(HUMANOID, int(sys.argv[2]))
    first_step = prepare(worlds)
    start = time.perf_counter()
    answer = first_step()
    seconds = time.perf_counter() - start
    if ENGINE.package == "treadle":
        wp.finish_compiling()
    optimised = time.perf_counter() - start
    print(json.dumps({"seconds": seconds, "optimised": optimised, "answer": answer.tolist()}))
