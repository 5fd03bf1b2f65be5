"""A function or a struct that a later cell or a reload defines again replaces the old one."""

import doctest
import functools
import pickle

import jax
import jax.numpy as jnp
import pytest

import treadle as wp
from support.cells import Cells, launched, load_module
from treadle._frontend.function import registrations

needs_jax = pytest.mark.skipif(jax.__version_info__ < (0, 8), reason="needs JAX 0.8 or later")

HELPER = "@wp.func\ndef helper(x: float):\n    return {} * x\n"
KERNEL = "@wp.kernel\ndef kernel(out: wp.array[float]):\n    out[0] = {}\n"
ELEMENTWISE = """
@wp.kernel
def each(x: wp.array[float], out: wp.array[float]):
    out[wp.tid()] = helper(x[wp.tid()])
"""


@pytest.fixture
def cells():
    made = Cells()
    made.run(HELPER.format(2.0))
    return made


WAYS_TO_A_HELPER = {
    "directly": ("", "helper(1.0)"),
    "through another": ("@wp.func\ndef outer(x: float):\n    return helper(x)", "outer(1.0)"),
    "as an argument": ("@wp.func\ndef apply(f, x):\n    return f(x)", "apply(helper, 1.0)"),
    "in a tile's map": ("", "wp.tile_map(helper, wp.tile_ones(4, dtype=float))[0]"),
}


@pytest.mark.parametrize("way", WAYS_TO_A_HELPER)
@pytest.mark.parametrize("defines_kernel_again", [False, True])
def test_a_new_body_is_used(cells, way, defines_kernel_again):
    between, call = WAYS_TO_A_HELPER[way]
    cells.run(between)
    cells.run(KERNEL.format(call))
    for factor in 2.0, 3.0, 4.0, 2.0:
        cells.run(HELPER.format(factor))
        if defines_kernel_again:
            cells.run(KERNEL.format(call))
        assert launched(cells.kernel) == launched(cells.kernel) == factor


BINDINGS = {
    "a list": (HELPER + "ALL = [helper]", "ALL[0](1.0)"),
    "a dict": (HELPER + "ALL = dict(one=helper)", "ALL['one'](1.0)"),
    "a class": ("class Ops:\n  @wp.func\n  def f(x: float):\n    return {} * x", "Ops.f(1.0)"),
    "a factory": (
        "def make(c):\n  @wp.func\n  def f(x: float):\n    return c * x\n  return f\ng = make({})",
        "g(1.0)",
    ),
    "its gradient": (HELPER + "slope = wp.grad(helper)", "slope(1.0)"),
    "a number beside it": ("C = {}\n" + HELPER.format("C"), "helper(1.0)"),
}


@pytest.mark.parametrize("binding", BINDINGS)
def test_however_the_cell_names_it(cells, binding):
    cell, call = BINDINGS[binding]
    cells.run(cell.format(2.0))
    cells.run(KERNEL.format(call))
    assert launched(cells.kernel) == 2
    cells.run(cell.format(3.0) + "\nseen = launched(kernel)")
    assert cells.seen == 3


def test_the_same_text_run_again_reads_its_globals_again(cells):
    for cell in "C = 2.0", HELPER.format("C"), KERNEL.format("helper(1.0)"), "launched(kernel)":
        cells.run(cell)
    cells.run("C = 3.0")
    assert launched(cells.kernel) == 2
    cells.run(HELPER.format("C"))
    assert launched(cells.kernel) == 3


def test_a_new_signature_is_no_overload(cells):
    cells.run(KERNEL.format("helper(1.0)"))
    launched(cells.kernel)
    cells.run("@wp.func\ndef helper(x: float, y: float = 5.0):\n    return x + y")
    assert launched(cells.kernel) == cells.helper(1.0) == 6
    cells.run("@wp.func\ndef helper(x: wp.vec2):\n    return x[0]")
    for _ in range(2):
        with pytest.raises(wp.CompileError, match="`x` must be vec2f"):
            launched(cells.kernel)
    cells.run(HELPER.format(7.0))
    assert launched(cells.kernel) == 7


def test_overloads_in_one_cell_stay_overloads(cells):
    cells.run(KERNEL.format("helper(1.0) + helper(wp.vec2(1.0))"))
    for factor in 3.0, 4.0:
        cells.run(HELPER.format(factor) + "@wp.func\ndef helper(v: wp.vec2):\n    return 10.0")
        assert launched(cells.kernel) == factor + 10


def test_overloads_in_a_doctest_stay_overloads():
    text = """
    >>> @wp.func
    ... def f(x: float): return 1.0
    >>> @wp.func
    ... def f(x: wp.vec2): return 2.0
    >>> @wp.kernel
    ... def k(out: wp.array[float]): out[0] = f(0.0) + f(wp.vec2())
    >>> launched(k)
    3.0
    """
    names = {"wp": wp, "launched": launched, "__name__": "documented"}
    test = doctest.DocTestParser().get_doctest(text, names, "documented", None, 0)
    assert tuple(doctest.DocTestRunner().run(test)) == (0, 4)


