"""Which steps a launch becomes, when its planner declines, and that the bits stay."""

import numpy as np
import pytest

import treadle as wp
from support.oracle import assert_same_bits, copies, interpreted_arguments, load, run_all
from support.reordering import interpret_reordered, planned, schedule_of
from treadle._ir import ops
from treadle._passes.interior import interior

SHAPE = 19, 37


def kernel_with(folder, body):
    lines = [line.removeprefix(" " * 8) for line in body.strip("\n").split("\n")]
    arrays = ", ".join(f"{name}: wp.array2d[float]" for name in ("x", "own", "out"))
    header = f"@wp.kernel\ndef kernel(n: int, {arrays}):"
    return load(folder, "\n    ".join([header, "i, j = wp.tid()", *lines])).kernel


def arguments(n=3, shape=(40, 40)):
    return [n, *np.random.default_rng(0).normal(size=(3, *shape)).astype(np.float32)]


def applies(kernel, extents, args):
    schedule = schedule_of(kernel, extents, args, forced=None)
    return bool(planned(schedule, extents, interpreted_arguments(kernel, args))[0])


# The steps after the first, and how many values are staged.
BODIES = {
    "periodic": ("out[i, (j + 1) % 37] += x[i, j]\nout[i - 1, j] -= x[i, j]", "Gather", 0),
    "clamped": ("out[wp.max(i - 1, 0), wp.min(j + 2, 36)] += 2.0 * x[i, j]", "Gather", 0),
    "a window": ("for k in range(n):\n    out[i, j + k] += x[i, j] * x[0, k]", "Gather", 0),
    "a product": ("for k in range(n):\n    out[k, j] += x[i, k] * x[i, j]", "Gather", 0),
    "a filter": ("for k in range(n):\n    out[0, k] += x[i, j + k] * x[i, j]", "Sweep", 0),
    "costly": ("t = wp.sin(x[i, j])\nout[i, j + 1] += t\nout[i + 1, j] -= t", "Gather", 1),
    "overwritten": ("t = own[i, j]\nown[i, j] = 0.0\nout[i, j - 1] += t", "Gather", 1),
    "columns": ("out[j, i] = x[j, i] + x[j + 1, i]", "turned", 0),
}


@pytest.mark.parametrize(("body", "steps", "staged"), BODIES.values(), ids=BODIES)
def test_each_kind_of_nest_gets_its_steps(tmp_path, body, steps, staged):
    kernel, args = kernel_with(tmp_path, body), arguments()
    assert applies(kernel, SHAPE, args)
    assert len(schedule_of(kernel, SHAPE, args).reordering.staged) == staged
    expected, actual = run_all(kernel, SHAPE, *args, lanes=[None]), copies(args)
    assert interpret_reordered(kernel, SHAPE, actual) == steps
    assert_same_bits(actual[1:], expected[1:])


@pytest.mark.parametrize(
    "body",
    [
        "out[i, int(x[i, j]) % 5] += 1.0",
        "out[i, j] += x[i, j]",
        "out[i, j + 1] += out[i, j]",
        "t = x[i, j]\nfor k in range(n):\n    t *= t\n    out[i, j + k] += t",
        "for k in range(j):\n    out[i, k] += x[i, j]",
    ],
)
def test_other_sums_stay_as_they_are(tmp_path, body):
    assert not schedule_of(kernel_with(tmp_path, body), SHAPE, arguments()).reordering


def test_the_middle_of_a_gather_makes_no_records(tmp_path):
    kernel = kernel_with(tmp_path, BODIES["periodic"][0])
    first, gather = schedule_of(kernel, SHAPE, arguments()).reordered
    assert ops.ACCUMULATE not in first.kernel.ops
    assert [callee.name for callee in interior(gather.kernel, 2).kernel.calls] == ["redo"]


def test_the_planner_declines_a_box_that_is_mostly_empty(tmp_path):
    kernel = kernel_with(tmp_path, "out[i - 1, j] += x[i, j]")
    assert applies(kernel, SHAPE, arguments())
    assert not applies(kernel, SHAPE, arguments(shape=(4000, 40)))


def test_the_planner_declines_many_strays(tmp_path):
    kernel, args = kernel_with(tmp_path, "out[i, j + n] += x[i, j]"), arguments(-2, (3, 300))
    assert applies(kernel, (3, 300), args)
    assert not applies(kernel, (3, 300), [-100, *args[1:]])
    run_all(kernel, (3, 300), -100, *args[1:], lanes=[None])


def test_a_term_is_not_computed_again_from_memory_that_has_been_overwritten(tmp_path):
    kernel = kernel_with(tmp_path, "out[i, j + 1] += x[i, j]\nown[i, j] = 7.0")
    _, x, _, out = arguments()
    expected = out.copy()
    expected[:19, 1:38] += x[:19, :37]
    wp.launch(kernel, SHAPE, [0, x, x, out])
    assert_same_bits(out, expected)


@pytest.mark.parametrize(
    ("body", "thread"),
    [("out[i, j + 4] += x[i, j]", "0, 36"), ("out[j + 4, i] = x[j, i]", "0, 36")],
)
def test_an_error_names_the_launchs_own_thread(tmp_path, body, thread):
    with pytest.raises(IndexError, match=rf"thread \({thread}\): index 40 .* `out`"):
        wp.launch(kernel_with(tmp_path, body), SHAPE, arguments())


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sums_that_registers_would_round_are_exact(dtype):
    real = wp.dtype_from_numpy(np.dtype(dtype))

    @wp.kernel
    def spread(x: wp.array[real], out: wp.array[real]):
        i = wp.tid()
        for k in range(4):
            out[i + k] += x[i]

    # A tie that only the least term breaks, a cancellation, and magnitudes that overflow.
    info = np.finfo(dtype)
    runs = [[1, info.eps / 2, info.eps**3, 0], [1e30, 1e-30, -1e30, 0], [info.max, -info.max] * 2]
    x = np.tile(np.array(runs, dtype).ravel(), 50)
    out = run_all(spread, len(x), x, np.zeros(len(x) + 3, dtype), lanes=[None])[1]
    assert out[3] == 1 + info.eps
    assert out[7] == dtype(1e-30)


def test_explain_prints_the_steps(tmp_path):
    text = kernel_with(tmp_path, BODIES["costly"][0]).explain()
    assert "step 1: each thread, with the lanes along axis 1" in text
    assert "a value is kept in scratch memory" in text
    assert "step 2: each cell of `out` gathers its terms" in text
    assert "exact atomic add: summed in registers" in text
