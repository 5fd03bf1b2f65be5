"""Kernels share a helper's IR, but only where lowering it again would give the same."""

import textwrap

import numpy as np
import pytest

import treadle as wp
from support.oracle import interpret, load

FACTORY = """
def make():
    @wp.kernel
    def kernel(y: wp.array[wp.float64]):
        y[0] = wp.float64(outer())

    return kernel
"""


def module_with(folder, preamble, body):
    inner = "@wp.func\ndef inner():\n" + textwrap.indent(body, "    ")
    outer = "@wp.func\ndef outer():\n    return inner()"
    return load(folder, "\n".join(["import dataclasses, types", preamble, inner, outer, FACTORY]))


def result_of(kernel):
    interpret(kernel, 1, [y := np.zeros(1)])
    return y[0]


def helpers_of(kernel):
    return [f for f in kernel._program().function.reachable() if f.name in ("inner", "outer")]


def test_a_helper_is_lowered_once_while_its_globals_stay(tmp_path):
    module = module_with(tmp_path, "K = 2.0", "return wp.sqrt(K) * wp.static(K)")
    assert helpers_of(module.make()) == helpers_of(module.make()) != []


STRUCT = "@wp.struct\nclass S:\n    x: {}\n"
COUNTING = STRUCT.format("float = dataclasses.field(default_factory=lambda: K)")


@pytest.mark.parametrize(
    ("preamble", "body", "change"),
    [
        ("K = 1.0", "return K", "K = 2.0"),
        ("K = 0.0", "return wp.copysign(1.0, K)", "K = -0.0"),
        ("K = 7", "return K / 2", "K = 7.0"),
        ("K = [1.0]", "return K[0]", "K[0] = 2.0"),
        ("K = {0: 1.0}", "return K[0]", "K[0] = 2.0"),
        ("K = wp.vec2(1.0)", "return K[0]", "K[0] = 2.0"),
        ("K = wp.vec2(0.5)", "return K.x / K.dtype(3)", "K = wp.vec2d(0.5)"),
        ("K = wp.float32(1.0)", "return K", "K.value = 2.0"),
        (STRUCT.format("float") + "K = S()", "return K.x", "K.x = 2.0"),
        ("K = types.SimpleNamespace(x=1.0)", "return K.x", "K.x = 2.0"),
        ("K = types.SimpleNamespace(x=1.0)", "k = K\nreturn k.x", "K.x = 2.0"),
        ("class K: x = 1.0", "k = K\nreturn k.x", "K.x = 2.0"),
        ("class K: x, __class_getitem__ = 1, lambda c, _: c.x", "return K[0]", "K.x = 2"),
        ("K = 1.0\n" + COUNTING, "return S().x", "K = 2.0"),
        ("K = 1.0\ndef f(k): return K + k", "k = 0\nreturn wp.static(f(k))", "K = 2.0"),
        ("K = 1.0\ndef f(): return float if K == 1 else int", "k: f() = 7\nreturn k / 2", "K = 2"),
        ("K = wp.vec2(1.0)\n@wp.func\ndef f(k=K): return k[0]", "return f()", "K[0] = 2"),
        ("f = wp.sin", "return f(1.0)", "f = wp.cos"),
        ("", "return abs(-1.0)", "abs = wp.sin"),
        (
            "@wp.func\ndef one(a: float, b: wp.vec2): return a\n"
            "@wp.func\ndef two(a: float, b: wp.vec2): return b[0]\nadd = one",
            "return 1.0 + wp.vec2(2.0)",
            "add = two",
        ),
    ],
)  # fmt: skip
def test_a_later_kernel_sees_what_has_changed_for_a_helpers_helper(
    tmp_path, preamble, body, change
):
    module = module_with(tmp_path, preamble, body)
    before = result_of(first := module.make())
    exec(change, vars(module))
    afresh = result_of(module_with(tmp_path, f"{preamble}\n{change}", body).make())
    assert result_of(module.make()) == afresh != before
    assert result_of(first) == before


def test_a_kernel_that_took_a_shared_helper_keeps_the_globals_that_it_read(tmp_path):
    module = module_with(tmp_path, "K = 1.0", "return K")
    assert result_of(module.make()) == result_of(second := module.make()) == 1.0
    module.K = 2.0
    second._programs.clear()
    assert result_of(second) == 1.0


@pytest.mark.parametrize("declare", [wp.func_replay, wp.func_jvp])
def test_a_later_derivative_reaches_a_helper_that_was_shared(tmp_path, declare):
    module = module_with(tmp_path, "", "return 1.0")
    assert not any(helper.rule for helper in helpers_of(module.make()))

    @declare(module.inner)
    def rule():
        return 1.0

    assert any(helper.rule for helper in helpers_of(module.make()))


def test_a_shared_helper_still_tells_that_the_block_matters(tmp_path):
    module = module_with(tmp_path, "", "return wp.block_dim()")
    assert [module.make()._program().block_size for _ in range(2)] == [1, 1]
    assert result_of(module.make()._in_blocks(4)) == 4


def test_options_that_shape_the_ir_keep_helpers_apart(tmp_path):
    module = module_with(tmp_path, "", "return 1.0")
    unfused = module.make()
    unfused._options["fuse_fp"] = False
    assert not set(helpers_of(module.make())) & set(helpers_of(unfused))


@pytest.mark.parametrize("indent", ["", "    "])
def test_a_function_is_read_to_its_end_though_lines_in_it_start_at_the_margin(tmp_path, indent):
    lines = ["@wp.kernel", "def kernel(", "    y: wp.array[wp.float64],", "):", "    y[0] = ("]
    source = (
        "".join(f"{indent}{line}\n" for line in lines) + f'1.0)\n# A comment.\n{indent}    """\n'
    )
    source += f'def text():\n"""\n\n{indent}    if False:\n{indent}        y[0] = 2.0\nafter = 1\n'
    kernel = load(tmp_path, ("if True:\n" if indent else "\n") + source).kernel
    body = kernel._definition.source.tree.body
    assert [node.lineno for node in body] == [6, 9, 13] and result_of(kernel) == 1.0
