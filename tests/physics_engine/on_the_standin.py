"""Steps one of MuJoCo Warp's models on the first GPU with default settings, and saves positions."""

import sys
import warnings

import numpy as np

import treadle as wp
from benchmarks.workloads.humanoids import Worlds

name, worlds, steps, path = sys.argv[1:]
warnings.filterwarnings("error", message=".*one thread of the GPU")
runs = []
for in_graph in False, True:
    step, model, data = Worlds(name, int(worlds)).in_kernels(njmax=192, nconmax=64)
    assert data.qpos.device.is_cuda
    if in_graph:
        with wp.ScopedCapture() as capture:
            step(model, data)
    for _ in range(int(steps)):
        wp.capture_launch(capture.graph) if in_graph else step(model, data)
    runs.append(data.qpos.numpy())
np.save(path, runs)