def test_kernels_made_in_a_loop_or_by_a_factory_keep_their_own_helpers(cells):
    cells.run("""
        def make(f):
            @wp.kernel
            def kernel(out: wp.array[float]):
                out[0] = f(1.0)
            return kernel

        kernels = [make(helper)]
        for c in 5.0, 6.0:
            @wp.func
            def other(x: float):
                return wp.static(c)

            for chosen in other, helper:
                @wp.kernel
                def kernel(out: wp.array[float]):
                    out[0] = chosen(1.0) + 10.0 * other(1.0)

                kernels.append(kernel)
                launched(kernel)
    """)
    cells.run(HELPER.format(3.0))
    assert list(map(launched, cells.kernels)) == [2, 55, 52, 66, 62]


def test_only_what_it_touches_is_compiled_again_and_numbers_stay(cells):
    cells.run("C = 1.0\n" + KERNEL.format("C") + "bystander = kernel")
    cells.run(KERNEL.format("C * helper(1.0)"))
    launched(cells.kernel), launched(cells.bystander)
    ready = cells.bystander._ready
    cells.run("C = 9.0\n" + HELPER.format(3.0))
    assert cells.bystander._ready is ready
    assert launched(cells.kernel) == 3
    count = registrations.count
    for _ in range(2):
        cells.run("@wp.func\ndef unused():\n    return 1")
    assert registrations.count == count


def test_generic_kernels_their_overloads_and_recorded_launches(cells):
    generic = "@wp.func\ndef helper(x):\n    return {}"
    cells.run(generic.format("wp.float64(1.0)"))
    cells.run("@wp.kernel\ndef kernel(x: wp.Float, out: wp.array[wp.Float]):\n  out[0] = helper(x)")
    out = wp.zeros(1, wp.float64)
    chosen = wp.overload(cells.kernel, [float, wp.array[wp.float64]])
    recorded = wp.launch(cells.kernel, 1, [0.5, out], record_cmd=True)
    recorded.launch()
    assert [launched(x, 0.3, dtype=wp.float64) for x in (cells.kernel, chosen)] == [1, 1]
    cells.run(generic.format("wp.float64(x)"))
    recorded.launch()
    assert launched(cells.kernel, 0.3, dtype=wp.float64) == 0.3
    assert launched(chosen, 0.5, dtype=wp.float64) == out.list()[0] == 0.5


def test_map_and_calls_from_python_follow_a_helpers_helper(cells):
    cells.run("@wp.func\ndef outer(x: float):\n    return helper(x)")
    cells.run("plain = lambda x: outer(x)")
    x = wp.ones(1)
    for body, expected in ("3.0", 3.0), ("wp.vec2(4.0)", wp.vec2(4.0)):
        cells.run(HELPER.format(body))
        assert wp.map(cells.outer, x).list() == wp.map(cells.plain, x).list() == [expected]
        assert [cells.outer(1.0) for _ in range(30)] == [expected] * 30


def test_an_operator_that_is_defined_again(cells):
    cell = "@wp.func\ndef add(a: wp.vec2, b: wp.vec3):\n    return {}"
    cells.run(KERNEL.format("wp.vec2() + wp.vec3()"))
    for result in 1.0, 2.0:
        cells.run(cell.format(result))
        assert launched(cells.kernel) == result


