import copy
import pickle

import numpy as np
import pytest

import treadle as wp
from treadle._pipeline import from_python
from treadle.types import matrix, quaternion, transformation, vector


class Colour(wp.vec3):
    pass


def test_factories_give_one_class_for_each_type():
    assert vector(3, float) is wp.vec3 is wp.vec3f
    assert vector(length=6, dtype=np.float64) is wp.spatial_vectord
    assert matrix((3, 3), wp.float16) is wp.mat33h
    assert (quaternion(float), transformation(float)) == (wp.quat, wp.transform)
    assert matrix((2, 5), int) is matrix([2, 5], wp.int32)
    assert (wp.mat33d._shape_, wp.mat33d._length_, wp.mat33d._size_) == ((3, 3), 9, 72)
    assert wp.vec2ub.dtype is wp.vec2ub._wp_scalar_type_ is wp.uint8


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (wp.vec3(), [0, 0, 0]),
        (wp.vec3(2), [2, 2, 2]),
        (wp.vec3(1, wp.float64(2), np.float16(3)), [1, 2, 3]),
        (wp.vec3(np.arange(3)), [0, 1, 2]),
        (wp.vec3(i for i in range(3)), [0, 1, 2]),
        (wp.vec3(1, z=3, y=2), [1, 2, 3]),
        (wp.vec4(wp.vec3(1), w=2), [1, 1, 1, 2]),
        (wp.vec2i(wp.vec2(1.5, -1.5)), [1, -1]),
        (wp.vec2(1e300, 1), [np.inf, 1]),
        (wp.vec2h(1e9, 1), [np.inf, 1]),
        (wp.vec2l(-(2**63), 1), [-(2**63), 1]),
        (wp.vec2ub(-1, 2.0), [255, 2]),
        (wp.vec2ul(2**64 - 1, 1), [2**64 - 1, 1]),
        (wp.quat(wp.vec3(1), 2), [1, 1, 1, 2]),
        (wp.mat22(1), [[1, 1], [1, 1]]),
        (wp.mat22(1, 2, 3, 4), [[1, 2], [3, 4]]),
        (wp.mat22(range(4)), [[0, 1], [2, 3]]),
        (wp.mat22(wp.vec2(1, 2), (3, 4)), [[1, 2], [3, 4]]),
        (wp.mat22(np.arange(4).reshape(2, 2).T), [[0, 2], [1, 3]]),
        (wp.mat22d(wp.mat22(1, 2, 3, 4)), [[1, 2], [3, 4]]),
        (wp.transform(), [0, 0, 0, 0, 0, 0, 1]),
        (wp.transform((1, 2, 3)), [1, 2, 3, 0, 0, 0, 1]),
        (wp.transform(q=(1, 2, 3, 4)), [0, 0, 0, 1, 2, 3, 4]),
        (wp.transform(wp.vec3(1), wp.quat(2)), [1, 1, 1, 2, 2, 2, 2]),
        (wp.transform(*range(7)), list(range(7))),
        (wp.transformd(wp.transform(3)), [3] * 7),
    ],
)
def test_constructors(value, expected):
    assert np.array(value).tolist() == expected
    assert np.array(value).dtype == value._numpy_


