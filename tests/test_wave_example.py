"""The wave example runs on four devices as a user runs it, and solves the equation it claims to."""

import re
import runpy
import subprocess
import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from matplotlib.image import imread

EXAMPLE = Path(__file__).parents[1] / "examples" / "waves.py"


def test_four_devices_agree_with_one_and_draw_a_picture(tmp_path):
    command = [sys.executable, EXAMPLE, "--size", "48"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert "On 1 and 4 devices, the waves have the same bits" in run.stdout
    assert float(re.search(r"gradients differ by (\S+)", run.stdout)[1]) < 1e-4

    picture = imread(tmp_path / "build" / "waves.png")
    assert (np.ptp(picture[..., :3], axis=-1) > 0.2).mean() > 0.05


def test_the_wave_and_its_gradient_agree_with_numpy_in_float64():
    waves, size, steps = SimpleNamespace(**runpy.run_path(str(EXAMPLE))), 32, 45
    random = np.random.default_rng(0)
    pulse = waves.bump(size, waves.SOURCE, 0.05)
    speed = random.uniform(0.4, 0.5, (size, size)).astype(np.float32)

    def reference(speed):
        before = now = pulse.astype(np.float64)
        for _ in range(steps):
            u = np.pad(now, 1)
            laplacian = np.diff(u, 2, axis=0)[:, 1:-1] + np.diff(u, 2, axis=1)[1:-1]
            before, now = now, 2 * now - before + speed**2 * laplacian
        return now

    def loudness(speed):
        return np.sum(waves.bump(size, waves.MICROPHONE, 0.04) * reference(speed) ** 2)

    solver = partial(waves.solve, steps=steps, pad=waves.with_walls)
    wave, gradient = waves.listen(solver, pulse, speed)
    np.testing.assert_allclose(wave, reference(speed), atol=1e-5)
    nudge = 1e-6 * random.uniform(size=speed.shape)
    difference = (loudness(speed + nudge) - loudness(speed - nudge)) / 2
    np.testing.assert_allclose(np.sum(gradient * nudge), difference, rtol=1e-3)