def slope(kernel, between=lambda: None):
    x, out = wp.ones(1, requires_grad=True), wp.zeros(1, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(kernel, 1, [x, out])
    between()
    tape.backward(out)
    return x.grad.list()[0]


@pytest.mark.parametrize(
    "rule",
    [
        "@wp.func_grad(helper)\ndef _(x: float, seed: float):\n    wp.adjoint[x] += gain() * seed",
        "@wp.func_jvp(helper)\ndef _(x: float, dx: float):\n    return gain() * dx",
    ],
)
def test_derivatives_follow_their_own_helpers_and_go_with_their_function(cells, rule):
    gain = "@wp.func\ndef gain():\n    return {}"
    for cell in gain.format(5.0), rule, ELEMENTWISE:
        cells.run(cell)
    assert slope(cells.each, lambda: cells.run(gain.format(6.0))) == 5
    assert slope(cells.each) == 6
    cells.run(HELPER.format(3.0))
    assert slope(cells.each) == 3
    cells.run(rule)
    assert slope(cells.each) == 6


def test_tapes_graphs_and_pickles_keep_what_they_recorded(cells):
    cells.run(ELEMENTWISE)
    x, out = wp.ones(1), wp.zeros(1)
    with wp.ScopedCapture() as capture:
        wp.launch(cells.each, 1, [x, out])
    copied = pickle.loads(pickle.dumps(cells.each))
    assert slope(cells.each, lambda: cells.run(HELPER.format(3.0))) == 2
    assert launched(cells.each, x) == launched(pickle.loads(pickle.dumps(cells.each)), x) == 3
    wp.capture_launch(capture.graph)
    assert out.list()[0] == launched(copied, x) == 2


@needs_jax
def test_jax_wrappers_follow(cells):
    cells.run(ELEMENTWISE)
    cells.run(
        "def step(x: wp.array[float], out: wp.array[float]):\n    wp.launch(each, 1, [x, out])"
    )
    wrappers = wp.jax_kernel(cells.each), wp.jax_callable(cells.step)
    for factor in 2.0, 3.0:
        cells.run(HELPER.format(factor))
        assert [call(jnp.ones(1))[0][0] for call in wrappers] == [factor] * 2


STRUCT = "@wp.struct\nclass Body:\n    mass: float = {}\n    {}\n"
WEIGH = """
@wp.func
def weigh(body: Body):
    return body.mass + Body().mass

@wp.kernel
def kernel(body: Body, bodies: wp.array[Body], out: wp.array[float]):
    out[0] = weigh(body) + 100.0 * bodies[0].mass
"""


def test_a_struct_with_the_same_fields_stays_one_type(cells):
    cells.run(STRUCT.format(1.0, "def name(self): return 'old'"))
    cells.run(WEIGH)
    inputs = cells.Body(10.0), wp.array([cells.Body()], cells.Body)
    assert launched(cells.kernel, *inputs) == 111
    cells.run(STRUCT.format(2.0, "def name(self): return 'new'"))
    assert launched(cells.kernel, *inputs) == 112
    assert (cells.Body().mass, inputs[0].name()) == (2, "new")


def test_a_struct_with_other_fields_replaces_the_old_one(cells):
    cells.run(STRUCT.format(1.0, ""))
    cells.run(WEIGH)
    old = cells.Body(10.0), wp.array([cells.Body()], cells.Body)
    launched(cells.kernel, *old)
    for mass, field in (2.0, "speed: wp.vec3"), (3.0, "age: int"):
        cells.run(STRUCT.format(mass, field))
        new = cells.Body(10.0), wp.array([cells.Body()] * 2, cells.Body)
        assert launched(cells.kernel, *new) == 10 + 101 * mass
    with pytest.raises(TypeError, match="defined again with other fields"):
        launched(cells.kernel, new[0], old[1])
    assert old[1].list()[0].mass == 1


def test_a_factorys_structs_stand_side_by_side(cells):
    cells.run("make = lambda t: wp.struct(type('Box', (), {'__annotations__': {'x': t}}))")
    cells.run("A = make(float)\n" + KERNEL.format("A(1.5).x"))
    cells.run("B = make(int)")
    assert launched(cells.kernel) == 1.5


@pytest.fixture
def edit(tmp_path, monkeypatch):
    return functools.partial(load_module, tmp_path, monkeypatch)


def test_a_reload_reaches_what_was_imported_before_it(cells, edit):
    text = "C = {}\n" + HELPER.format("C") + KERNEL.format("helper(1.0) + {}")
    module = edit(text.format(2.0, 10.0))
    old_kernel, old_helper = module.kernel, module.helper
    cells.run(f"import {module.__name__} as lib\nfrom {module.__name__} import helper")
    cells.run("@wp.func\ndef outer(x: float):\n    return helper(x)")
    cells.run(KERNEL.format("outer(1.0) + 10.0 * lib.helper(1.0)"))
    for factor, term in (2.0, 10.0), (3.0, 20.0), (4.0, 30.0):
        edit(text.format(factor, term))
        assert launched(old_kernel) == launched(module.kernel) == factor + term
        assert (launched(cells.kernel), old_helper(1.0)) == (11 * factor, factor)


def test_a_reload_drops_the_overloads_that_are_gone(edit):
    overload = "@wp.func\ndef helper(v: wp.vec2):\n    return 10.0\n"
    helper = edit(HELPER.format(2.0) + overload).helper
    edit(HELPER.format(3.0) + overload, blank_lines=50)
    assert (helper(1.0), helper(wp.vec2())) == (3, 10)
    with pytest.raises(TypeError, match="must be vec2f"):
        edit(overload).helper(1.0)


@needs_jax
def test_a_reload_reaches_a_jax_kernel_unless_its_parameters_change(edit):
    text = HELPER + ELEMENTWISE + "call = wp.jax_kernel(each)"
    call = edit(text.format(2.0)).call
    assert call(jnp.ones(1))[0] == 2
    edit(text.format(3.0).replace("= helper", "= 10.0 + helper"))
    assert call(jnp.ones(1))[0] == 13
    module = edit(
        text.format(3.0).replace("out: wp.array[float]", "y: float, out: wp.array[float]")
    )
    assert module.call(jnp.ones(1), 0.0)[0] == 3
    with pytest.raises(RuntimeError, match="other parameters since its module was reloaded"):
        call(jnp.ones(1))
