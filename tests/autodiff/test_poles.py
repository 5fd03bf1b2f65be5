"""Products of a length and a direction at zero. The sweep of the library has the smooth ones."""

import jax
import numpy as np
import pytest

import treadle as wp
from support.builtin_cases import Case, scalar, vec
from support.builtin_derivatives import at
from support.oracle import settings
from treadle._autodiff.poles import without_poles
from treadle._passes.inline import flattened


@wp.func
def turn_about_y(q: wp.quat):
    axis, angle = wp.quat_to_axis_angle(q)
    return axis[1] * angle


@wp.kernel
def orient(spins: wp.array[wp.vec3], out: wp.array[wp.quat]):
    i = wp.tid()
    out[i] = wp.quat_from_axis_angle(wp.normalize(spins[i]), wp.length(spins[i]))


def test_a_rotation_vector_has_its_slope_at_the_identity():
    assert wp.grad(turn_about_y)(wp.quat_identity()) == wp.quat(0, 2, 0, 0)


def test_jax_differentiates_twice_at_a_zero_rotation_vector():
    def quaternion(spin):
        return wp.jax_kernel(orient)(spin[None])[0][0]

    zero = np.zeros(3, np.float32)
    np.testing.assert_array_equal(jax.jacrev(quaternion)(zero), np.eye(4, 3) / 2)
    np.testing.assert_array_equal(jax.hessian(quaternion)(zero)[3], -np.eye(3) / 4)


@wp.kernel
def take_apart(q: wp.array[wp.quat], axes: wp.array[wp.vec3], angles: wp.array[float]):
    i = wp.tid()
    axes[i], angles[i] = wp.quat_to_axis_angle(q[i])


@pytest.mark.parametrize("jacobian", [jax.jacfwd, jax.jacrev])
def test_an_axis_and_an_angle_that_are_stored_apart_raise_at_the_identity(jacobian):
    def turn(q):
        axes, angles = wp.jax_kernel(take_apart, num_outputs=2)(q[None])
        return axes[0, 1] * angles[0]

    assert turn(np.float32([0, 0, 0, 1])) == 0
    np.testing.assert_allclose(jacobian(turn)(np.float32([1e-4, 0, 0, 1])), [0, 2, 0, 0], 1e-6)
    with pytest.raises(Exception, match=r"(?s)test_poles.py:\d+.*`axis \* angle`"):
        jax.block_until_ready(jacobian(turn)(np.float32([0, 0, 0, 1])))


@wp.func
def kinked(v, k):
    n, r = wp.normalize(v), wp.length(v)
    gravity = wp.where(r > 0.0, n * (k / (r * r)), type(v)())
    return n * k, n * wp.cos(r), n * r**1.5, n * r * r, gravity


def test_a_true_kink_keeps_the_slope_zero_and_gives_no_nan(tmp_path):
    with settings(lanes=1):
        batch = at(tmp_path, wp.float32, [(Case(kinked, None, vec(3), scalar()), [[0] * 3], [2])])
        tangents = batch.mapping.jvp()(*batch.point, 1, 1)
        gradients = batch.mapping.vjp()(*batch.point, *[1] * 5)
    assert not np.any(tangents) and not any(map(np.any, gradients))


@wp.func
def spring(v, rest):
    return wp.normalize(v) * (wp.length(v) - rest)


def test_a_spring_of_no_length_still_varies_with_its_length(tmp_path):
    batch = at(tmp_path, wp.float32, [(Case(spring, None, vec(3), scalar()), [[3, 0, 4]], [0])])
    by_v, by_rest = batch.mapping.vjp()(*batch.point, [1, 0, 0])
    np.testing.assert_allclose([*by_v[0], *by_rest], [1, 0, 0, -0.6], atol=1e-6)


@wp.kernel
def unrelated(a: wp.array[wp.vec3], b: wp.array[wp.vec3]):
    i = wp.tid()
    a[i] = wp.normalize(a[i]) * wp.length(b[i]) + wp.normalize(b[i])


def test_a_function_without_such_a_product_is_left_as_it_is():
    function = flattened(unrelated._program().function)
    assert without_poles(function) is function


def test_a_chain_of_rotations_grows_in_proportion():
    def size(count):
        @wp.kernel
        def integrate(q: wp.array[wp.quat], spin: wp.vec3):
            turned = q[0]
            for _ in range(count):
                v = wp.quat_rotate(turned, spin)
                turned = wp.quat_from_axis_angle(wp.normalize(v), wp.length(v)) * turned
            q[0] = turned

        return without_poles(flattened(integrate._program().function)).size

    assert size(16) <= 4 * size(4)
