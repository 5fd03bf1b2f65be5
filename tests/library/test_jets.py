"""Jets carry the derivatives that finite differences of the same generic function give."""

from typing import Any

import jax
import numpy as np
import pytest

import treadle as wp

FIRST = wp.JetSpace((wp.vec3d, wp.float64))
SECOND = wp.JetSpace2((wp.vec3d, wp.float64))
POINTS = np.random.default_rng(0).uniform(0.2, 1.2, (5, 4))


@wp.func
def energy(v: Any, s: Any):
    q = FIRST.exp_map(v * s) * wp.quat_identity(wp.float64)
    total = wp.quat_rotate(q, wp.vec3d(1.0, 2.0, 3.0))[1] + wp.length(wp.cross(v, -v + v * v[0]))
    for k in range(int(wp.value(s) * 2.0) + 1):
        total += v[k] ** 2.0 / (1.0 + s)
    if wp.value(s) > 0.7:
        total *= wp.atan2(y=s, x=2.0)
    return total + wp.max(FIRST.cross2(FIRST.perp(FIRST.make_vec2(s, v[2])), wp.vec2d(1.0)), -9.0)


@wp.func
def on_plain(x: wp.vec4d):
    return energy(x[:3], x[3])


@wp.kernel
def plain(x: wp.array[wp.vec4d], out: wp.array[wp.float64]):
    out[wp.tid()] = on_plain(x[wp.tid()])


@wp.kernel
def gradients(x: wp.array[wp.vec4d], out: wp.array[wp.vec4d]):
    v, s = FIRST.seed(x[wp.tid()][:3], x[wp.tid()][3])
    out[wp.tid()] = energy(v, s).grad


@wp.kernel
def hessians(x: wp.array[wp.vec4d], out: wp.array[SECOND.scalar]):
    v, s = SECOND.seed(x[wp.tid()][:3], x[wp.tid()][3])
    out[wp.tid()] = energy(v, s)


def run(kernel, points, dtype):
    out = wp.zeros(len(points), dtype)
    wp.launch(kernel, len(points), [wp.array(points, wp.vec4d)], [out])
    return out.numpy()


def differences(kernel, dtype):
    steps = 1e-6 * np.eye(4)
    slopes = [run(kernel, POINTS + h, dtype) - run(kernel, POINTS - h, dtype) for h in steps]
    return np.stack(slopes, axis=-1) / 2e-6


def test_first_and_second_derivatives_match_finite_differences():
    first, second = run(gradients, POINTS, wp.vec4d), run(hessians, POINTS, SECOND.scalar)
    np.testing.assert_allclose(second["value"], run(plain, POINTS, wp.float64), rtol=1e-13)
    np.testing.assert_allclose(first, differences(plain, wp.float64), atol=1e-7)
    np.testing.assert_allclose(second["grad"], first, atol=1e-13)
    np.testing.assert_allclose(second["hess"], differences(gradients, wp.vec4d), atol=1e-7)


LINE = wp.JetSpace(1)


@wp.kernel
def slopes(x: wp.array[float], out: wp.array[float]):
    jet = LINE.seed(x[wp.tid()])
    out[wp.tid()] = (wp.sin(jet) * jet).grad[0] + wp.value(jet)


