"""Kernels compile and run on a thread whose stack is far smaller than they need."""

import subprocess
import sys

PROGRAM = """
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

threading.stack_size(128 * 1024)
thread = threading.Thread(target=work)
thread.start()
thread.join()
"""


def test_tiles_local_arrays_and_deep_nesting(tmp_path):
    exits = "".join(f"    if x[0] == {k + 1}.0:\n        return\n" for k in range(100))
    script = tmp_path / "small_stack.py"
    script.write_text(PROGRAM.replace("{exits}", exits))
    result = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stdout) == (0, "64.0 7 3.0\nraised\n"), result.stderr
