"""Code for processors that the tests may not be running on."""

import functools
import platform
import re
import subprocess
import sys

import numpy as np
import pytest

import treadle as wp
from support.oracle import assert_same_bits
from treadle._llvm import jit
from treadle._llvm.target import Target, host_target
from treadle._pipeline import executable
from treadle._pipeline.emission import emit
from treadle._pipeline.schedule import CodeOptions
from treadle._pipeline.stages import scheduled
from treadle._pipeline.variant import usual_variant

X86 = "x86_64-unknown-linux-gnu"
AVX512 = Target(X86, "x86-64-v4", "+avx,+avx512f")
# Left to itself, LLVM would use only half of this one's registers.
ICE_LAKE = Target(X86, "icelake-server", "+avx,+avx512f")
AVX2 = Target(X86, "x86-64-v3", "+avx,+avx2")
NEON = Target("aarch64-unknown-linux-gnu", "generic", "+neon")

# How a whole register of float32 and of float64 is written.
REGISTERS = {
    AVX512: ("%zmm", "%zmm"),
    ICE_LAKE: ("%zmm", "%zmm"),
    AVX2: ("%ymm", "%ymm"),
    NEON: (".4s", ".2d"),
}


def on(*targets):
    return pytest.mark.parametrize("target", targets, ids=lambda target: target.cpu)


@wp.kernel
def mixed(x: wp.array[wp.vec3], order: wp.array[int], total: wp.array[float], out: wp.array[float]):
    i = wp.tid()
    if order[i] >= 0:
        out[order[i]] = wp.length(x[i] * 2.0 + x[order[i]]) + wp.float32(wp.float16(out[i]))
        total[i % 5] += x[i].y


@wp.kernel
def lengths(x: wp.array[wp.vec3], out: wp.array[float]):
    out[wp.tid()] = wp.length(x[wp.tid()])


@wp.kernel
def roots(x: wp.array[float], order: wp.array[int], out: wp.array[float]):
    i = wp.tid()
    value = x[order[i]]
    while value > 2.0:
        value = wp.sqrt(value) * 0.5 + 1.0
    out[i] = value


@wp.kernel
def dot(x: wp.array[float], y: wp.array[float], total: wp.array[float]):
    total[0] += x[wp.tid()] * y[wp.tid()]


@functools.cache
def assembly(kernel, target):
    program, settings = kernel._program(), CodeOptions(target, None, check_bounds=True, forced=None)
    unit = emit(scheduled(program, usual_variant(program), settings)).direct
    return jit.assembly(unit.module.text(), target).splitlines()


def instructions(kernel, target, pattern):
    """The lines that start with `pattern`."""
    return [line for line in assembly(kernel, target) if re.match(rf"\s+(?:{pattern})", line)]


def all_have(text, lines):
    return bool(lines) and all(text in line for line in lines)


@on(AVX512, ICE_LAKE, AVX2, NEON)
@pytest.mark.parametrize("kernel", [mixed, lengths, roots], ids=lambda kernel: kernel.key)
def test_arithmetic_fills_the_widest_registers(kernel, target):
    for operation in "[vf]sqrt", "vfmadd|fmla|fmadd":
        assert all_have(REGISTERS[target][0], instructions(kernel, target, operation))


@on(AVX512, AVX2, NEON)
def test_an_exact_sum_is_kept_in_whole_registers_of_float64(target):
    singles, doubles = REGISTERS[target]
    assert all_have(singles, instructions(dot, target, "vmul|fmul"))
    assert all_have(doubles, instructions(dot, target, "vadd|vsub|fadd|fsub"))


@on(AVX512, AVX2, NEON)
def test_consecutive_vectors_are_loaded_whole(target):
    # AVX2 loads by halves, which spares it the shuffles that cross between them.
    wide = {NEON: r"ld3\s.*\.4s", AVX2: r"vinsertf128\s.*\), %ymm", AVX512: r"vmovups\s.*\), %zmm"}
    assert instructions(lengths, target, wide[target])
    assert not instructions(lengths, target, "vp?gather")


@on(AVX512, ICE_LAKE)
def test_avx512_keeps_its_conditions_in_mask_registers(target):
    assert all_have("%k", instructions(roots, target, "vcmp"))
    assert all_have("%zmm", instructions(roots, target, "vgather"))
    assert instructions(roots, target, r"vmov\w+\s+%zmm\d+, .*\) \{%k")  # A part-filled group.
    assert not instructions(roots, target, "vp?maskmov|vblendv|vmovmsk")


@pytest.mark.parametrize(("cpu", "lanes"), [("x86-64-v2", 4), ("x86-64-v3", 8), ("x86-64-v4", 16)])
def test_each_level_of_x86_has_its_own_width(monkeypatch, cpu, lanes):
    monkeypatch.setenv("TREADLE_CPU", cpu)
    assert host_target.__wrapped__().lanes == lanes


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it runs x86 code")
def test_float16_needs_no_instructions_of_its_own(monkeypatch):
    oldest = Target(host_target().triple, "x86-64", "")
    monkeypatch.setattr(executable, "host_target", lambda: oldest)

    def converted(values, Result):
        Source = wp.dtype_from_numpy(values.dtype)

        @wp.kernel
        def convert(x: wp.array[Source], out: wp.array[Result]):
            out[wp.tid()] = Result(x[wp.tid()])

        out = np.empty(len(values), wp.dtype_to_numpy(Result))
        wp.launch(convert, len(values), [values, out])
        return out

    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    with np.errstate(all="ignore"):
        assert_same_bits(converted(halves, wp.float32), halves.astype(np.float32))
        # Every float32 that is a float16 or a tie between two, and its neighbours.
        floats = (np.arange(0, 2**32, 2**12)[:, None] + [-1, 0, 1]).astype(np.uint32).view("f4")
        assert_same_bits(converted(floats.ravel(), wp.float16), floats.ravel().astype(np.float16))


FAR_APART = """
import mmap
from treadle._llvm import abi, jit
from treadle._llvm.target import host_target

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
