"""The examples in Warp's wheel give Warp's results. Each library runs in a process of its own."""

import importlib
import subprocess
import sys

import numpy as np
import pytest

import treadle as wp
from benchmarks.warp_examples.catalogue import EXAMPLES, FOLDERS, LEFT_OUT, examples_folder
from benchmarks.warp_examples.runs import differences, run

QUICK = "core/wave", "core/mesh"


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("kernels")


def test_every_example_is_accounted_for():
    found = {
        f"{folder}/{path.stem.removeprefix('example_')}"
        for folder in FOLDERS
        for path in (examples_folder() / folder).glob("example_*.py")
    }
    assert sorted(found) == sorted([*EXAMPLES, *LEFT_OUT])


@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=() if x in QUICK else pytest.mark.long) for x in EXAMPLES]
)
def test_agrees_with_warp(name, cache):
    example = EXAMPLES[name]
    ours, theirs = (run(example, x, example.tested_steps, cache) for x in ("treadle", "warp"))
    assert any(x.any() for x in theirs.state.values())
    assert not differences(example, ours, theirs)


@pytest.mark.long
def test_diffray_has_the_gradient_of_its_image():
    """Warp's is wrong, even in sign, so the oracle is the image's change as the mesh turns."""
    diffray = importlib.import_module("warp.examples.optim.example_diffray")
    rotation, step = np.float32([0, 0.26, 0, 0.97]), 1e-4
    example = diffray.Example(128)

    def image(at):
        example.render_mesh.rot.assign(at)
        example.ray_cast()
        return np.float64(example.pixels.numpy())

    ahead, behind = (np.array([image(rotation + x) for x in s * np.eye(4)]) for s in (step, -step))
    centre = image(rotation)
    with wp.Tape() as tape:
        example.ray_cast()
    # A ray that crosses a silhouette or an edge has no one slope.
    is_smooth = np.abs(ahead + behind - 2 * centre).max(axis=(0, 2)) < 1e-4
    assert is_smooth[centre.any(axis=1)].mean() > 0.7
    weights = is_smooth[:, None] * centre
    tape.backward(grads={example.pixels: wp.array(weights, wp.vec3)})
    slopes = ((ahead - behind) * weights).sum(axis=(1, 2)) / (2 * step)
    gradient = example.render_mesh.rot.grad.numpy()[0]
    np.testing.assert_allclose(gradient, slopes, atol=0.003 * np.abs(slopes).max())


def test_runs_as_a_module():
    """The example checks its own result."""
    command = "-m", "treadle.run", "-m", "warp.examples.tile.example_tile_cholesky"
    done = subprocess.run([sys.executable, *command], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert done.stdout and "Warp 1." not in done.stdout
