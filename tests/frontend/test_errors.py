import re

import numpy as np
import pytest

import treadle as wp
from support.oracle import floats, load

PRELUDE = """\
import numpy as np
TABLE, SHARED = np.zeros(3), wp.zeros(3)
def plain(x): return x
@wp.func
def scale(value: float, factor: float = 2.0): return value * factor
@wp.kernel
def kernel(a: wp.array[float], m: wp.array2d[wp.vec3], n: int, x: float):
"""


@pytest.mark.parametrize(
    ("body", "culprit", "message"),
    [
        ("y = valeu", "valeu", "`valeu` is not defined"),
        ("y = scael(x)", "scael", "did you mean `scale`?"),
        ("y = wp.lenght(x)", "wp.lenght", "did you mean `length`?"),
        ("y = a.shpe", "a.shpe", "did you mean `shape`?"),
        ("y = m[0, 0].w", "m[0, 0].w", "vec3f has no attribute `w`"),
        ("y = 1 + (x + n)", "x + n", "convert one side with `wp.float32(...)`"),
        ("y = n * 0.5", "n * 0.5", "cannot take int32 and the float 0.5"),
        ("y = n + 2**40", "n + 2**40", "does not fit in int32"),
        ("y = x << 1", "x << 1", "`<<` cannot take float32"),
        ("y = m[0, 0] * m[0, 1]", "m[0, 0] * m[0, 1]", "wp.cw_mul"),
        ("y = m[0, 0] + x", "m[0, 0] + x", "cannot take vec3f and float32"),
        ("y = m[0, 0] * x + x", "m[0, 0] * x + x", "cannot take vec3f and float32"),
        ("y = wp.dot(m[0, 0], wp.vec2())", "wp.dot(m[0, 0], wp.vec2())", "`b` must be vec3f"),
        ("y = wp.cross(wp.vec2(), wp.vec2())", "wp.cross(wp.vec2(), wp.vec2())", "length 3"),
        ("y = wp.sin(n)", "wp.sin(n)", "must be Float, not int32"),
        ("y = wp.vec3(x, x)", "wp.vec3(x, x)", "has 3 components"),
        ("y = scale(n)", "scale(n)", "`value` must be float32, not int32"),
        ("y = scale(x, fctor=x)", "scale(x, fctor=x)", "did you mean `factor`?"),
        ("y = scale()", "scale()", "its parameters are (value, factor)"),
        ("y = plain(x)", "plain(x)", "decorate it with `@wp.func`"),
        ("y = TABLE[n]", "TABLE[n]", "pass it as an argument"),
        ("y = TABLE * x", "TABLE * x", "pass it as an argument"),
        ("y = scale(SHARED)", "scale(SHARED)", "pass it as an argument"),
        ("wp.atomic_add(TABLE, 0, x)", "wp.atomic_add(TABLE, 0, x)", "pass it as an argument"),
        ("if TABLE: pass", "TABLE", "pass it as an argument"),
        ("y = np.sqrt(x)", "np.sqrt(x)", "use `wp.sqrt(...)`"),
        ("y = np.linalg.norm(m[0, 0])", "np.linalg.norm(m[0, 0])", "use `wp.length(...)`"),
        ("y = np.array([x, x])", "np.array([x, x])", "as in `wp.vec2(x, y)`"),
        ("y = np.sinc(x)", "np.sinc(x)", "write it as a `@wp.func`"),
        ("y = wp.clip(x, 0, 1)", "wp.clip", "use `wp.clamp(...)`"),
        ("for i, j in wp.ndrange(n, n): pass", "wp.ndrange", "nest `range` loops"),
        ("y = wp.mat22().T", "wp.mat22().T", "use `wp.transpose(...)`"),
        ("y = m[0, 0].norm()", "m[0, 0].norm", "use `wp.length(...)`"),
        ("y = a.sum()", "a.sum", "not on whole arrays"),
        ("y = a * x", "a * x", "not on whole arrays"),
        ("y = m[wp.vec2i()]", "m[wp.vec2i()]", "as in `a[v[0], v[1]]`"),
        ("y = m[wp.vec2()]", "m[wp.vec2()]", "as in `a[int(v[0]), int(v[1])]`"),
        ("wp.atomic_add(m, wp.vec2i(), x)", "wp.atomic_add(m, wp.vec2i(), x)", "each component"),
        ("y = m[0, 0] - 0.5", "m[0, 0] - 0.5", "repeat it with `wp.vec3f(...)`"),
        ("y = x - m[0, 0] * x", "x - m[0, 0] * x", "`-` cannot take float32 and vec3f"),
        ("y = m[0, 0] / n", "m[0, 0] / n", "convert one side with `wp.float32(...)`"),
        ("y = wp.vec2i() * x", "wp.vec2i() * x", "convert one side with `wp.vec2f(...)`"),
        ("y = m[0, 0] ** 2", "m[0, 0] ** 2", "wp.length_sq"),
        ("y = m[0, 0] < x", "m[0, 0] < x", "compare components"),
        ("y = a[x]", "a[x]", "an index must be an integer, not float32"),
        ("y = a[0, 1]", "a[0, 1]", "takes 1 index, not 2"),
        ("y = m[0, 0][3]", "m[0, 0][3]", "index 3 is out of range"),
        ("y = x[0]", "x[0]", "cannot be indexed"),
        ("a[0] = n", "a[0]", "must be float32, not int32"),
        ("m[0, 0] = x, x, x", "m[0, 0]", "make one with `wp.vec3f(...)`"),
        ("m[0] = m[0, 0]", "m[0]", "give an index for each axis"),
        ("wp.vec2().x = x", "wp.vec2().x", "cannot be assigned"),
        ("p, q = m[0, 0]", "p, q", "cannot unpack 3 values into 2 names"),
        ("y = z; z = 1", "z", "used before it is assigned"),
        ("y = x if n else n", "x if n else n", "different types: float32 and int32"),
        ("y = [k for k in (1, 2)]", "[k for k in (1, 2)]", "cannot use a comprehension"),
        ("del x", "del x", "cannot use `del`"),
        ("return x", "return x", "a kernel cannot return a value"),
        ("for k in range(x): pass", "range(x)", "`range` takes integers"),
        ("for k in n: pass", "n", "cannot loop over int32"),
        ("for k in range(n): n = x", "for k in range(n): n = x", "int32 before this loop"),
        ("if m[0, 0]: pass", "m[0, 0]", "neither true nor false"),
        ("wp.atomic_add(a[0], x)", "wp.atomic_add(a[0], x)", "takes an array first"),
        ("wp.atomic_add(m, 0, x)", "wp.atomic_add(m, 0, x)", "takes (arr, i, j, value)"),
        ("wp.atomic_or(a, 0, x)", "wp.atomic_or(a, 0, x)", "no atomic `or` of float32"),
        ("y = wp.static(n + 1)", "wp.static(n + 1)", "no run-time value"),
    ],
)
def test_a_mistake_is_pointed_at(tmp_path, body, culprit, message):
    module = load(tmp_path, f"{PRELUDE}    {body}\n")
    with pytest.raises(wp.CompileError) as caught:
        wp.launch(module.kernel, 1, [None, None, 0, 0.0])
    heading, line, carets, *_ = str(caught.value).splitlines()
    assert message in str(caught.value)
    assert line[carets.index("^") : len(carets)] == culprit
    assert heading.startswith(f"{module.__file__}:8:{carets.index('^') + 1}: ")


