import random

import numpy as np
import pytest

import treadle as wp
from support.derivatives import Derivatives, Doubles
from support.oracle import assert_same_bits, load, settings
from treadle._passes import outline
from treadle._pipeline import stages

rng = np.random.default_rng(0)


def kernel_of(folder, body, prelude=""):
    source = (
        f"{prelude}\nDoubles = wp.array[wp.float64]\n@wp.kernel\n"
        "def kernel(n: wp.array[int], x: Doubles, y: Doubles):\n"
        "    i, one = wp.tid(), wp.float64(1.0)\n    " + body.replace("\n", "\n    ")
    )
    return load(folder, source).kernel


BODIES = {
    "in place": "x[i] = x[i] * y[i]",
    "overwritten and read back": "x[i] = x[i] * x[i]\nx[i] = x[i] * y[i]\ny[i] = x[i] / y[i]",
    "gather and scatter": "y[n[i]] += x[n[i]] * x[-1 - i]",
    "permuted stores": "y[i * 7 % 11] = x[i] * x[i]",
    "spare threads": "y[0] = x[0] * x[1]",
    "divergent product": "p = one\nfor k in range(n[i]): p *= x[k]\ny[i] = p",
    "sum, then square": "t = one\nfor k in range(i): t += x[k] * x[i]\ny[i] = t * t",
    "a loop longer than the stack": (
        "p = x[i]\nfor k in range(40 * i): p = 0.9 * p + x[k % 11] / (one + p * p)\ny[i] = p"
    ),
    "nested loops with exits": (
        "p = one\nfor a in range(i):\n  if a == 2: continue\n  for b in range(a):\n"
        "    p = p * x[b] + x[a]\n    if b > n[i]: break\n  if p > 30.0: break\ny[i] = p"
    ),
    "until converged": "v = x[i]\nwhile v < 50.0: v *= x[i] + 1.0\ny[i] = v",
    "cells overwritten in a loop": (
        "for k in range(n[i]):\n  y[i] = y[i] * x[i] + y[i]\n  x[i] = wp.sqrt(x[i])"
    ),
    "a sum that is read back": "y[i] += x[i] * x[i]\nx[i] = y[i] * x[i]",
    "local array": (
        "a = wp.zeros(4, wp.float64)\nfor k in range(i):\n"
        "  a[k & 3] = a[(k + 1) & 3] * x[k] + x[i]\ny[i] = a[0] * a[1]"
    ),
    "slots": "if x[i] > 1.0: y[wp.atomic_add(n, 0, 1) % 11] = x[i] * x[i]",
    "atomic extremes": "wp.atomic_max(y, n[i], x[i] * x[i])",
    "chosen views": "a = x[1:] if i & 1 else x[::-1]\ny[i] = a[n[i]] * wp.abs(a[0] - 1.0)",
    "components": (
        "v = wp.vec3d(x[i], 1.0, 2.0)\nv[i % 3] *= x[0]\nv[0] += x[i]\n"
        "y[i] = wp.length(v) + wp.min(v)"
    ),
}


@pytest.mark.parametrize("name", BODIES)
def test_both_modes_match_finite_differences(tmp_path, name):
    n, x, y = rng.integers(0, 7, 11), rng.uniform(0.5, 1.5, 11), rng.uniform(0.5, 1.5, 11)
    Derivatives(kernel_of(tmp_path, BODIES[name]), 11, n, x, y).check()


