"""Whatever a function does to arrays is traced, whether it runs as one call or is unrolled."""

import inspect
import types
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import treadle as wp
from support.jax_kernels import Floats, Ints, add, assert_same, numbers

pytestmark = pytest.mark.filterwarnings("error:.*Python callback")

CHECKS = [jax.export.DisabledSafetyCheck.custom_call("treadle_launch")]
Doubles = wp.array[wp.float64]


@wp.struct
class Particle:
    label: int
    x: float
    flag: wp.uint8
    v: wp.vec2


@wp.struct
class Mixed:
    narrow: float
    wide: wp.float64


@wp.kernel
def square(x: Floats, out: Floats):
    out[wp.tid()] = x[wp.tid()] * x[wp.tid()]


@wp.kernel
def widen(x: Floats, out: Doubles):
    out[wp.tid()] = wp.float64(x[wp.tid()]) + wp.float64(2.0**40)


@wp.kernel
def narrow_product(a: Doubles, b: Doubles, out: Floats):
    i, big = wp.tid(), wp.float64(2.0**40)
    out[i] = float((a[i] - big) * (b[i] - big))


@wp.kernel
def keep_largest(x: Doubles, out: Doubles):
    wp.atomic_max(out, 0, x[wp.tid()])


@wp.kernel
def pack(x: Floats, out: wp.array[Particle]):
    i = wp.tid()
    out[i] = Particle(-1 - i, x[i], wp.uint8(i), wp.vec2(x[i], 2.0))


@wp.kernel
def unpack(particles: wp.array[Particle], out: Floats):
    p = particles[wp.tid()]
    out[wp.tid()] += p.x * p.v[0] * p.v[1] + float(p.label) + float(p.flag)


@wp.kernel
def through_mixed(x: Floats, between: wp.array[Mixed], out: Floats):
    between[wp.tid()].narrow = x[wp.tid()]
    out[wp.tid()] = x[wp.tid()]


@wp.kernel
def next_row(rows: wp.array2d[float], following: Floats):
    following[wp.tid()] = rows[0, wp.tid()] * following[wp.tid()]


@wp.kernel
def scale_first(vectors: wp.array[wp.vec2], scalars: Floats):
    i = wp.tid()
    scalars[2 * i] = vectors[i][0] * vectors[i][1]
    scalars[2 * i + 1] = vectors[i][0]


@wp.kernel
def high_words(words: wp.array[wp.uint64], x: Floats, out: Floats):
    out[wp.tid()] = x[wp.tid()] * float(words[wp.tid()] >> wp.uint64(32))


@wp.kernel
def by_address(x: Ints, factors: Floats, out: Floats):
    flat = wp.array(ptr=x.ptr, shape=4, dtype=int)
    out[wp.tid()] = float(flat[wp.tid()]) * factors[wp.tid()]


def doubles(x: Floats, out: Floats):
    a, b = wp.empty(4, wp.float64), wp.full(8, 2.0**40 + 3, wp.float64)
    wp.launch(widen, 4, [x, a])
    wp.copy(b[::-2], a, 1, 0, 3)
    wp.launch(narrow_product, 4, [a, b[1::2], out])


def tied_doubles(x: Floats, out: Floats):
    a, b = wp.empty(4, wp.float64), wp.zeros(1, wp.float64)
    wp.launch(widen, 4, [x, a])
    wp.copy(b, a, count=1)
    wp.launch(keep_largest, 4, [a, b])
    wp.launch(narrow_product, 1, [a, b, out])


def structs(x: Floats, out: Floats):
    particles = wp.full(6, Particle(-7, 1.0, 2, (3.0, 4.0)), Particle)
    wp.launch(pack, 4, [x, particles[1:]])
    wp.launch(unpack, 4, [wp.clone(particles[::-1])[2:], out])
    wp.launch(unpack, 4, [particles, out])


def uneven_structs(x: Floats, out: Floats):
    particles = wp.zeros((3, 2), Particle)
    wp.launch(pack, 4, [x, particles.flatten()])
    wp.copy(particles.transpose(), particles, 1, 0, 4)
    wp.launch(unpack, 4, [particles.flatten()[1:], out])


def words(x: Floats, out: Floats):
    pairs = wp.array([[9, k] for k in range(4)], wp.vec2ui)
    wp.launch(high_words, 4, [pairs.view(wp.uint64), x, out])


