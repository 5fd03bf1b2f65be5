"""Times the kernels on a GPU, beside Warp or else CuPy, and gradients beside `jax.numpy`."""

import sys

import treadle
from benchmarks.__main__ import Suite, main
from benchmarks.engines import GPU_ENGINES
from benchmarks.gpu.targets import targets
from benchmarks.gpu.workloads import SECTIONS


def suite() -> Suite:
    peers = [name for name in ("warp-gpu", "cupy") if GPU_ENGINES[name].version()]
    engines = ["gpu", *peers[:1], "jax-gpu", "native"]
    return Suite("benchmarks.gpu", SECTIONS, GPU_ENGINES, engines, targets)


if __name__ == "__main__":
    try:
        treadle.get_device("cuda:0")
    except RuntimeError as error:
        sys.exit(f"This benchmark needs a GPU: {error}")
    sys.exit(main(suite=suite()))
