"""Kernels, functions and structs reach worker processes, with or without their source."""

import subprocess
import sys

import pytest

MODEL = """
import enum, types
from typing import Any
import treadle as wp

GAIN = 2.0
vec5 = wp.types.vector(5, float)

class mat23(wp.types.matrix((2, 3), float)):
    pass

class Mode(enum.Enum):
    ON = 1

@wp.struct
class Spring:
    stiffness: float = 3.0
    shape: vec5
    BONUS = 100.0

@wp.struct
class Chain:
    spring: Spring
    lengths: wp.array[float]

@wp.func
def force(s: Spring, x: float):
    return GAIN * s.stiffness * x

@wp.func
def force(x: float):
    return force(Spring(), x)

def make(offset):
    @wp.kernel
    def step(chain: Chain, springs: wp.array[Spring], m: mat23, out: wp.array[Any]):
        out[0] = force(chain.spring, chain.lengths[0]) + force(1.0) + offset
        out[1] = springs[0].shape[4] + m[1, 2] + Spring.BONUS + float(Mode.ON)
    return step

def model():
    chain = Chain(Spring(5.0), wp.ones(1))
    inputs = [chain, wp.array([Spring(shape=vec5(7.0))], Spring), mat23(8.0)]
    return types.SimpleNamespace(step=make(0.5), inputs=inputs, force=force, kind=Spring)
"""

# A module of its own, since pickle cannot carry the function that a worker runs.
TASK = """
import treadle as wp

def run(model):
    import jax
    out = wp.zeros(2)
    wp.launch(model.step, 1, [*model.inputs, out])
    assert len(jax.tree.leaves(model.kind())) == 2
    assert type(model.inputs[0].spring.shape) is wp.types.vector(5, float)
    return out, model.force(1.0), model.kind(9.0), model.step
"""

SEND = """
import multiprocessing, joblib, task

def in_workers(method, models):
    if method == "loky":
        return joblib.Parallel(2)(map(joblib.delayed(task.run), models))
    with multiprocessing.get_context(method).Pool(1) as pool:
        return pool.map_async(task.run, models).get(100)

if __name__ == "__main__":
    fresh, launched = model(), model()
    wp.launch(launched.step, 1, [*launched.inputs, wp.zeros(2)])
    GAIN = 4.0
    for method in METHODS:
        results = in_workers(method, [fresh, launched])
        for (out, force_at_1, spring, step), first in zip(results, (32.5, 16.5), strict=True):
            assert (out.list(), force_at_1) == ([first, 116], 12), (method, out.list())
            assert type(spring) is Spring and spring.stiffness == 9
            wp.launch(step, 1, [*fresh.inputs, out := wp.zeros(2)])
            assert out.list() == [first, 116]
        print(method, "agrees")
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "task.py").write_text(TASK)
    return tmp_path


def output_of(folder, text):
    (folder / "script.py").write_text(text)
    done = subprocess.run([sys.executable, "script.py"], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_from_a_script(folder):
    methods = ["fork", "spawn", "loky"]
    printed = output_of(folder, f"METHODS = {methods}\n{MODEL}{SEND}")
    assert printed == [f"{method} agrees" for method in methods]


def test_a_spawned_worker_takes_a_struct_as_its_own_class(folder):
    send = """
import multiprocessing

def work(spring):
    return force(spring, 1.0)

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.apply_async(work, [Spring(5.0)]).get(100))
"""
    assert output_of(folder, MODEL + send) == ["10.0"]


def test_from_a_notebook(folder, notebook):
    methods = ["fork", "spawn", "forkserver", "loky"]
    notebook.run(f"METHODS = {methods}")
    notebook.run(MODEL)
    assert notebook.run(SEND).printed.splitlines() == [f"{method} agrees" for method in methods]


def test_a_worker_defines_a_kernel_from_a_notebooks_function(notebook):
    notebook.run("import joblib, treadle as wp")
    cell = """
        def simulate(gain):
            @wp.kernel
            def scale(out: wp.array[float]):
                out[0] = 2.0 * gain

            wp.launch(scale, 1, [out := wp.zeros(1)])
            return wp.map(lambda x: x + gain, out).list()

        joblib.Parallel(2)(map(joblib.delayed(simulate), [1.0, 2.0]))
    """
    assert notebook.value(cell) == "[[3.0], [6.0]]"


def test_workers_that_live_on_get_each_version_of_a_struct(notebook):
    notebook.run("import joblib, treadle as wp")
    notebook.run("def work(kind):\n    return kind().describe()")
    for mass, field in (1.0, ""), (2.0, ""), (3.0, "age: int"):
        notebook.run(f"""
            @wp.struct
            class Body:
                mass: float = {mass}
                {field}

                def describe(self):
                    return self.mass, {mass}
        """)
        results = notebook.value("set(joblib.Parallel(2)([joblib.delayed(work)(Body)] * 4))")
        assert results == str({(mass, mass)})
