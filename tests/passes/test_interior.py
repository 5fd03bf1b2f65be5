"""The copy of a kernel for the middle of a row, and the stretch in which it may run."""

import numpy as np
import pytest

import treadle as wp
from support.oracle import load, run
from treadle._ir import arithmetic, ops
from treadle._passes.interior import interior
from treadle._pipeline.stages import optimised

# Each is the body of a kernel over `i, k`, with arrays `u` and `out` of `n` columns.
BODIES = {
    "shifted": "out[i, k] = u[i, k - 3] + u[i - 1, k]",
    "reversed": "out[i, n - 1 - k] = u[i, -1 - k + n]",
    "clamped": "out[i, k] = u[i, wp.max(k - 2, 0)] - u[i, wp.min(k + 1, n - 1)]",
    "periodic": "out[i, k] = u[i, (k + 1) % n] - u[i, (k - 1 + n) % n] + u[i, (k + n - 9) % n]",
    "border": """
        if i == 0 or k == 0 or k == n - 1:
            return
        out[i, k] = u[i - 1, k] + u[i, k - 1] + u[i, k + 1]""",
    "inside": """
        if k >= 2 and k <= n - 3 and i != 1:
            out[i, k] = u[i, k - 2] * u[i, k + 2]""",
    "chosen": "out[i, k] = u[i, wp.where(k > 0, k - 1, 0)] + float(k != 0)",
    "steep": """
        if 3 * k + 1 < n:
            out[i, k] = u[i, 3 * k + 1] + u[i, n - 1 - 2 * k]""",
    "masked": "out[i, k] = u[i, (k + 1) & (n - 1)] + u[i, wp.abs(k - 2)]",
    "a window": """
        for step in range(17):
            out[i, k] += u[i, (k + step - 1 + n) % n] * u[0, k]
            out[i, k] += u[i, wp.max(k - step, 0)]""",
    "in a loop": """
        for step in range(40):
            out[i, k] += u[i, k - 1] * float(step)""",
}


def kernel_with(folder, body):
    lines = [line.removeprefix(" " * 8) for line in body.strip("\n").split("\n")]
    header = "def kernel(u: wp.array2d[float], n: int, out: wp.array2d[float]):"
    source = "\n    ".join([f"@wp.kernel\n{header}", "i, k = wp.tid()", *lines])
    return load(folder, source).kernel


@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)
def test_the_middle_of_a_row_needs_no_check_and_no_branch(tmp_path, body):
    kernel = kernel_with(tmp_path, body)
    copy = interior(optimised(kernel._program()), 2).kernel
    assert not copy.ops & {ops.INDEX, ops.IF, arithmetic.MIN, arithmetic.MAX, arithmetic.REM}
    for n in (9, 16, 17, 43):
        u = np.random.default_rng(n).random((3, n), np.float32)
        run(kernel, (3, n), u, n, np.zeros_like(u), lanes=[None])


@pytest.mark.parametrize(
    "body",
    [
        "out[i, k] = float(k + n < 40)",
        "out[i, k] = float(wp.min(k + n, 50))",
        "out[i, k] = wp.where(k + n < 40, 1.0, 2.0) + wp.where(k - n > 3, 4.0, 8.0)",
        "out[i, k] = wp.where(k * 65536 * 1024 < n, 1.0, wp.where(k + n != 20, 2.0, 3.0))",
        "out[i, k] = float((k + 5 + n) % n) + float((k + n + 63) % 64)",
    ],
)
def test_a_bet_is_not_taken_where_integers_wrap(tmp_path, body):
    kernel, u = kernel_with(tmp_path, body), np.zeros((1, 70), np.float32)
    for n in (2**31 - 30, -(2**31) + 30, 2**30 + 20, -20, 1):
        run(kernel, u.shape, u, n, u.copy(), lanes=[None])


@pytest.mark.parametrize(("rows", "columns", "thread"), [(3, 37, "0, 36"), (2, 64, "2, 0")])
def test_an_index_past_the_stretch_still_raises(tmp_path, rows, columns, thread):
    kernel = kernel_with(tmp_path, "out[i, k] = u[i, k + 1]")
    with pytest.raises(IndexError, match=rf"thread \({thread}\)"):
        wp.launch(kernel, (3, 60), [wp.zeros((rows, columns)), 0, wp.zeros((3, 60))])


def test_an_arm_that_may_be_skipped_keeps_its_checks(tmp_path):
    kernel = kernel_with(tmp_path, "if n > 0:\n    out[i, k] = u[i, k]")
    assert ops.INDEX in interior(optimised(kernel._program()), 2).kernel.ops
