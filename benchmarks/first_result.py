"""A first script, timed from its first import to its first result.

Usage: python -m benchmarks.first_result PACKAGE SIZE. The last line of output is JSON.
"""

import json
import sys
import time


def with_kernel(package: str, size: int) -> list[float]:
    import numpy as np

    if package == "warp":
        import warp as wp
    else:
        import treadle as wp

    @wp.kernel
    def lengths(points: wp.array(dtype=wp.vec3), out: wp.array(dtype=float)):
        i = wp.tid()
        out[i] = wp.length(points[i])

    points = wp.array(np.arange(3 * size, dtype=np.float32).reshape(size, 3), dtype=wp.vec3)
    out = wp.zeros(size, dtype=float)
    wp.launch(lengths, dim=size, inputs=[points], outputs=[out])
    return out.numpy().tolist()


def with_numba(size: int) -> list[float]:
    import numpy as np
    from numba import njit, prange

    @njit(parallel=True)
    def lengths(points, out):
        for i in prange(len(out)):
            x, y, z = points[i, 0], points[i, 1], points[i, 2]
            out[i] = np.sqrt(x * x + y * y + z * z)

    out = np.zeros(size, np.float32)
    lengths(np.arange(3 * size, dtype=np.float32).reshape(size, 3), out)
    return out.tolist()


if __name__ == "__main__":
    package, size = sys.argv[1], int(sys.argv[2])
    start = time.perf_counter()
    answer = with_numba(size) if package == "numba" else with_kernel(package, size)
    print(json.dumps({"seconds": time.perf_counter() - start, "answer": answer}))