def random_body(seed):
    pick = random.Random(seed).choice

    def number(depth=2):
        if depth == 0:
            return pick(["a", "b", "y[i]", "x[i]", "x[n[i]]", "local[i & 1]", "local[1]"])
        p, q = number(depth - 1), number(depth - 1)
        forms = [f"({p} + {q})", f"({p} * {q})", f"wp.max({p}, {q})", f"wp.where({p} > b, {q}, a)"]
        return pick([*forms, f"({p} / (1.0 + {q} * {q}))"])

    def block(depth, in_loop):
        for _ in range(pick([2, 3])):
            count = pick(["n[i]", "i % 3"])
            kind = pick(["set", "set", "exit" if in_loop else "set", *["if", "for"] * bool(depth)])
            if kind == "set":
                target = pick(["a =", "b =", "a +=", "y[i] =", "local[i & 1] =", "local[1] +="])
                yield f"{target} wp.clamp({number()}, -2.0, 2.0) * 0.7"
            elif kind == "exit":
                yield f"if {number(1)} > 1.1: {pick(['break', 'continue'])}"
            else:
                yield (f"if {number(1)} < 0.9:" if kind == "if" else f"for k in range({count}):")
                yield from (f"  {line}" for line in block(depth - 1, in_loop or kind == "for"))

    start = ["a, b, local = x[i], x[0], wp.zeros(2, wp.float64)"]
    return "\n".join([*start, *block(2, False), *block(2, False), "y[i] = y[i] + a * b + local[0]"])


@pytest.mark.parametrize("seed", range(12))
def test_reverse_mode_is_the_transpose_of_forward_mode(tmp_path, seed):
    n, x, y = rng.integers(0, 5, 11), rng.uniform(0.5, 1.5, 11), rng.uniform(0.5, 1.5, 11)
    Derivatives(kernel_of(tmp_path, random_body(seed)), 11, n, x, y).check(differences=False)


@pytest.mark.parametrize(
    "body",
    [
        "y[i] = wp.sqrt(x[i]) if x[i] > 0.0 else 3.0 * x[i]",
        "y[i] = wp.where(x[i] > 0.0, wp.sqrt(x[i]), 3.0 * x[i])",
        "root = wp.sqrt(x[i])\nif x[i] > 0.0: y[i] = root\nelse: y[i] = 3.0 * x[i]",
        "r, t = wp.sqrt(x[i]), 3.0 * x[i]\nfor k in range(n[i]): t += r - 3.0 * x[i]\ny[i] = t",
    ],
)
def test_a_path_that_is_not_taken_leaks_no_nan(tmp_path, body):
    launch = Derivatives(kernel_of(tmp_path, body), 9, [1, 0, 0] * 3, [4, 0, -9] * 3, [0] * 9)
    assert launch.gradient()[0].tolist() == [0.25, 3, 3] * 3


def test_of_several_stores_to_a_cell_only_the_last_counts(tmp_path):
    launch = Derivatives(kernel_of(tmp_path, "y[i // 10] = x[i]"), 20, [0], [1] * 20, [0, 0])
    assert np.flatnonzero(launch.gradient()[0]).tolist() == [9, 19]
    assert launch.jvp([np.arange(20), [0, 0]])[1].tolist() == [9, 19]


def test_a_long_product_is_differentiated(tmp_path):
    kernel = kernel_of(tmp_path, BODIES["divergent product"])
    x = rng.uniform(0.999, 1.001, 100_000)
    np.testing.assert_allclose(Derivatives(kernel, 1, [len(x)], x, [0]).gradient()[0], x.prod() / x)


def test_gradients_have_the_same_bits_for_any_lanes_and_threads(tmp_path):
    kernel = kernel_of(tmp_path, "p = one\nfor k in range(n[i]): p *= x[k] - x[i]\ny[n[i]] += p")
    launch = Derivatives(kernel, 3000, rng.integers(0, 60, 3000), rng.normal(size=3000), [0] * 60)
    wanted = launch.gradient()[0]
    for lanes, threads in ((1, 1), (4, 7)):
        with settings(lanes=lanes, num_threads=threads):
            assert_same_bits(launch.gradient()[0], wanted)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("y[i] = wp.atomic_add(x, 0, y[i])", "depends on other threads"),
        ("y[i] = wp.cast(wp.cast(x[i], wp.int64) + 1, wp.float64)", "rebuilt from the bits"),
        ("y[i] = wp.array(ptr=x.ptr, shape=2, dtype=wp.float64)[i]", "address"),
    ],
)
def test_what_cannot_be_differentiated_is_refused_by_line(tmp_path, body, reason):
    with pytest.raises(wp.CompileError, match=rf"\.py:6:\d+: this cannot be diff.*{reason}"):
        Derivatives(kernel_of(tmp_path, body), 2, [0], [1, 2], [0, 0]).gradient()


