"""Each limit in docs/language.md: beyond it a kernel is refused, with the line and the number."""

import jax
import pytest

import treadle as wp
from support.oracle import floats, load
from treadle._ir import limits


def kernel_of(tmp_path, lines, helpers=""):
    body = "".join(f"    {line}\n" for line in ["x = a[0]", *lines, "out[0] = x"])
    header = "@wp.kernel\ndef k(a: wp.array[float], out: wp.array[float]):\n"
    return load(tmp_path, helpers + header + body).k


def result(kernel, x=1.0):
    wp.launch(kernel, 1, [floats(x), out := floats(0)])
    return out[0]


def refused(kernel, message):
    with pytest.raises(wp.CompileError, match=rf"\.py:\d+:\d+: .*{message}"):
        result(kernel)


def chain(length, body, leaf="return x + 1.0", options=""):
    """Helpers `f0` to `f{length}`, in each of which `f` stands for the one before."""
    bodies = [leaf, *[body.replace("f(", f"f{k}(") for k in range(length)]]
    return "".join(
        f"@wp.func({options})\ndef f{k}(out, x):\n    {text}\n" for k, text in enumerate(bodies)
    )


TWICE = "return f(out, f(out, x))"
UNDER_A_BRANCH = ["if x > 5.0:", "    x = f40(out, x)"]


def test_an_exponential_tree_of_calls_compiles_as_calls_but_has_no_derivative(tmp_path):
    kernel = kernel_of(tmp_path, UNDER_A_BRANCH, chain(40, TWICE))
    assert result(kernel) == 1
    with pytest.raises(wp.CompileError, match="past the limit of 1,000,000"):
        jax.grad(lambda a: wp.jax_kernel(kernel)(a)[0].sum())(floats(1))


@pytest.mark.parametrize(
    "forcing",
    [
        {"options": "inline=True"},
        {"leaf": "return wp.atomic_add(out, 0, x)"},
        {"leaf": "return wp.zeros(2, dtype=float)[int(x)]"},
    ],
    ids=["inline", "atomic", "local array"],
)
def test_an_exponential_tree_that_must_be_inlined(tmp_path, forcing):
    kernel = kernel_of(tmp_path, UNDER_A_BRANCH, chain(40, TWICE, **forcing))
    refused(kernel, "with its calls inlined, `f.*past the limit of 1,000,000")


def test_the_depth_of_calls(tmp_path):
    helpers = chain(200, "return f(out, x) + 1.0")
    assert result(kernel_of(tmp_path, ["x = f199(out, x)"], helpers)) == 201
    refused(kernel_of(tmp_path, ["x = f200(out, x)"], helpers), "nested past the limit of 200")


@pytest.mark.parametrize(
    "helpers",
    [
        "@wp.func\ndef f(x):\n    return f(x)\n",
        "@wp.func\ndef f(x):\n    return g(x)\n@wp.func\ndef g(x):\n    return f(x)\n",
        "@wp.func\ndef f(x):\n    return f((x,))\n",
    ],
    ids=["direct", "mutual", "with ever new types"],
)
def test_recursion(tmp_path, helpers):
    refused(kernel_of(tmp_path, ["x = f(x)"], helpers), "`f` calls itself")


def test_nesting(tmp_path):
    exits = [f"if x == {k + 2}.0: return" for k in range(1001)]
    refused(kernel_of(tmp_path, exits), "nested past the limit of 1,000 levels")


def test_nesting_adds_up_along_calls(tmp_path):
    exits = "".join(f"if x == {k}.0: return x\n    " for k in range(100))
    helpers = chain(11, f"{exits}return f(out, x)")
    refused(kernel_of(tmp_path, ["x = f11(out, x)"], helpers), "limit of 1,000 levels")
    compiled_first = [f"x = f{k}(out, x)" for k in range(12)]
    refused(kernel_of(tmp_path, compiled_first, helpers), "limit of 1,000 levels")


UNROLLED_SQUARE = [
    "for i in range(300):",
    " for j in range(300):",
    "  x += float(wp.static(i * j))",
]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["for i in range(10**9): x += float(wp.static(i))"], "1,000,000,000 copies"),
        (UNROLLED_SQUARE, "90,000 copies, past the limit of 65,536"),
        (["t = x,", *["t = t, t"] * 60], "limit of 65,536 items"),
        (["t = x,", *["t = t + t"] * 60], "limit of 65,536 items"),
        (["t = *a[0:1000000000],"], "limit of 65,536 items"),
        (["x = ((9**1000) ** 1000) ** 1000"], "limit of 4,096 bits"),
        (["wp.vector(x, length=10**9)"], "limit of 4,096 components"),
        (["wp.identity(100000, dtype=float)"], "limit of 4,096 components"),
        (["v = wp.vector(x, length=4096)", "wp.outer(v, v)"], "limit of 4,096 components"),
        (["wp.zeros(65537, dtype=float)"], "a local array may take 262144 bytes"),
        (["x = wp.zeros(65536, dtype=float)[int(x)]"] * 5, "1048576 bytes in all"),
    ],
)
def test_a_few_lines_cannot_ask_for_too_much(tmp_path, lines, message):
    refused(kernel_of(tmp_path, lines), message)


def test_the_instructions_of_one_function(tmp_path):
    lines = ["m = wp.matrix(x, shape=(64, 64))", "m[int(x), int(x)] = 1.0", "m = m * m"]
    refused(kernel_of(tmp_path, lines), "limit of 200,000 instructions")


def test_the_number_of_functions(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "SPECIALISATIONS", 100)
    helpers = chain(40, 'f(out, (x, "a"))\n    f(out, (x, "b"))', leaf="pass")
    refused(kernel_of(tmp_path, ["f40(out, x)"], helpers), "limit of 100 functions")


def test_nested_loops_stop_unrolling_by_themselves(tmp_path):
    loops = [" " * depth + f"for i{depth} in range(16):" for depth in range(8)]
    lines = ["if x > 5.0:", *[f" {line}" for line in loops], " " * 20 + "x *= x"]
    assert result(kernel_of(tmp_path, lines)) == 1


def test_the_size_of_a_type():
    assert wp.types.matrix((64, 64), float)._length_ == 4096
    with pytest.raises(ValueError, match="limit of 4,096 components"):
        wp.types.vector(4097, float)
    member = wp.vec4
    with pytest.raises(ValueError, match="the struct `Pair` takes 524,288 bytes"):
        for _ in range(60):
            member = wp.struct(type("Pair", (), {"__annotations__": {"a": member, "b": member}}))


@pytest.mark.parametrize(
    ("dim", "message"),
    [(2**31, r"2\*\*31 - 1"), ((2**16,) * 4, r"2\*\*63"), ((1,) * 5, "at most 4")],
)
def test_the_size_of_a_launch(tmp_path, dim, message):
    with pytest.raises(ValueError, match=message):
        wp.launch(kernel_of(tmp_path, []), dim, [floats(0), floats(0)])
