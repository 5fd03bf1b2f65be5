import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import treadle as wp
from support.oracle import run_all

rng = np.random.default_rng(0)


@pytest.mark.parametrize("size", [2, 3, 4])
def test_inverse_and_determinant(size):
    matrix = wp.types.matrix((size, size), wp.float64)

    @wp.kernel
    def kernel(m: wp.array[matrix], volume: wp.array[wp.float64]):
        i = wp.tid()
        m[i], volume[i] = wp.inverse(m[i]), wp.determinant(m[i])

    m = rng.normal(size=(9, size, size))
    m[0, -1] = m[0, -2]
    inverses, volumes = run_all(kernel, 9, m, np.zeros(9))
    np.testing.assert_allclose(inverses[1:], np.linalg.inv(m[1:]), rtol=1e-9)
    np.testing.assert_allclose(volumes[1:], np.linalg.det(m[1:]))
    assert volumes[0] == 0 and not inverses[0].any()


def test_vector_products_and_lengths():
    a, b = rng.normal(size=(2, 3))
    u, v = wp.vec3d(a), wp.vec3d(b)
    np.testing.assert_allclose(wp.cross(u, v), np.cross(a, b))
    np.testing.assert_allclose(wp.normalize(u), a / np.linalg.norm(a))
    assert float(wp.length(u)) == pytest.approx(np.linalg.norm(a))
    assert wp.cross(u, u) == wp.vec3d() and wp.normalize(wp.vec3()) == wp.vec3()
    assert wp.normalize(wp.quat()) == wp.quat_identity()


def test_quaternions_rotate_and_compose():
    axis, point = wp.normalize(wp.vec3d(1, -2, 3)), rng.normal(size=3)
    first, second = wp.quat_from_axis_angle(axis, 0.7), wp.normalize(wp.quatd(4, 1, 2, -3))
    rotation = Rotation.from_rotvec(0.7 * np.array(axis)) * Rotation.from_quat(np.array(second))
    np.testing.assert_allclose(
        wp.quat_rotate(first * second, wp.vec3d(point)), rotation.apply(point)
    )
    np.testing.assert_allclose(
        wp.quat_rotate_inv(first * second, wp.vec3d(point)), rotation.inv().apply(point)
    )


def test_the_index_of_an_extreme_is_the_first_and_skips_nan():
    v = wp.vec4(wp.nan, 2, 1, 1)
    assert (wp.argmin(v), wp.argmax(v), wp.argmax(wp.vec3(wp.nan))) == (2, 1, 0)
    assert type(wp.argmin(v)) is wp.uint32


def test_length_is_zero_at_zero_and_passes_nan_on():
    assert wp.length(wp.vec3()) == 0 and np.isnan(wp.length(wp.vec2(wp.nan, 1)))


def test_lerp_reaches_both_ends_exactly():
    assert (wp.lerp(1e8, 1.0, 0.0), wp.lerp(1e8, 1.0, 1.0)) == (1e8, 1.0)


@pytest.mark.parametrize(
    "builtin, arguments, message",
    [
        (wp.trace, [wp.types.matrix((2, 3), float)()], "must be square"),
        (wp.skew, [wp.vec2()], "length 3"),
        (wp.outer, [wp.vec2(), wp.vec2d()], "float32 and vec2d"),
        (wp.length, [wp.vec2i()], "floats"),
        (wp.cw_mul, [wp.vec2(), wp.vec3()], r"`cw_mul` cannot take \(vec2f, vec3f\)"),
        (wp.matrix_from_rows, [wp.vec2(), wp.vec3()], "one type, not vec2f, vec3f"),
        (wp.identity, [0, float], "`n` must be a positive integer"),
        (wp.quat_identity, [int], "must be floats, not int32"),
        (wp.quat_rotate, [wp.quat(), wp.vec3d()], "`vec` must be"),
        (wp.spatial_top, [wp.vec3()], "`svec` must be"),
    ],
)
def test_arguments_of_the_wrong_shape_or_type_are_refused(builtin, arguments, message):
    with pytest.raises((TypeError, wp.CompileError), match=message):
        builtin(*arguments)


def test_a_float32_inverse_of_size_four_is_rounded_once():
    @wp.kernel
    def kernel(m: wp.array[wp.mat44]):
        m[wp.tid()] = wp.inverse(m[wp.tid()])

    m = np.random.default_rng(0).random((40, 4, 4), np.float32)
    (inverses,) = run_all(kernel, 40, m)
    np.testing.assert_allclose(inverses, np.linalg.inv(np.float64(m)), rtol=2**-23)