def row_of_its_argument(x: Floats, out: Floats):
    rows = wp.zeros((2, 4))
    wp.copy(rows[0], x)
    wp.launch(square, 4, [x, rows[1]])
    wp.launch(next_row, 4, [rows, rows[1]])
    wp.copy(out, rows[1])


def two_types_at_once(x: Floats, out: Floats):
    out.assign(x)
    wp.launch(scale_first, 1, [out[:2].reshape((1, 2)).view(wp.vec2), out])


def own_addresses(x: Floats, out: Floats):
    wp.launch(by_address, 4, [wp.array(range(8), int)[2:3], x, out])


def inner_graph(x: Floats, out: Floats):
    with wp.ScopedCapture() as capture:
        squares = wp.zeros(4)
        wp.launch(square, 4, [x, squares])
        wp.launch(add, 4, [out, squares, out])
    for _ in range(2):
        wp.capture_launch(capture.graph)


def inner_tape(x: Floats, out: Floats):
    u, loss = wp.clone(x, requires_grad=True), wp.zeros(1, requires_grad=True)
    with wp.Tape() as tape:
        v = u * x
        wp.launch(square, 4, [v, v])
        wp.utils.array_sum(v, loss)
    tape.backward(loss)
    wp.copy(out, u.grad)


FUNCTIONS = [
    doubles,
    tied_doubles,
    structs,
    uneven_structs,
    words,
    row_of_its_argument,
    two_types_at_once,
    own_addresses,
    inner_graph,
    inner_tape,
]


def directly(function, x):
    out = wp.zeros(4)
    function(wp.array(x), out)
    return out.numpy()


@pytest.mark.parametrize("function", FUNCTIONS)
def test_it_agrees_with_a_direct_run(function):
    xs, f = np.float32([[1, 2, -3, 4], [2, 0.5, 1, -1]]), wp.jax_callable(function)
    expected = np.stack([directly(function, x) for x in xs])
    assert_same(f(xs[0])[0], expected[0])
    assert_same(jax.vmap(f)(xs)[0], expected)
    artifact = jax.export.export(jax.jit(f), disabled_checks=CHECKS)(xs[0]).serialize()
    assert_same(jax.export.deserialize(artifact).call(xs[1])[0], expected[1])


@pytest.mark.parametrize("function", FUNCTIONS)
def test_its_derivatives_agree_with_differences(function):
    x, weights, step = np.float32([1, 2, -3, 4]), np.float32([1, 2, 3, 5]), np.float32(1 / 32)
    f = wp.jax_callable(function)
    expected = [
        weights @ (directly(function, x + change) - directly(function, x - change)) / (2 * step)
        for change in np.eye(4, dtype=np.float32) * step
    ]
    if function is own_addresses:
        assert expected == [2, 6, 12, 25]
    gradient = jax.grad(lambda x: f(x)[0] @ weights)(x)
    np.testing.assert_allclose(gradient, expected, rtol=2e-3)
    _, change = jax.jvp(lambda x: f(x)[0] @ weights, [x], [weights])
    np.testing.assert_allclose(change, gradient @ weights, rtol=1e-6)


def test_second_derivatives_through_doubles():
    f, x = wp.jax_callable(doubles), np.float32([1, 2, -3, 4])
    plain = jax.hessian(lambda x: x[:3] @ x[2::-1] + 3 * x[3])(x)
    assert_same(jax.jacrev(jax.grad(lambda x: f(x)[0].sum()))(x), plain)


def test_a_struct_with_two_types_of_floats_refuses_a_derivative():
    def function(x: Floats, out: Floats):
        wp.launch(through_mixed, 4, [x, wp.zeros(4, Mixed), out])

    f, x = wp.jax_callable(function), numbers(2, 4)
    assert_same(jax.vmap(f)(x)[0], x)
    with pytest.raises(NotImplementedError, match="several types of floats"):
        jax.grad(lambda x: f(x)[0].sum())(x[0])


def test_a_run_of_launches_is_one_call_and_unused_results_cost_nothing():
    def function(x: Floats, wanted: Floats, unwanted: Floats):
        for _ in range(20):
            wp.launch(add, 4, [x, wanted, wanted])
        wp.launch(square, 4, [x, unwanted])

    f, x = jax.jit(lambda x: wp.jax_callable(function, 2)(x)[0]), numbers(4)
    assert f.lower(x).as_text().count("custom_call") == 1
    with wp.profile(print=False) as profile:
        assert_same(f(x), 20 * x)
    assert "add" in str(profile) and "square" not in str(profile)


