"""Runs the examples as a user does, and loads them to test their parts."""

import re
import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
from matplotlib.image import imread

EXAMPLES = Path(__file__).parents[2] / "examples"


def run_quick(name, directory):
    """What the example prints, and its picture in RGB."""
    command = [sys.executable, EXAMPLES / f"{name}.py", "--quick"]
    run = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    return run.stdout, imread(directory / "build" / f"{name}.png")[..., :3]


def share_in_colour(picture):
    return (np.ptp(picture, axis=-1) > 0.2).mean()


def load(name, directory=EXAMPLES):
    with mock.patch.object(sys, "path", [str(EXAMPLES), *sys.path]):
        return SimpleNamespace(**runpy.run_path(str(directory / f"{name}.py")))


def load_in_float64(name, directory):
    """A copy, written to `directory`, in which finite differences are accurate."""
    source = (EXAMPLES / f"{name}.py").read_text()
    source = re.sub(r"\bwp\.(vec\d|mat\d\d)\b", r"\g<0>d", source)
    (directory / f"{name}.py").write_text(re.sub(r"\bfloat\b", "wp.float64", source))
    return load(name, directory)
