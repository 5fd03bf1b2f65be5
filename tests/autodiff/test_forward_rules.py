"""`func_jvp`: one rule, from which every mode and order follows."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import treadle as wp


@wp.func
def root(a: float, trips: int):
    """Bisection, whose own derivative is zero."""
    low, high = float(0.0), float(8.0)
    for _ in range(trips):
        middle = 0.5 * (low + high)
        if middle * middle * middle < a:
            low = middle
        else:
            high = middle
    return low


@wp.func_jvp(root)
def _(a: float, trips: int, da: float, dtrips: int):
    x = root(a, trips)
    return da / (3.0 * x * x)


@wp.kernel
def roots(a: wp.array[float], out: wp.array[float]):
    i = wp.tid()
    out[i] = root(a[i], 30) * a[i]


def total(a):
    return wp.jax_kernel(roots)(a)[0].sum()


A = np.array([1.0, 8.0, 27.0], np.float32)
SLOPES = 4 / 3 * np.cbrt(A)


def test_every_mode_and_order_follows_the_rule():
    np.testing.assert_allclose(jax.jacfwd(total)(A), SLOPES, rtol=1e-5)
    np.testing.assert_allclose(jax.grad(total)(A), SLOPES, rtol=1e-5)
    for outer in (jax.jacfwd, jax.jacrev):
        np.testing.assert_allclose(outer(jax.grad(total))(A), np.diag(SLOPES / A / 3), rtol=1e-5)


def test_a_tape_follows_the_rule():
    a, out = wp.array(A, requires_grad=True), wp.zeros(3, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(roots, 3, [a], [out])
    tape.backward(grads={out: wp.ones(3)})
    np.testing.assert_allclose(a.grad.numpy(), SLOPES, rtol=1e-5)


def test_an_exported_gradient_follows_the_rule():
    checks = [jax.export.DisabledSafetyCheck.custom_call("treadle_launch")]
    exported = jax.export.export(jax.jit(jax.grad(total)), disabled_checks=checks)(A)
    np.testing.assert_allclose(exported.call(A), SLOPES, rtol=1e-5)


@wp.struct
class Spring:
    count: int
    stretch: wp.vec2


def test_structs_matrices_and_several_results():
    @wp.func
    def forces(spring: Spring, k: wp.mat22):
        return wp.vec2(), spring, 0.0

    @wp.func_jvp(forces)
    def _(spring: Spring, k: wp.mat22, dspring: Spring, dk: wp.mat22):
        change = k * dspring.stretch + dk * spring.stretch
        return change, dspring, wp.dot(wp.vec2(dk[0, 1], 0.0), spring.stretch) * float(spring.count)

    spring = Spring()
    spring.count, spring.stretch = 10, wp.vec2(1.0, 2.0)
    by_spring, by_k = wp.grad(forces)(spring, wp.mat22(1.0, 2.0, 3.0, 4.0))
    assert by_spring.stretch == wp.vec2(5.0, 7.0) and by_k == wp.mat22(1.0, 12.0, 1.0, 2.0)


def test_a_rule_may_apply_its_function_to_a_tangent():
    @wp.func
    def solve(a: wp.vec2, b: wp.vec2):
        t = wp.tile_zeros((2, 2), float)
        t[0, 0], t[1, 1] = a[0], a[1]
        x = wp.tile_zeros(2, float)
        x[0], x[1] = b[0], b[1]
        wp.tile_cholesky_solve_inplace(wp.tile_cholesky(t), x)
        return wp.vec2(x[0], x[1])

    @wp.func_jvp(solve)
    def _(a: wp.vec2, b: wp.vec2, da: wp.vec2, db: wp.vec2):
        return solve(a, db - wp.cw_mul(da, solve(a, b)))

    found = wp.grad(solve)(wp.vec2(4.0, 16.0), wp.vec2(8.0, 64.0))
    assert found == (wp.vec2(-0.5, -0.25), wp.vec2(0.25, 0.0625))


def test_a_rule_is_followed_beside_a_decomposition_and_at_a_zero_length():
    @wp.func
    def sin(x):
        return x + type(x)(1.0)

    @wp.func_jvp(sin)
    def _(x, dx):
        return dx * sin(x) * type(x)(2.0)

    @wp.func
    def stress(f: wp.mat22):
        u, s, v = wp.svd2(f)
        return (u * wp.diag(wp.vec2(sin(s[0]), sin(s[1]))) * wp.transpose(v))[0, 0]

    @wp.func
    def turn(v: wp.vec2):
        return wp.normalize(v).x * (sin(wp.length(v)) - 1.0)

    assert np.isfinite(np.array(wp.grad(stress)(wp.identity(2, float)))).all()
    assert wp.grad(stress)(wp.mat22(3.0, 0.0, 0.0, 1.0))[0, 0] == pytest.approx(8.0)
    assert wp.grad(turn)(wp.vec2()) == wp.vec2(2.0, 0.0)


def test_a_later_rule_reaches_compiled_kernels_and_outranks_func_grad():
    @wp.func
    def same(x: float):
        return x

    @wp.kernel
    def apply(x: wp.array[float], out: wp.array[float]):
        out[wp.tid()] = same(x[wp.tid()])

    call = wp.jax_kernel(apply)

    def slope():
        return jax.grad(lambda x: call(x)[0][0])(jnp.ones(1))[0]

    assert slope() == 1
    for factor in (2.0, 3.0):

        @wp.func_jvp(same)
        def _(x: float, dx: float):
            return factor * dx  # noqa: B023

        @wp.func_grad(same)
        def _(x: float, cotangent: float):
            wp.adjoint[x] += 7.0 * cotangent

        assert slope() == factor


def test_a_rule_belongs_to_the_overload_with_half_its_parameters():
    @wp.func
    def f(x: float):
        return x

    @wp.func
    def f(x: float, y: float):
        return x * y

    @wp.func_jvp(f)
    def _(x: float, dx: float):
        return 5.0 * dx

    assert wp.grad(f)(1.0) == 5.0 and wp.grad(f)(2.0, 3.0) == (3.0, 2.0)


def squared(x: float, dx: float):
    return dx * dx  # Here.


def affine(x: float, dx: float):
    y = dx + x  # Here.
    return 2.0 * y


def constant(x: float, dx: float):  # Here.
    return 2.0 * x


def branching(x: float, dx: float):
    if dx > 0.0:  # Here.
        return dx
    return 0.0


def through_a_builtin(x: float, dx: float):
    return wp.sin(dx)  # Here.


def dividing(x: float, dx: float):
    return x / dx  # Here.


def summed_from_one(x: float, dx: float):  # Here.
    found = float(1.0)
    for _ in range(int(x)):
        found = dx
    return found


def too_few(x: float):  # Here.
    return x


def mistyped(x: float, dx: wp.vec2):  # Here.
    return dx.x


def with_the_value(x: float, dx: float):  # Here.
    return x, dx


MISTAKES = {
    **dict.fromkeys([squared, branching, through_a_builtin, dividing], "not linear"),
    **dict.fromkeys([affine, constant, summed_from_one], "need not be zero"),
    **dict.fromkeys([too_few, mistyped], "a tangent of the same type for each"),
    with_the_value: "values of the wrong types",
}


@pytest.mark.parametrize("rule", MISTAKES)
def test_a_mistaken_rule_is_an_error_at_its_line(rule):
    @wp.func
    def same(x: float):
        return x

    lines, first = inspect.getsourcelines(rule)
    line = first + next(k for k, text in enumerate(lines) if "# Here." in text)
    with pytest.raises(wp.CompileError, match=rf"forward_rules.py:{line}:\d+: .*{MISTAKES[rule]}"):
        wp.func_jvp(same)(rule)
        wp.grad(same)(1.0)


def test_arrays_are_refused():
    @wp.func
    def first(x: wp.array[float]):
        return x[0]

    @wp.func_jvp(first)
    def _(x: wp.array[float], dx: wp.array[float]):
        return dx[0]

    @wp.kernel
    def apply(x: wp.array[float]):
        x[1] = first(x)

    with pytest.raises(wp.CompileError, match="`first` takes or gives an array or a tile"):
        wp.launch(apply, 1, [wp.zeros(2)])


def test_a_function_whose_threads_work_together_does_not_lose_its_rule_silently():
    @wp.func
    def shared(x: float):
        return wp.tile_sum(wp.tile(x))[0]

    @wp.func_jvp(shared)
    def _(x: float, dx: float):
        return dx

    @wp.kernel
    def apply(x: wp.array[float], out: wp.array[float]):
        out[wp.tid()] = shared(x[wp.tid()])

    with pytest.raises(wp.CompileError, match=r"func_jvp\(shared\) across a block"):
        jax.grad(lambda x: wp.jax_kernel(apply, block_dim=4)(x)[0].sum())(jnp.ones(4))