def test_a_linear_function_can_be_transposed():
    def function(x: Floats, out: Floats):
        wp.launch(add, 3, [x, x[1:], out])

    transposed = jax.linear_transpose(wp.jax_callable(function), numbers(4))
    assert transposed([np.float32([1, 2, 4, 8])])[0].tolist() == [1, 3, 6, 4]


def test_a_result_that_does_not_depend_on_a_tangent_has_none():
    def function(x: Floats, y: Floats, first: Floats, second: Floats):
        wp.launch(square, 4, [x, first])
        wp.launch(square, 4, [y, second])

    def loss(x):
        first, second = wp.jax_callable(function, 2)(x, numbers(4))
        # It has no derivative rule, and needs none.
        return first.sum() + jax.pure_callback(np.sum, jax.ShapeDtypeStruct((), "f4"), second)

    assert_same(jax.grad(loss)(numbers(4)), 2 * numbers(4))


@pytest.mark.parametrize("is_lazy", [False, True])
def test_a_temporary_may_be_kept_on_an_object(is_lazy):
    model = types.SimpleNamespace(squares=None)

    def function(x: Floats, out: Floats):
        if model.squares is None or not is_lazy:
            model.squares = wp.zeros(4)
        wp.launch(square, 4, [x, model.squares])
        wp.launch(add, 4, [x, model.squares, out])

    x = numbers(4)
    for f in wp.jax_callable(function), wp.jax_callable(function):
        assert_same(f(x)[0], x * x + x)
        assert_same(jax.grad(lambda x, f=f: f(x)[0].sum())(x), 2 * x + 1)
    assert model.squares.shape == (4,)
    for use in wp.array.numpy, wp.clone, lambda kept: wp.launch(square, 4, [kept, wp.zeros(4)]):
        with pytest.raises(RuntimeError, match="`function` was traced .* holds no values"):
            use(model.squares)
    assert_same(directly(function, x), x * x + x)
    assert_same(model.squares.numpy(), x * x)


def test_a_kept_table_of_constants_gets_its_values():
    kept = []

    def function(x: Floats, out: Floats):
        if not kept:
            kept.append(wp.zeros(4))
            wp.launch(square, 4, [wp.array([1, 2, 3, 4], float), kept[0]])
        wp.launch(add, 4, [x, kept[0], out])

    for _ in range(2):
        assert wp.jax_callable(function)(jnp.ones(4))[0].tolist() == [2, 5, 10, 17]
    assert kept[0].list() == [1, 4, 9, 16]


def test_a_kept_total_adds_up_through_the_callback():
    kept = []

    def function(x: Floats, out: Floats):
        if not kept:
            kept.append(wp.ones(4))
        wp.launch(add, 4, [x, kept[0], kept[0]])
        out.assign(kept[0])

    f = wp.jax_callable(function)
    with pytest.warns(RuntimeWarning, match="writes an array from outside"):
        assert [f(jnp.ones(4))[0][0] for _ in range(3)] == [2, 3, 4]


@pytest.mark.parametrize("keep", [wp.clone, lambda x: x])
def test_state_that_comes_from_an_argument_is_refused(keep):
    model = types.SimpleNamespace(last=None)

    def function(x: Floats, out: Floats):
        if model.last is not None:
            out.assign(model.last)
        model.last = keep(x)

    for _ in range(2):
        with pytest.raises(RuntimeError, match="keeps an array that it made"):
            wp.jax_callable(function)(numbers(4))


def test_the_callback_is_taken_with_one_warning_that_says_where_and_why():
    def function(x: Floats, out: Floats):
        out.fill_(x.numpy()[0])

    f = wp.jax_callable(function)
    with warnings.catch_warnings(record=True, action="always") as caught:
        for size in 2, 3:
            assert f(jnp.ones(size))[0].tolist() == [1] * size
        wp.jax_callable(function, graph_mode=wp.JaxCallableGraphMode.NONE)(jnp.ones(2))
    (warning,) = caught
    assert (warning.filename, warning.lineno) == (__file__, inspect.getsourcelines(function)[1] + 1)
    assert "`function` will run through a Python callback" in str(warning.message)
    assert "`.numpy()` needs the host" in str(warning.message)