def test_a_tape_and_jax_differentiate_through_jets():
    points = np.float32([0.0, 0.5, -2.0])
    expected = 2 * np.cos(points) - points * np.sin(points) + 1
    x, out = wp.array(points, requires_grad=True), wp.zeros(3, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(slopes, 3, [x], [out])
    tape.backward(grads={out: wp.ones(3)})
    np.testing.assert_allclose(x.grad.numpy(), expected, atol=1e-6)
    call = wp.jax_kernel(slopes)
    batched = jax.vmap(jax.grad(lambda x: call(x)[0].sum()))(points[:, None])
    np.testing.assert_allclose(batched[:, 0], expected, atol=1e-6)


def test_directions_go_direction_by_direction_and_seeds_row_by_row():
    space = wp.JetSpace((float, wp.vec2), width=2)
    s, v = space.directional(1.0, wp.vec2(2, 3), 4.0, wp.vec2(5, 6), 7.0, wp.vec2(8, 9))
    assert list(s.grad) == [4, 7] and np.array(v.grad).tolist() == [[5, 8], [6, 9]]
    assert not hasattr(space, "seed") and space.scalar is wp.JetSpace(2).scalar
    matrices = wp.JetSpace(wp.mat22)
    determinant = wp.determinant(matrices.seed(wp.mat22(1, 2, 3, 4)))
    assert (wp.value(determinant), list(determinant.grad)) == (-2, [4, -3, -2, 1])
    assert list(matrices.variable(1.0, 2).grad) == [0, 0, 1, 0]
    assert list(matrices.with_grad(1.0, wp.vec4(1, 2, 3, 4)).grad) == [1, 2, 3, 4]
    assert not np.array(matrices.constant_vec3(wp.vec3(1.0)).grad).any()
    assert matrices.grad_type(wp.types.matrix((3, 2), float)) is matrices.grad_type_mat32
    assert matrices.jet_type(float) is matrices.scalar
    assert wp.value(2.5) == 2.5
    assert list(wp.pow(LINE.seed(-2.0), wp.int32(3)).grad) == [12]


@pytest.mark.parametrize("angle", [0.0, 1e-9, 0.99, 1.01, 3.0])
def test_the_exponential_map_is_accurate_and_smooth_at_zero(angle):
    space = wp.JetSpace2(wp.vec3d)
    q = space.exp_map(space.seed(wp.vec3d(angle, 0, 0)))
    sine, cosine = np.sin(angle / 2), np.cos(angle / 2)
    found = [q.x.value, q.w.value, q.x.grad[0], q.w.grad[0], q.x.hess[0, 0], q.w.hess[0, 0]]
    expected = [sine, cosine, cosine / 2, -sine / 2, -sine / 4, -cosine / 4]
    np.testing.assert_allclose(np.float64(found), expected, atol=1e-15)


def test_the_direction_of_a_zero_vector_has_nan_for_derivatives():
    first, second = wp.JetSpace(wp.vec3), wp.JetSpace2(wp.vec3)
    moving = first.seed(wp.vec3())
    assert np.isnan(np.array(wp.normalize(moving).grad).reshape(3, 3).diagonal()).all()
    assert np.isnan(np.array(wp.pow(wp.length(second.seed(wp.vec3())), 2.0).hess)).all()
    assert not np.array(wp.normalize(moving).value).any()
    assert not np.array(wp.pow(wp.length(moving), 2.0).grad).any()
    assert not np.array(wp.normalize(first.constant_vec3(wp.vec3())).grad).any()
    huber = wp.norm_huber(second.seed(wp.vec3()))
    assert (np.array(huber.hess).reshape(3, 3) == np.eye(3)).all()


def test_undetermined_singular_vectors_have_nan_for_derivatives():
    space = wp.JetSpace(wp.mat22, width=1)
    U, sigma, _ = wp.svd2(space.directional(wp.mat22(1, 0, 0, 1), wp.mat22(1, 2, 0, 3)))
    assert np.isnan(np.array(U.grad)).any() and np.array(sigma.grad).sum() == pytest.approx(4)
    U, _, _ = wp.svd2(space.directional(wp.mat22(2, 0, 0, 1), wp.mat22(0, 3, 0, 0)))
    assert abs(np.array(U.grad)).ravel() == pytest.approx([0, 1, 1, 0])


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda x, out: wp.atomic_add(out, 0, x), "arrays or has effects"),
        (lambda x, out: wp.randf(wp.rand_init(1), x, x), "changes its arguments"),
        (lambda x, out: wp.vector(x, x, x, x), "have no type"),
        (lambda x, out: x < x, "cannot take"),
        (lambda x, out: float(x), "converts one scalar"),
        (lambda x, out: x + FIRST.constant(1.0), "cannot take"),
        (lambda x, out: LINE.seed(1.0, 2.0), "takes 1 arguments"),
        (lambda x, out: wp.value(LINE.make_vec2(x, x)), "float or a scalar jet"),
    ],
)
def test_what_would_lose_a_derivative_is_refused(misuse, message):
    function, _ = wp.utils.create_warp_function(misuse)

    @wp.kernel
    def kernel(out: wp.array[float]):
        function(LINE.seed(out[0]), out)

    with pytest.raises(wp.CompileError, match=message):
        wp.launch(kernel, 1, [wp.zeros(1)])


@pytest.mark.parametrize(
    ("make", "kind"),
    [
        (lambda: wp.JetSpace(0), ValueError),
        (lambda: wp.JetSpace(()), ValueError),
        (lambda: wp.JetSpace(10**12), ValueError),
        (lambda: wp.JetSpace(2, width=0), ValueError),
        (lambda: wp.JetSpace(wp.vec4), TypeError),
        (lambda: wp.JetSpace(2, wp.int32), TypeError),
        (lambda: wp.JetSpace((wp.vec3, wp.vec3d)), TypeError),
        (lambda: wp.JetSpace2(wp.mat22), TypeError),
        (lambda: LINE.jet_type(wp.vec3d), TypeError),
    ],
)
def test_a_bad_space_is_refused(make, kind):
    with pytest.raises(kind):
        make()
