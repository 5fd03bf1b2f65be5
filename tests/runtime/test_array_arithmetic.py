import operator

import numpy as np
import pytest

import treadle as wp

A, B = np.array([[4, 9], [16, 25]], np.float32), np.array([2, 0.5], np.float32)


@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow"])
def test_operators_broadcast_and_work_in_place(name):
    apply, a, b = getattr(operator, name), wp.array(A), wp.array(B)
    np.testing.assert_allclose(apply(a, b).numpy(), apply(A, B), rtol=1e-6)
    np.testing.assert_allclose(apply(4, b).numpy(), apply(4, B), rtol=1e-6)
    assert getattr(operator, f"i{name}")(a, b) is a
    np.testing.assert_allclose(a.numpy(), apply(A, B), rtol=1e-6)


def test_elements_follow_the_rules_of_kernels():
    assert (-wp.array([7], dtype=int) / 2).list() == [-3]
    assert (wp.mat22(0, 1, 1, 0) @ +wp.array(A, dtype=wp.vec2)).list() == [(9, 4), (25, 16)]


def test_an_operand_without_a_type_is_refused():
    with pytest.raises(TypeError, match="unsupported operand"):
        wp.array(A) + "1"
