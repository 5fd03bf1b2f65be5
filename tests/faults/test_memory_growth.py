"""Launching, calling and making kernels again and again takes no more memory than at first."""

import ctypes
import gc
import os
import weakref

import numpy as np
import pytest

import treadle as wp
from support.threads import run_script
from treadle._pipeline import memo

# `make test-memory` makes the full thousand.
KERNELS = int(os.environ.get("TREADLE_TEST_KERNELS", "64"))

PRELUDE = '''
        import ctypes, gc
        import treadle as wp

        class Heap(ctypes.Structure):
            _fields_ = [(name, ctypes.c_size_t) for name in "a b c d mapped f g used i j".split()]

        def held():
            """Bytes that malloc has lent out, and that are mapped for compiled code."""
            gc.collect()
            ask = ctypes.CDLL(None).mallinfo2
            ask.restype = Heap
            rows = [line.split() for line in open("/proc/self/maps")]
            code = [row[0].split("-") for row in rows if "x" in row[1] and len(row) == 5]
            return ask().used + ask().mapped + sum(int(b, 16) - int(a, 16) for a, b in code)

        def growth(work, warm, count):
            for k in range(warm):
                work(k)
            before = held()
            for k in range(warm, warm + count):
                work(k)
            return held() - before

        def make(offset):
            @wp.kernel
            def kernel(x: wp.array(dtype=float), total: wp.array(dtype=float)):
                total[wp.tid() % 2] += x[wp.tid()] + offset

            return kernel

        x, total = wp.ones(8), wp.zeros(2)
'''

needs_glibc = pytest.mark.skipif(
    not hasattr(ctypes.CDLL(None), "mallinfo2"), reason="it asks glibc what is allocated"
)


def growth(folder, script):
    return int(run_script(folder, PRELUDE + script, PYTHONMALLOC="malloc"))


@needs_glibc
def test_a_million_launches(tmp_path):
    script = """
        kernel = make(1.0)
        print(growth(lambda k: wp.launch(kernel, 8, [x, total]), 1000, 1_000_000))
    """
    assert growth(tmp_path, script) < 50_000


@needs_glibc
def test_ten_thousand_jitted_calls(tmp_path):
    pytest.importorskip("jax")
    script = """
        import jax, jax.numpy as jnp

        call, ones = jax.jit(wp.jax_kernel(make(1.0), output_dims=2)), jnp.ones(8)
        print(growth(lambda k: jax.block_until_ready(call(ones)), 1000, 10_000))
    """
    assert growth(tmp_path, script) < 100_000


@needs_glibc
def test_kernels_from_a_factory(tmp_path):
    # Whole multiples of 64 meet what is kept of the newest kernels at the same stage.
    script = f"""
        def filling(value):
            @wp.kernel
            def fill(x: wp.array(dtype=float)):
                x[wp.tid()] = value

            return fill

        print(growth(lambda k: wp.launch(filling(k + 0.5), 8, [x]), 128, {KERNELS}))
    """
    assert growth(tmp_path, script) < 2_000 * KERNELS


def scaling(factor):
    @wp.kernel
    def scale(x: wp.array(dtype=float), y: wp.array(dtype=float)):
        y[wp.tid()] = factor * x[wp.tid()]

    return scale


def forget_dropped_kernels():
    memo._newest.clear()
    gc.collect()


def test_a_kernel_takes_its_code_and_its_derivatives_with_it():
    kernel, x, y = scaling(0.8125), wp.ones(4, requires_grad=True), wp.zeros(4, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(kernel, 4, [x, y])
    tape.backward(grads={y: wp.ones(4)})
    kernel.ptx()
    made = weakref.ref(kernel._program().memo)
    del kernel, tape
    for k in range(17):  # The optimiser remembers its last 16 programs.
        scaling(k + 0.0625).explain()
    forget_dropped_kernels()
    assert made() is None


def test_code_stays_for_a_graph_and_for_jax_after_its_kernel_has_gone():
    jax = pytest.importorskip("jax")
    x, y = wp.ones(4), wp.zeros(4)
    with wp.ScopedCapture() as capture:
        wp.launch(scaling(1.8125), 4, [x, y])
    ones = np.ones(4, np.float32)
    compiled = jax.jit(wp.jax_kernel(scaling(2.8125))).lower(ones).compile()
    forget_dropped_kernels()
    wp.launch(scaling(3.8125), 4, [x, y])  # Loading code unloads what was dropped.
    wp.capture_launch(capture.graph)
    assert (y.numpy() == 1.8125).all()
    assert (np.asarray(compiled(ones)) == 2.8125).all()
