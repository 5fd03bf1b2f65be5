"""Times the kernels on a GPU, beside Warp if it is installed, or else CuPy."""

import sys

import treadle
from benchmarks.__main__ import Suite, main
from benchmarks.engines import GPU_ENGINES
from benchmarks.gpu.workloads import SECTIONS


def suite() -> Suite:
    peers = [name for name in ("warp-gpu", "cupy") if GPU_ENGINES[name].version()]
    return Suite("benchmarks.gpu", SECTIONS, GPU_ENGINES, ["gpu", *peers[:1], "native"])


if __name__ == "__main__":
    try:
        treadle.get_device("cuda:0")
    except RuntimeError as error:
        sys.exit(f"This benchmark needs a GPU: {error}")
    sys.exit(main(suite=suite()))
