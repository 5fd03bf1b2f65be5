"""The report of a first run on a GPU loses only the tests that go wrong."""

import re

import pytest

from tools import gpu_report

TESTS = """
import ctypes, os, time
import numpy as np, pytest, treadle as wp
from support.both_devices import on_both

@wp.kernel
def double(x: wp.array[int]):
    x[wp.tid()] *= 2

def test_crash():
    os.abort()

def test_fault():
    wp.launch(double, 1, [wp.array(ptr=256, shape=1, dtype=int, device="cuda")], device="cuda")

def test_failed_check_that_is_left():
    wp.launch(double, 2, [wp.zeros(1, int, "cuda")], device="cuda")

def test_failure():
    assert 1 + 1 == 3

@pytest.mark.parametrize("size", [1, 2, 3, 4])
def test_bits(size):
    on_both(double, size, np.ones(size, np.int32))
"""


@pytest.mark.standin
def test_a_crash_a_fault_and_a_hang_each_lose_only_themselves(tmp_path):
    (first := tmp_path / "test_first.py").write_text(TESTS)
    (hanging := tmp_path / "test_hanging.py").write_text("def test_hang():\n    while True: pass")
    stages = [
        gpu_report.Stage("Hangs", 0.01, [str(hanging)]),
        gpu_report.Stage("Goes wrong", 1.0, [str(first)]),
    ]
    assert not gpu_report.run_all(stages, path := tmp_path / "report.md", 200, on_standin=True)
    text = path.read_text()
    outcomes = {test: outcome for outcome, test in re.findall(r"(?m)^    (\w+) +\S*::(\S+)$", text)}
    assert outcomes == {
        "test_crash": "crashed",
        "test_fault": "crashed",
        "test_failed_check_that_is_left": "passed",
        "test_failure": "failed",
        **{f"test_bits[{size}]": "passed" for size in (1, 2, 3, 4)},
    }
    assert "| Hangs | out of time |" in text and "assert (1 + 1) == 3" in text
    assert "4 had its bits and 0 did not" in text


def test_every_stage_names_files_that_exist():
    names = [name.removeprefix("--ignore=") for stage in gpu_report.STAGES for name in stage.tests]
    assert all((gpu_report.ROOT / name).exists() for name in names)
