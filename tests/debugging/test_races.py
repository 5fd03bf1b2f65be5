"""`config.check_races` finds races and nothing else, and the obvious ones get a warning."""

import warnings

import jax
import numpy as np
import pytest

import treadle as wp
from support.jax_kernels import Floats, Floats2d, Ints, fails_while_running
from support.oracle import floats, ints, load, settings

pytestmark = pytest.mark.filterwarnings("ignore:.*has a race")


@pytest.fixture(autouse=True)
def _checking():
    with settings(check_races=True):
        yield


def line_of(function, offset):
    return rf"test_races.py:{function.func.__code__.co_firstlineno + offset}\b"


@wp.kernel
def scatter(x: Floats, cells: Ints, out: Floats):
    out[cells[wp.tid()]] = x[wp.tid()]


def test_two_different_values_in_one_cell():
    where = line_of(scatter, 2)
    message = (
        rf"{where}, thread 3: a race: it stores to `out\[5\]`, and thread 1 stores another value "
        rf"to it at \S*{where}"
    )
    with pytest.raises(RuntimeError, match=message):
        wp.launch(scatter, 4, [floats(1, 2, 3, 4), ints(0, 5, 1, 5), np.zeros(6, "f4")])
    with pytest.raises(RuntimeError, match="a race"):
        wp.launch(scatter, 2, [floats(0.0, -0.0), ints(0, 0), floats(1)])


def test_equal_values_are_no_race():
    out = floats(0, 0)
    wp.launch(scatter, 4, [floats(2, np.nan, 2, -np.nan), ints(0, 1, 0, 1), out])
    assert out[0] == 2


@wp.func(inline=False)
def peek(row: Floats, j: int):
    return row[j]


@wp.kernel
def shift(source: Floats2d, step: int, target: Floats2d):
    i, j = wp.tid()
    target[i, j] = peek(source[i], j + step)


@pytest.mark.parametrize(
    ("step", "start", "message"),
    [
        (
            0,
            1,
            r"{0}, thread \(0, 1\): .* reads `source\[0, 1\]`, and thread \(0, 0\) stores .*{1}",
        ),
        (
            1,
            0,
            r"{1}, thread \(0, 1\): .* stores to `target\[0, 1\]`, and thread \(0, 0\) reads .*{0}",
        ),
    ],
)
def test_a_read_of_another_thread_s_cell_through_views_and_helpers(step, start, message):
    both = wp.zeros((2, 5))
    with pytest.raises(RuntimeError, match=message.format(line_of(peek, 2), line_of(shift, 3))):
        wp.launch(shift, (2, 4), [both, step, both[:, start:]])
    wp.launch(shift, (2, 4), [both, start, both[:, start:]])


def test_atomics_race_only_with_plain_accesses():
    @wp.kernel
    def k(mode: int, total: wp.array[wp.vec2], seen: Floats):
        i = wp.tid()
        if mode == 1 and i == 2:
            total[0].y = 0.0
        if mode == 2:
            seen[i] = total[0].x
        total[0].x += 1.0

    for mode in 0, 1:
        wp.launch(k, 4, [mode, total := wp.zeros(1, dtype=wp.vec2), wp.zeros(4)])
        assert total.numpy().tolist() == [[4, 0]]
    with pytest.raises(
        RuntimeError, match=r"thread 1: .* reads `total\[0\]`, and thread 0 updates"
    ):
        wp.launch(k, 4, [2, total, wp.zeros(4)])


def test_what_a_lock_guards_is_no_race():
    @wp.kernel
    def k(lock: Ints, careless: int, product: Floats):
        while wp.tid() != careless and wp.atomic_cas(lock, 0, 0, 1) != 0:
            pass
        product[0] *= 2.0
        wp.atomic_exch(lock, 0, 0)

    wp.launch(k, 5, [ints(0), -1, product := floats(1)])
    assert product[0] == 32
    with pytest.raises(RuntimeError, match="thread 3: a race"):
        wp.launch(k, 5, [ints(0), 3, product])