@pytest.mark.parametrize(
    ("make", "error", "text"),
    [
        (lambda: wp.vec3(1, 2), ValueError, "3 components, but got 2"),
        (lambda: wp.vec3([1]), ValueError, "3 components, but got 1"),
        (lambda: wp.vec3("abc"), TypeError, "are numbers"),
        (lambda: wp.vec3(x=1, y=2), TypeError, "needs x, y, z"),
        (lambda: wp.vec3i(1.5), TypeError, "1.5 does not fit"),
        (lambda: wp.vec3i(2**40, 0, 0), OverflowError, "does not fit in the int32"),
        (lambda: wp.mat22((1, 2, 3), (4,)), ValueError, "uneven rows"),
        (lambda: matrix((2, 3), float)(np.ones((3, 2))), ValueError, "2 rows of 3"),
        (lambda: wp.transform(wp.quat(), wp.vec3()), ValueError, "`p` has 3 components"),
        (lambda: wp.vec3()[3], IndexError, "outside a vec3f"),
        (lambda: wp.vec3()[0, 0], IndexError, "2 indices"),
        (lambda: wp.vec3().w, AttributeError, "no component `w`"),
        (lambda: vector(-1, float), ValueError, "`length`"),
        (lambda: vector(2, wp.vec2), TypeError, "`dtype`"),
        (lambda: matrix(3, float), TypeError, "`shape`"),
        (lambda: quaternion(int), TypeError, "`dtype`"),
    ],
)
def test_mistakes_are_named(make, error, text):
    with pytest.raises(error, match=text):
        make()


def test_components_keep_their_type():
    assert [type(t(1)[0]) for t in (wp.vec2, wp.vec2i)] == [float, int]
    assert [type(t(1)[0]) for t in (wp.vec2d, wp.vec2ub)] == [wp.float64, wp.uint8]


def test_indexing_gives_components_vectors_and_matrices():
    m = wp.mat33(range(9))
    assert (m[-1, 0], m[1][2]) == (6, 5)
    assert repr(m[:, 1]) == "vec3f([1.0, 4.0, 7.0])"
    assert repr(m[1:, ::-2]) == "mat22f([[5.0, 3.0], [8.0, 6.0]])"
    assert repr(wp.quat(1, 2, 3, 4)[:2]) == "vec2f([1.0, 2.0])"
    assert list(m) == [(0, 1, 2), (3, 4, 5), (6, 7, 8)]


def test_assignment_to_items_and_attributes():
    v, m, t = wp.vec4(), wp.mat22(), wp.transform()
    v.x, v[-1], v[1:3] = 1, 4, (2, 3)
    m[0], m[:, 1] = 5, wp.vec2(6, 7)
    t.p, t.q = (1, 2, 3), wp.quat(4)
    assert (v, m, t) == ((1, 2, 3, 4), [[5, 6], [0, 7]], (1, 2, 3, 4, 4, 4, 4))
    assert (type(t.p), type(t.q)) == (wp.vec3, wp.quat)
    with pytest.raises(ValueError, match="shape"):
        v[:2] = (1, 2, 3)


def test_composites_are_values():
    source = np.zeros((2, 2), np.float32)
    m = wp.mat22(source)
    row = m[0]
    source[0, 0] = row[0] = copy.copy(m)[0, 0] = np.array(m)[0, 0] = 1
    assert m == wp.mat22()
    assert m != wp.vec4()


@pytest.mark.parametrize("value", [wp.quatd(1), matrix((1, 5), bool)(True), Colour(1, 2, 3)])
def test_pickling_keeps_type_and_value(value):
    again = pickle.loads(pickle.dumps(value))
    assert (type(again), again) == (type(value), value)


def test_operators_go_to_the_library(monkeypatch):
    monkeypatch.setattr(from_python, "operate", lambda *call: call)
    v, m = wp.vec2(1), wp.mat22(2)
    assert [m @ v, 2 / v, v % v, -v] == [("matmul", m, v), ("div", 2, v), ("mod", v, v), ("neg", v)]
    assert wp.float32(3) * v == ("mul", 3, v)
    assert (v + np.ones(2)).tolist() == [2, 2]


def test_an_empty_slice_has_an_empty_type():
    empty, no_rows = wp.types.vector(0, float), wp.types.matrix((0, 3), float)
    assert type(wp.vec3()[2:1]) is empty and wp.vec3()[2:1] == empty() and len(empty()) == 0
    assert type(wp.mat33()[:0]) is no_rows and wp.mat33()[:0] == no_rows()
    assert np.shape(wp.types.matrix((3, 0), float)()) == (3, 0)
