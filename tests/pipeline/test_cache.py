import os
import subprocess
import sys

import pytest

import treadle as wp
from support.oracle import ints, load, settings

SCRIPT = """
import treadle as wp
from treadle._llvm import jit

compiles, real = [], jit.object_code
jit.object_code = lambda *args: compiles.append(1) or real(*args)

@wp.func
def helper():
    return 1

@wp.kernel
def uses_helper(out: wp.array[int]):
    out[0] = helper()

@wp.kernel
def stands_alone(out: wp.array[int]):
    out[1] = 5

@wp.kernel
def never_launched(out: wp.array[int]):
    out[0] = undefined

out = wp.zeros(2, dtype=int)
wp.launch(uses_helper, 1, [out])
wp.launch(stands_alone, 1, [out])
try:
    wp.launch(stands_alone, 1, [out[:1]])
except IndexError as error:
    print(len(compiles), *out.numpy(), str(error).split(",")[0].split(":")[-1])
"""


def start(folder, hash_seed=0):
    environment = {"TREADLE_CACHE_DIR": str(folder / "cache"), "PYTHONHASHSEED": str(hash_seed)}
    command = [sys.executable, str(folder / "script.py")]
    return subprocess.Popen(command, env={**os.environ, **environment}, stdout=subprocess.PIPE)


def report(process):
    """How many kernels it compiled, its two results, and the line that its error named."""
    return [int(word) for word in process.communicate()[0].split()]


def test_only_an_edited_kernel_is_compiled_again(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    assert report(start(tmp_path)) == [2, 1, 5, 18]
    assert report(start(tmp_path)) == [0, 1, 5, 18]
    (tmp_path / "script.py").write_text(SCRIPT.replace("return 1", "two = 2\n    return two"))
    assert report(start(tmp_path)) == [1, 2, 5, 19]


def test_processes_share_entries_and_rebuild_damaged_ones(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    for process in [start(tmp_path, seed) for seed in range(6)]:
        assert report(process)[1:] == [1, 5, 18]
    first, second = (tmp_path / "cache").iterdir()
    first.write_bytes(second.read_bytes())
    second.write_bytes(second.read_bytes()[:-10])
    assert report(start(tmp_path)) == [2, 1, 5, 18]
    assert report(start(tmp_path)) == [0, 1, 5, 18]


def test_a_cache_that_cannot_be_written_costs_only_a_warning(tmp_path):
    (tmp_path / "file").touch()
    kernel = load(tmp_path, "@wp.kernel\ndef k(out: wp.array[int]):\n    out[0] = 8675309").k
    out = ints(0)
    with settings(cache_dir=tmp_path / "file" / "cache"):
        with pytest.warns(RuntimeWarning, match="cannot write to the kernel cache"):
            wp.launch(kernel, 1, [out])
    assert out[0] == 8675309


def test_importing_treadle_loads_nothing_slow_that_it_may_not_need():
    slow = {"jax", "llvmlite", "treadle._gpu.entry", "treadle._autodiff.forward"}
    check = f"import sys, treadle; print(sorted({slow} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "[]\n"
