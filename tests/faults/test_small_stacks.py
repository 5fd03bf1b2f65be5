"""Kernels compile and run on a thread whose stack is far smaller than they need."""

import pytest

from support.threads import run_script

KERNELS = """
import threading
import treadle as wp

@wp.kernel
def square(a: wp.array2d[float], out: wp.array2d[float]):
    t = wp.tile_load(a[wp.tid() * 64 :], shape=(64, 64))
    wp.tile_store(out, wp.tile_matmul(t, t), offset=(wp.tid() * 64, 0))

@wp.kernel
def large_local(index: wp.array[int]):
    local = wp.zeros(60_000, dtype=int)
    local[index[0]] = 7
    index[0] = local[index[1]]

@wp.kernel
def nested(x: wp.array[float], out: wp.array[float]):
{exits}
    out[0] = 3.0 * x[0]
"""

LAUNCHES = """
def work():
    out, index = wp.zeros((64, 64)), wp.array([5, 5], int)
    with wp.ScopedCapture() as capture:
        wp.launch_tiled(square, 1, [wp.ones((64, 64)), out], block_dim=64)
    wp.capture_launch(capture.graph)
    wp.launch(large_local, 1, [index])
    x, y = wp.zeros(1, requires_grad=True), wp.zeros(1, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(nested, 1, [x, y])
    tape.backward(y)
    print(out.numpy()[63, 63], index.list()[0], x.grad.list()[0])
    try:
        wp.launch(large_local, 1, [wp.array([60_000, 0], int)])
    except IndexError:
        print("raised")
"""

GRADIENTS = """
import jax

def work():
    def loss(x):
        return wp.jax_kernel(nested)(x)[0].sum()

    x = jax.numpy.zeros(1)
    print(jax.grad(loss)(x)[0], jax.jvp(loss, [x], [x + 1])[1])
"""

ON_A_SMALL_STACK = """
threading.stack_size(128 * 1024)
thread = threading.Thread(target=work)
thread.start()
thread.join()
"""


def output_of(work, folder):
    exits = "".join(f"    if x[0] == {k + 1}.0:\n        return\n" for k in range(200))
    return run_script(folder, KERNELS.replace("{exits}", exits) + work + ON_A_SMALL_STACK)


def test_tiles_local_arrays_and_deep_nesting(tmp_path):
    assert output_of(LAUNCHES, tmp_path) == "64.0 7 3.0\nraised\n"


def test_jax_s_derivatives_of_deep_nesting(tmp_path):
    pytest.importorskip("jax")
    assert output_of(GRADIENTS, tmp_path) == "3.0 3.0\n"
