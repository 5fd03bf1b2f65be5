"""Code for processors that the tests may not be running on."""

import subprocess
import sys

import pytest

import treadle as wp
from treadle._backend import jit
from treadle._backend.target import Target
from treadle._pipeline import Variant
from treadle._pipeline.stages import Schedule, Settings


@wp.kernel
def kernel(
    x: wp.array[wp.vec3], order: wp.array[int], total: wp.array[float], out: wp.array[float]
):
    i = wp.tid()
    if order[i] >= 0:
        out[order[i]] = wp.length(x[i] * 2.0 + x[order[i]]) + wp.float32(wp.float16(out[i]))
        total[i % 5] += x[i].y


@pytest.mark.parametrize(
    ("target", "register"),
    [
        (Target("x86_64-unknown-linux-gnu", "x86-64-v4", "+avx512f"), "%zmm"),
        (Target("x86_64-unknown-linux-gnu", "x86-64-v3", "+avx"), "%ymm"),
        (Target("aarch64-unknown-linux-gnu", "generic", "+neon"), ".4s"),
    ],
    ids=["avx512", "avx2", "neon"],
)
def test_arithmetic_fills_the_widest_registers(target, register):
    settings = Settings(target, lanes=None, check_bounds=True, forced=None)
    unit = Schedule(kernel._program(), Variant(1, False, (0,) * 4, ()), settings).emit()
    roots = [
        line for line in jit.assembly(unit.module.text(), target).splitlines() if "sqrt" in line
    ]
    assert roots and all(register in line for line in roots)


FAR_APART = """
import mmap
from treadle._backend import abi, jit
from treadle._backend.target import host_target

code = jit.object_code(
    f"define float @{abi.ENTRY}(float %x) {{\\n%y = fmul float %x, 3.25\\nret float %y\\n}}",
    host_target(),
)
kept = []
for n in range(200):  # A hole of one page, and a large reservation below it.
    pages = [mmap.mmap(-1, 4096) for _ in range(64)]
    kept += [pages, mmap.mmap(-1, 8 << 30, mmap.MAP_PRIVATE, 0)]
    pages[n % 64].close()
    kept.append(jit.load(code, [abi.ENTRY]))
"""


def test_code_loads_between_large_reservations_such_as_a_gpu_driver_makes():
    assert subprocess.run([sys.executable, "-c", FAR_APART], timeout=100).returncode == 0