@pytest.mark.parametrize("trips", ["n", "3"])
@pytest.mark.parametrize(
    ("update", "hint"),
    [
        ("s += a[k]", "start it as `s = 0.0`"),
        ("s -= a[k] * x", "start it as `s = 0.0`"),
        ("s = wp.max(s, a[k])", "start it as `s = 0.0`"),
        ("s += m[0, k]", "start it as `s = wp.vec3f(...)`"),
        ("s += wp.int64(k)", "start it as `s = wp.int64(...)`"),
        ("s += int(n * x)", "convert one side with `wp.float32(...)`"),
        ("s += wp.int8(k)", "convert one side with `wp.int32(...)`"),
    ],
)
def test_the_literal_that_starts_a_sum_is_blamed_if_it_is_at_fault(tmp_path, trips, update, hint):
    module = load(tmp_path, f"{PRELUDE}    s = 0\n    for k in range({trips}): {update}\n")
    with pytest.raises(wp.CompileError, match=re.escape(hint)):
        wp.launch(module.kernel, 1, [None, None, 0, 0.0])


def test_an_error_in_a_helper_shows_the_chain_of_calls(tmp_path):
    module = load(
        tmp_path,
        """\
        @wp.func
        def inner(x): return x.y
        @wp.func
        def outer(x): return inner(x)
        @wp.kernel
        def kernel(x: float): outer(x)
        """,
    )
    with pytest.raises(wp.CompileError) as caught:
        wp.launch(module.kernel, 1, [0.0])
    places = re.findall(r"(?:`(\w+)`, called from )?\S+\.py:(\d+:\d+)", str(caught.value))
    assert places == [("", "2:22"), ("inner", "4:22"), ("outer", "6:23")]


@pytest.mark.parametrize(
    ("helper", "message"),
    [
        ("if n: return 1", "can reach its end without returning"),
        ("return helper(n)", "calls itself"),
        ("return wp.tid()", "only in a kernel"),
        ("if n: return wp.vec2()\n    return n", "on one path and"),
        ("if n: y = wp.vec2()\n    else: y = n\n    return y", "`y` cannot be used here"),
        ("s = 0.0\n    for k in range(n): s = wp.float64(k)", "start it as `s = wp.float64(...)`"),
    ],
)
def test_a_faulty_helper_is_refused(tmp_path, helper, message):
    source = (
        f"@wp.func\ndef helper(n: int):\n    {helper}\n@wp.kernel\ndef kernel(n: int): helper(n)"
    )
    with pytest.raises(wp.CompileError, match=re.escape(message)):
        wp.launch(load(tmp_path, source).kernel, 1, [0])


def test_a_parameter_needs_a_type():
    @wp.kernel
    def kernel(out):
        pass

    with pytest.raises(wp.CompileError, match=r"test_errors.py:\d+:16: the parameter `out` has no"):
        wp.launch(kernel, 1, [1])


def test_a_broken_kernel_stores_nothing_and_fails_alike_each_time():
    @wp.kernel
    def kernel(out: wp.array[float]):
        out[0] = 1.0
        out[0] = missing  # noqa: F821

    out, texts = floats(0), []
    for _ in range(2):
        with pytest.raises(wp.CompileError) as caught:
            wp.launch(kernel, 1, [out])
        texts.append(str(caught.value))
    assert texts[0] == texts[1] and not np.any(out)


@pytest.mark.parametrize("header", ["for k in range(0)", "while False", "if False"])
def test_code_that_a_constant_rules_out_gives_a_name_no_type(tmp_path, header):
    module = load(tmp_path, f"{PRELUDE}    {header}: y = x\n    a[0] = y\n")
    with pytest.raises(wp.CompileError, match="(?s)`y` is used before.*a constant rules out"):
        wp.launch(module.kernel, 1, [None, None, 0, 0.0])
