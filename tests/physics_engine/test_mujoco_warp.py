"""MuJoCo Warp, unmodified, on Treadle. `make test-mujoco` installs it and runs these."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from benchmarks.workloads.humanoids import HUMANOID, Worlds
from support import standin
from support.threads import using_threads

WORLDS = 75


def positions_after(worlds, steps):
    # By default the engine has room for 64 constraints in a world, and drops the rest.
    step, model, data = worlds.in_kernels(njmax=192, nconmax=64)
    for _ in range(steps):
        step(model, data)
    return data.qpos.numpy()


OTHERS = "constraints.xml", "pendula.xml", "primitives.xml"


@pytest.mark.parametrize(
    "name", [HUMANOID, *[pytest.param(x, marks=pytest.mark.long) for x in OTHERS]]
)
def test_a_model_agrees_with_the_c_engine(name):
    # Once those shapes tilt, MuJoCo Warp leaves the C engine by 3e-3, on Warp just as on Treadle.
    worlds = Worlds(name, WORLDS, jitter=0.0 if name == "primitives.xml" else 0.1)
    expected = worlds.on_the_c_engine(12)
    np.testing.assert_allclose(positions_after(worlds, 12), expected, rtol=0, atol=1e-4)


def test_a_thousand_steps_have_the_same_bits_on_one_thread_and_on_two():
    worlds, results = Worlds(HUMANOID, WORLDS), []
    for count in (1, 2):
        with using_threads(count):
            results.append(positions_after(worlds, 1000))
    assert np.isfinite(results[0]).all()
    assert results[0].tobytes() == results[1].tobytes()


@pytest.mark.parametrize(
    "name", [HUMANOID, *[pytest.param(x, marks=pytest.mark.long) for x in OTHERS[:2]]]
)
def test_a_model_steps_on_a_gpu_with_default_settings(name, tmp_path):
    """The engine has other kernels for a GPU, so only two runs there have the same bits."""
    script, path = Path(__file__).with_name("on_the_standin.py"), tmp_path / "positions.npy"
    with standin.driver_visible():
        command = [sys.executable, script, name, "3", "4", path]
        subprocess.run(command, env=os.environ | {"PYTHONPATH": str(script.parents[2])}, check=True)
    eager, replayed = np.load(path)
    assert eager.tobytes() == replayed.tobytes()
    np.testing.assert_allclose(eager, Worlds(name, 3).on_the_c_engine(4), rtol=0, atol=1e-4)
