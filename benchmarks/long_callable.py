"""A `jax_callable` of many launches, timed from `jax.jit` to its first result.

Usage: python -m benchmarks.long_callable LAUNCHES. The last line of output is JSON.
"""

import json
import sys
import time

import numpy as np

from benchmarks.language import wp
from benchmarks.memory import peak_growth

THREADS = 16


@wp.kernel
def increment(x: wp.array(dtype=float), out: wp.array(dtype=float)):
    i = wp.tid()
    out[i] = x[i] + 1.0


def first_result(launches: int) -> list[float]:
    import jax

    def steps(x: wp.array(dtype=float), out: wp.array(dtype=float)):
        a, b = wp.clone(x), wp.empty_like(x)
        for _ in range(launches):
            wp.launch(increment, dim=THREADS, inputs=[a, b])
            a, b = b, a
        wp.copy(out, a)

    (out,) = jax.jit(wp.jax_callable(steps))(np.arange(THREADS, dtype=np.float32))
    return out.tolist()


def measure(launches: int) -> dict:
    report = {}

    def run() -> None:
        start = time.perf_counter()
        report["answer"] = first_result(launches)
        report["seconds"] = time.perf_counter() - start

    first_result(2)  # Starts JAX and compiles the kernel, which cost the same for any length.
    growth = peak_growth(run)
    if not report:  # This system cannot watch its memory.
        run()
    return report | {"bytes": growth}


if __name__ == "__main__":
    print(json.dumps(measure(int(sys.argv[1]))))
