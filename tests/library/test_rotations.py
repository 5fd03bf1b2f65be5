"""Rotations and transforms at their edges. The tables of cases cover ordinary values."""

import itertools

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import treadle as wp
from support.oracle import run

SEQUENCES = [
    axes for axes in itertools.product(range(3), repeat=3) if axes[0] != axes[1] != axes[2]
]


@wp.kernel
def to_euler(q: wp.array[wp.quatd], axes: wp.array[wp.vec3i], angles: wp.array[wp.vec3d]):
    n = wp.tid()
    i, j, k = axes[n]
    angles[n] = wp.quat_to_euler(q[n], i, j, k)


def test_euler_angles_give_the_rotation_back_for_every_sequence_and_at_gimbal_lock():
    rng = np.random.default_rng(0)
    tilts = [0.0, np.pi / 2, -np.pi / 2, np.pi, 1e-9, np.pi / 2 - 1e-9, 2.0]
    rows = [
        (axes, "".join("xyz"[axis] for axis in axes), tilt) for axes in SEQUENCES for tilt in tilts
    ]
    turns = [
        Rotation.from_euler(name, [rng.uniform(-3, 3), tilt, rng.uniform(-3, 3)])
        for _, name, tilt in rows
    ]
    q, axes = np.array([turn.as_quat() for turn in turns]), np.int32([row[0] for row in rows])
    found = run(to_euler, len(rows), q, axes, np.zeros((len(rows), 3)))
    for ((i, j, _), name, _), turn, angles in zip(rows, turns, found, strict=True):
        back = Rotation.from_euler(name, angles[[i, j, 3 - i - j]])
        assert (back * turn.inv()).magnitude() < 1e-14


def test_the_first_euler_angle_is_zero_at_gimbal_lock():
    angles = wp.quat_to_euler(wp.quat_rpy(0.3, wp.half_pi, 0.5), 0, 1, 2)
    np.testing.assert_allclose(angles, [0, np.pi / 2, 0.2], atol=1e-6)


@pytest.mark.parametrize("axes, message", [((0, 0, 1), "must differ"), ((0, 1, 3), "0, 1 or 2")])
def test_a_sequence_that_is_not_one_is_refused(axes, message):
    with pytest.raises(AssertionError, match=message):
        wp.quat_from_euler(wp.vec3(), *axes)


def test_no_rotation_has_a_zero_axis():
    assert wp.quat_to_axis_angle(wp.quat_identity()) == (wp.vec3(), 0.0)


def test_slerp_between_one_rotation_and_itself_stays_there():
    q = wp.quat(0.5, -0.5, 0.5, 0.5)
    assert wp.quat_slerp(q, q, 0.3) == q == wp.quat_slerp(q, -q, 0.3)


@pytest.mark.parametrize("start", [(1, 2, 3), (1, 0, 0), (0, 1, 0), (0, 0, -2)])
@pytest.mark.parametrize("miss", [0.0, 1e-7, 1e-5, 1e-3])
def test_a_direction_can_be_turned_to_its_opposite(start, miss):
    a = wp.vec3(start)
    b = -3.0 * a + miss * wp.vec3(1, -2, 1)
    turned = wp.quat_rotate(wp.quat_between_vectors(a, b), wp.normalize(a))
    np.testing.assert_allclose(turned, wp.normalize(b), atol=2e-6)


def test_a_zero_vector_needs_no_turn():
    assert wp.quat_between_vectors(wp.vec3(1.0), wp.vec3()) == wp.quat_identity()


def test_a_setter_changes_a_transform_in_python():
    t = wp.transform_identity()
    wp.transform_set_translation(t, wp.vec3(1, 2, 3))
    wp.transform_set_rotation(q=wp.quat(4, 5, 6, 7), xform=t)
    assert list(t) == [1, 2, 3, 4, 5, 6, 7]


def test_a_setter_changes_an_element_of_an_array():
    @wp.kernel
    def kernel(t: wp.array[wp.transform]):
        wp.transform_set_translation(t[wp.tid()], wp.vec3(1, 2, 3))

    assert run(kernel, 1, np.full((1, 7), 9, np.float32)).tolist() == [[1, 2, 3, 9, 9, 9, 9]]


def test_the_product_of_transforms_is_their_composition():
    a, b = wp.transform((1, 2, 3), (0, 0, 1, 0)), wp.transform((1, 0, 0), (1, 0, 0, 0))
    assert a * b == wp.transform((0, 2, 3), (0, 1, 0, 0))


def test_seven_numbers_make_a_transform():
    t = wp.transform_expand(np.arange(7.0))
    assert (t.p, t.q) == (wp.vec3(0, 1, 2), wp.quat(3, 4, 5, 6))


def test_factories_take_their_parts_by_name():
    v, q = wp.vec3d(1, 2, 3), wp.quatd(1, 2, 3, 4)
    assert wp.quaternion(ijk=v, real=4.0) == wp.quaternion(v, real=4.0) == q
    assert wp.quaternion(x=1.0, y=2.0, z=3.0, w=4.0) == wp.quaternion(quat=q, dtype=float) == q
    assert wp.transformation(q=q, p=v) == wp.transformd(v, q)
    assert wp.transformation(v) == wp.transformd(v, (0, 0, 0, 1))
    assert not any(wp.transformation(dtype=wp.float64))


@pytest.mark.parametrize("pitch", [np.pi / 2, -np.pi / 2, np.pi / 2 - 1e-4, 1.54])
def test_roll_pitch_and_yaw_give_the_rotation_back_at_gimbal_lock(pitch):
    for roll, yaw in ((0.3, -0.9), (3.0, -2.5)):
        q = wp.quat_rpy(roll, pitch, yaw)
        angles = wp.quat_to_rpy(q)
        assert np.abs(angles).max() <= np.float32(np.pi)
        back = wp.quat_to_matrix(wp.quat_rpy(*angles))
        np.testing.assert_allclose(back, wp.quat_to_matrix(q), atol=2e-6)


@pytest.mark.parametrize(
    "scale", [(-2, 1, 3), (2, -1, 3), (2, 1, 0), (0, 1, 3), (2, 0, 0), (0, 1, 0), (0, 0, 3)]
)
def test_a_matrix_that_mirrors_or_flattens_is_decomposed(scale):
    m = wp.transform_compose(wp.vec3(1, 2, 3), wp.quat(0.5, -0.1, 0.5, 0.7), wp.vec3(scale))
    np.testing.assert_allclose(wp.transform_compose(*wp.transform_decompose(m)), m, atol=2e-6)