def test_in_jax_members_are_apart_and_derivatives_work():
    def call(x, cells):
        return wp.jax_kernel(scatter)(x, cells)[0].sum()

    x = np.float32([[1, 2], [3, 4]])
    assert jax.vmap(jax.grad(call))(x, np.int32([[0, 1], [1, 0]])).tolist() == [[1, 1], [1, 1]]
    with fails_while_running(r"thread 1 of batch member 1: .*`out\[0\]`, and thread \(1, 0\)"):
        jax.block_until_ready(jax.vmap(call)(x, np.int32([[0, 1], [0, 0]])))


def compiled(folder, *lines):
    body = "\n    ".join(lines)
    parameters = "a: wp.array[float], b: wp.array[float], counts: wp.array[int], n: int"
    header = f"@wp.kernel\ndef k({parameters}):\n    i = wp.tid()"
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        load(folder, f"{header}\n    {body}\n").k._program()
    return [(each.lineno, str(each.message)) for each in caught]


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        (["a[0] = b[i]"], "its own value to one cell of `a`"),
        (["b[n] = b[n] + a[i]"], "its own value to one cell of `b`"),
        (["a[i] = a[i - 1] + a[i + 1]"], "its neighbour writes in `a`"),
        (["if i > 0 and i < n:", "    a[i] += 1.0; b[i] = b[i - 1]"], "neighbour writes in `b`"),
        (["a[i] = a[(i + 2) % len(a)]"], "neighbour writes in `a`"),
        (["a[i] = a[(i + n - 1) % n]"], "neighbour writes in `a`"),
        (["a[i] = a[(i + 1) & 255]"], "neighbour writes in `a`"),
        (["a[i] = a[wp.min(i + 1, n - 1)]"], "neighbour writes in `a`"),
        (["a[i] = a[wp.clamp(i - 1, 0, n - 1)]"], "neighbour writes in `a`"),
        (["a[i] = a[n - 1 if i == 0 else i - 1]"], "neighbour writes in `a`"),
        (["if i == 0:", "    return", "a[i] = a[i - 1]"], "neighbour writes in `a`"),
    ],
)
def test_an_obvious_race_gets_a_warning_at_its_line(tmp_path, lines, reason):
    ((line, message),) = compiled(tmp_path, *lines)
    assert line == 3 + len(lines) and reason in message


@pytest.mark.parametrize(
    "lines",
    [
        ["a[0] = b[n]"],
        ["a[0] += b[i]"],
        ["if i == 0:", "    a[0] = b[i]"],
        ["if i < 1:", "    a[0] = b[i]"],
        ["if i % 2 == n:", "    a[i] = a[i - 1] + a[i + 1]"],
        ["a[i + 512] = a[i]"],
        ["a[2 * i] = a[2 * i + 1]"],
        ["a[i] = a[i] * b[i - 1]"],
        ["slot = wp.atomic_add(counts, 0, 1)", "a[slot] = float(i)"],
        ["a[wp.atomic_add(counts, n, 2) + 1] = b[i]"],
        ["while wp.atomic_cas(counts, 0, 0, 1):", "    pass", "a[0] = b[i]", "counts[0] = 0"],
        ["own = wp.zeros(1, dtype=int)", "own[0] = i", "a[own[0]] = b[i]"],
        ["if i < 1:", "    a[i] = a[i + 1]"],
        ["if i >= n - 1:", "    a[i] = a[i - 1]"],
        ["if i > 0:", "    b[i] = 0.0", "else:", "    a[i] = a[i + 1]"],
        ["a[i] = a[i % n]"],
        ["a[i] = a[(i + n) % n]"],
        ["a[i] = a[wp.min(i, n - 1)]"],
    ],
)
def test_what_may_be_right_gets_none(tmp_path, lines):
    assert compiled(tmp_path, *lines) == []


def test_a_race_through_a_helper_or_along_one_axis_gets_a_warning():
    @wp.func
    def right_of(u: Floats2d, i: int, j: int):
        return u[i, (j + 1) % u.shape[1]]

    @wp.kernel
    def k(u: Floats2d):
        i, j = wp.tid()
        u[i, j] = right_of(u, i, j)

    with pytest.warns(RuntimeWarning, match="its neighbour writes in `u`"):
        k._program()
