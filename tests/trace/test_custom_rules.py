"""`custom_jvp` gives a stretch of launches a derivative, under JAX and on a tape."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import treadle as wp

Floats = wp.array[float]
X = jnp.array([1.0, 4.0, 9.0])


@wp.kernel
def refine(x: Floats, root: Floats, is_rough: wp.array[int]):
    i = wp.tid()
    better = 0.5 * (root[i] + x[i] / root[i])
    if wp.abs(better - root[i]) > 1e-5:
        wp.atomic_or(is_rough, 0, 1)
    root[i] = better


@wp.kernel
def root_tangent(root: Floats, dx: Floats, d_root: Floats):
    i = wp.tid()
    d_root[i] = dx[i] / (2.0 * root[i])


@wp.kernel
def multiply(a: Floats, b: Floats, out: Floats):
    out[wp.tid()] = a[wp.tid()] * b[wp.tid()]


@wp.kernel
def scale(x: Floats, k: float, out: Floats):
    out[wp.tid()] = k * x[wp.tid()]


def take_root(x, root):
    def iterate():
        is_rough = wp.ones(1, int)

        def once():
            is_rough.zero_()
            wp.launch(refine, len(x), [x, root, is_rough])

        wp.copy(root, x)
        wp.capture_while(is_rough, once)

    def rule(dx, d_root):
        wp.launch(root_tangent, len(x), [root, dx, d_root])

    wp.custom_jvp(iterate, rule, inputs=[x], outputs=[root])


def power(x: Floats, out: Floats):
    """`x ** 1.5`"""
    take_root(x, root := wp.empty_like(x))
    wp.launch(multiply, len(x), [x, root, out])


def f(x):
    return wp.jax_callable(power)(x)[0]


@pytest.mark.parametrize(
    "transformed",
    [
        lambda g: g,
        jax.jacfwd,
        jax.jacrev,
        jax.hessian,
        lambda g: jax.jacrev(jax.jit(g)),
        lambda g: jax.jacrev(jax.checkpoint(g)),
        lambda g: jax.jacrev(lambda x: jax.vmap(g)(jnp.stack([x, 2 * x]))),
        lambda g: lambda x: jax.vmap(jax.jacrev(g))(jnp.stack([x, 2 * x])),
        lambda g: jax.jacrev(lambda x: jax.lax.scan(lambda y, _: (g(y), y), x, length=2)[0]),
    ],
)
def test_the_rule_replaces_a_loop_that_has_no_reverse_mode(transformed):
    np.testing.assert_allclose(transformed(f)(X), transformed(lambda x: x**1.5)(X), rtol=1e-5)


def test_the_rule_does_not_run_without_a_derivative():
    with wp.profile(print=False) as profile:
        f(X)
    assert not any("root_tangent" in row.name for row in profile.kernels)


def test_an_export_has_the_values():
    checks = [jax.export.DisabledSafetyCheck.custom_call("treadle_launch")]
    exported = jax.export.export(jax.jit(f), disabled_checks=checks)(X)
    restored = jax.export.deserialize(exported.serialize())
    np.testing.assert_array_equal(restored.call(X), f(X))


def gradient_on_a_tape(x: Floats, gradient: Floats):
    own, out = wp.clone(x, requires_grad=True), wp.zeros_like(x, requires_grad=True)
    with wp.Tape() as tape:
        power(own, out)
    tape.backward(grads={out: wp.ones_like(x)})
    wp.copy(gradient, own.grad)


def test_a_tape_transposes_the_rule():
    gradient = wp.zeros(3)
    gradient_on_a_tape(wp.array(np.array(X)), gradient)
    np.testing.assert_allclose(gradient.numpy(), 1.5 * np.sqrt(X), rtol=1e-6)


def test_a_graph_inside_a_callable_keeps_the_rule():
    def through_a_graph(x: Floats, out: Floats):
        with wp.ScopedCapture() as capture:
            power(x, out)
        wp.capture_launch(capture.graph)

    got = jax.grad(lambda x: wp.jax_callable(through_a_graph)(x)[0].sum())(X)
    np.testing.assert_allclose(got, 1.5 * np.sqrt(X), rtol=1e-6)


def in_place_on_a_part(x: Floats, out: Floats):
    """The tail is squared but said to have slope 5, and the head is copied."""
    wp.copy(out, x)
    tail, scratch = out[1:], wp.empty_like(x)

    def work():
        wp.launch(multiply, 2, [tail, tail, tail])
        wp.copy(scratch, x)

    def rule(before, after):
        wp.launch(multiply, 2, [wp.full(2, 5.0), before, after])

    wp.custom_jvp(work, rule, [tail], [tail])
    wp.launch(multiply, 3, [out, scratch, out])


def test_only_outputs_get_a_derivative_and_the_rest_of_their_arrays_keeps_its_own():
    expected = [1, 5 * 4, 5 * 9]
    got = jax.grad(lambda x: wp.jax_callable(in_place_on_a_part)(x)[0].sum())(X)
    assert got.tolist() == expected
    x, out = wp.array(np.array(X), requires_grad=True), wp.zeros(3, requires_grad=True)
    with wp.Tape() as tape:
        in_place_on_a_part(x, out)
    tape.backward(grads={out: wp.ones(3)})
    assert x.grad.numpy().tolist() == expected and out.numpy().tolist() == [1, 64, 729]


def test_stop_gradient_gives_a_copy_of_an_array_that_is_constant():
    def times_itself(x: Floats, out: Floats):
        wp.launch(multiply, 3, [x, wp.stop_gradient(x), out])

    assert jax.grad(lambda x: wp.jax_callable(times_itself)(x)[0].sum())(X).tolist() == [1, 4, 9]
    x, out = wp.array(np.array(X), requires_grad=True), wp.zeros(3, requires_grad=True)
    with wp.Tape() as tape:
        times_itself(x, out)
    tape.backward(grads={out: wp.ones(3)})
    assert x.grad.numpy().tolist() == [1, 4, 9]

    def scaled(x: Floats, k: float, out: Floats):
        wp.launch(scale, 3, [x, k * wp.stop_gradient(k), out])

    assert jax.grad(lambda k: wp.jax_callable(scaled)(X, k)[0][0])(3.0) == 3
    assert jax.grad(lambda x: (x * wp.stop_gradient(x)).sum())(X).tolist() == [1, 4, 9]


def test_a_rule_may_not_write_other_arrays():
    def bad(x: Floats, out: Floats):
        wp.custom_jvp(lambda: wp.copy(out, x), lambda dx, dy: wp.copy(out, dx), [x], [out])

    with pytest.raises(ValueError, match="may write only to its tangents"):
        wp.jax_callable(bad)(X)
    with pytest.raises(ValueError, match="may write only to its tangents"), wp.Tape():
        bad(wp.ones(3, requires_grad=True), wp.zeros(3))


def test_a_rule_that_is_not_linear_has_no_transpose():
    def bad(x: Floats, out: Floats):
        def rule(dx, dy):
            wp.launch(multiply, 3, [dx, dx, dy])

        wp.custom_jvp(lambda: wp.copy(out, x), rule, [x], [out])

    with pytest.raises(wp.CompileError, match="not linear"):
        jax.grad(lambda x: wp.jax_callable(bad)(x)[0].sum())(X)
    x, out = wp.ones(3, requires_grad=True), wp.zeros(3, requires_grad=True)
    with pytest.raises(wp.CompileError, match="not linear"):
        with wp.Tape() as tape:
            bad(x, out)
        tape.backward(grads={out: wp.ones(3)})


def test_a_tape_refuses_a_rule_whose_tangents_could_steer_it():
    x, root = wp.ones(3, requires_grad=True), wp.ones(3, requires_grad=True)
    rules = {
        "computes integers": lambda dx, dy: wp.launch(refine, 3, [dx, dy, wp.zeros(1, int)]),
        "cannot read arrays in Python": lambda dx, dy: dx.numpy(),
    }
    for message, rule in rules.items():
        with pytest.raises(ValueError, match=message), wp.Tape():
            wp.custom_jvp(lambda: None, rule, [x], [root])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda x: (multiply, print, [x], [x]), "`work` must be a Python function"),
        (lambda x: (print, None, [x], [x]), "`rule` must be a Python function"),
        (lambda x: (print, print, x, [x]), "`inputs` must be a list of arrays"),
        (lambda x: (print, print, [x], [wp.zeros(1, int)]), "`outputs` must hold arrays of floats"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(TypeError, match=message):
        wp.custom_jvp(*arguments(wp.zeros(1)))