def test_a_custom_gradient_replaces_the_derivative_even_of_a_compiled_kernel():
    @wp.func
    def scaled(table: Doubles, v: wp.vec2d, k: int):
        return table[k] * v.x, v.y

    @wp.kernel
    def kernel(table: Doubles, x: Doubles, y: Doubles):
        a, b = scaled(table, wp.vec2d(x[wp.tid()]), wp.tid())
        y[wp.tid()] = a + 2.0 * b

    def gradient():
        return [each.tolist() for each in Derivatives(kernel, 2, [2, 3], [5, 7], [0, 0]).gradient()]

    assert gradient()[:2] == [[5, 7], [4, 5]]

    @wp.func_grad(scaled)
    def _(table: Doubles, v: wp.vec2d, k: int, first: wp.float64, second: wp.float64):
        wp.adjoint[table][0] += 10.0 * first * v.x
        for _ in range(k + 1):
            wp.adjoint[v].y += second

    assert gradient()[:2] == [[120, 0], [2, 4]]
    with pytest.raises(wp.CompileError, match="reverse mode only"):
        Derivatives(kernel, 2, [2, 3], [5, 7], [0, 0]).jvp([[1, 1]] * 3)


def test_a_kernel_can_take_a_gradient_and_be_differentiated_itself():
    @wp.func
    def power(x: wp.float64, n: int):
        result = wp.float64(1.0)
        for _ in range(n):
            result *= x
        return result

    @wp.kernel
    def kernel(x: Doubles, y: Doubles):
        slope, _ = wp.grad(power)(x[wp.tid()], wp.tid() + 1)
        y[wp.tid()] = slope

    assert wp.grad(power)(wp.float64(2), 3) == (wp.float64(12), 0)
    assert Derivatives(kernel, 4, [2] * 4, [0] * 4).gradient()[0].tolist() == [0, 2, 12, 48]


def test_a_derivative_that_keeps_a_log_is_right_however_large(tmp_path, monkeypatch):
    monkeypatch.setattr(stages, "FOR_CPU", outline.Thresholds(0, 8, 1))
    kernel = kernel_of(tmp_path, "for k in range(n[i]): y[i] = y[i] * y[i] * x[i] + 0.125")
    Derivatives(kernel, 3, [1, 4, 2], [0.5, 0.6, 0.7], [0.9, 0.8, 0.7]).check()


def test_a_rule_s_stores_prints_and_assertions_take_effect(capfd):
    @wp.func
    def doubled(x: float, i: int, seen: wp.array[float]):
        return 2.0 * x

    @wp.func_grad(doubled)
    def _(x: float, i: int, seen: wp.array[float], cotangent: float):
        assert cotangent < 100.0
        wp.printf("%g\n", cotangent)
        seen[i] += cotangent
        wp.adjoint[x] += 2.0 * cotangent

    @wp.kernel
    def kernel(x: wp.array[float], seen: wp.array[float], y: wp.array[float]):
        y[wp.tid()] = 3.0 * doubled(x[wp.tid()], wp.tid(), seen)

    x, seen, y = wp.ones(2, requires_grad=True), wp.zeros(2), wp.zeros(2, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(kernel, 2, [x, seen, y])
    tape.backward(grads={y: wp.array([1.0, 5.0], dtype=float)})
    assert (x.grad.list(), seen.list()) == ([6, 30], [3, 15])
    assert capfd.readouterr().out == "3\n15\n"
    with pytest.raises(AssertionError, match="cotangent < 100"):
        tape.backward(grads={y: wp.full(2, 50.0)})
