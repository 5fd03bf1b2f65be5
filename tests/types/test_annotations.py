import importlib.metadata
import pickle
import typing
from typing import Any, Literal

import numpy as np
import pytest

import treadle as wp
from treadle import types
from treadle._types import ArrayType, CompositePattern, Vector, canonical_type, type_name, type_of


class Position(types.vector(3, float)):
    pass


@pytest.mark.parametrize(
    ("spelling", "expected"),
    [
        (int, wp.int32),
        (float, wp.float32),
        (bool, wp.bool),
        (np.uint16, wp.uint16),
        (np.dtype("f8"), wp.float64),
        (Position, wp.vec3),
        (Vector, Vector),
        (wp.Float, wp.Float),
        (wp.array(dtype=float), ArrayType(wp.float32, 1)),
        (wp.array[Position], ArrayType(wp.vec3, 1)),
        (wp.array(dtype=int, ndim=2), ArrayType(wp.int32, 2)),
        (wp.array2d(dtype=int), ArrayType(wp.int32, 2)),
        (wp.array4d[int], ArrayType(wp.int32, 4)),
        (wp.array[int, Literal[3]], ArrayType(wp.int32, 3)),
        (wp.array[int, Any], ArrayType(wp.int32, None)),
        (wp.array(dtype=Any), ArrayType(Any, 1)),
        (wp.array(dtype=wp.vec3, ndim=Any), ArrayType(wp.vec3, None)),
        (wp.array[types.vector(Any, wp.Float)], ArrayType(types.vector(0, wp.Float), 1)),
        (wp.array3d, ArrayType(Any, 3)),
        (wp.array, ArrayType(Any, None)),
        (str, None),
        (np.floating, None),
        (np.complex64, None),
        ([float], None),
        (None, None),
    ],
)
def test_every_spelling_has_one_canonical_type(spelling, expected):
    assert canonical_type(spelling) is expected


def test_wildcards_make_patterns():
    assert types.vector(Any, float) == CompositePattern(Vector, wp.float32, (None,))
    assert types.matrix((2, Any), wp.Int).shape == (2, None)


def test_values_have_their_kernel_types():
    values = [True, 1, 1.0, np.float64(1), wp.int8(1), Position(), wp.zeros((1, 1), int)]
    expected = [wp.bool, wp.int32, wp.float32, wp.float64, wp.int8, wp.vec3, wp.array2d[int]]
    assert [type_of(value) for value in values] == expected
    assert {type_of(other) for other in ("1", float, wp.array, wp.array[int], np.ones(2))} == {None}


@pytest.mark.parametrize(
    ("annotation", "name"),
    [
        (float, "float32"),
        (bool, "bool"),
        (Position, "vec3f"),
        (types.vector(5, wp.int8), "vector(5, int8)"),
        (types.matrix((Any, 3), wp.Float), "matrix((Any, 3), Float)"),
        (types.quaternion(), "quaternion(Any)"),
        (wp.array[wp.mat33d], "array(dtype=mat33d)"),
        (wp.array2d[float], "array2d(dtype=float32)"),
    ],
)
def test_type_names(annotation, name):
    assert types.type_repr(annotation) == type_name(annotation) == name


def test_bad_annotations_name_the_parameter():
    with pytest.raises(TypeError, match="`dtype`"):
        wp.array[str]
    with pytest.raises(TypeError, match="`dtype`"):
        wp.array(dtype=wp.zeros(0))
    with pytest.raises(ValueError, match="`ndim`"):
        wp.array(dtype=float, ndim=5)


def test_array_types_work_in_ordinary_annotations_and_pickles():
    assert typing.get_args(wp.array[float] | None) == (wp.array[float], type(None))
    five = wp.array2d[types.vector(5, float)]
    assert pickle.loads(pickle.dumps(five)) is five


@pytest.mark.parametrize(
    ("value", "kinds"),
    [
        (1, {"int", "scalar", "value"}),
        (wp.float16(1), {"float", "scalar", "value"}),
        (True, {"value"}),
        (wp.vec4(), {"vector", "composite", "value"}),
        (wp.quat(), {"quaternion", "composite", "value"}),
        (wp.mat22(), {"matrix", "composite", "value"}),
        (wp.transform(), {"transformation", "composite", "value"}),
        (wp.zeros(1), {"array"}),
        ("text", set()),
    ],
)
def test_predicates(value, kinds):
    every = [name.removeprefix("is_") for name in types.__all__ if name.startswith("is_")]
    assert {kind for kind in every if getattr(types, f"is_{kind}")(value)} == kinds
    assert {kind for kind in every if getattr(types, f"type_is_{kind}")(type(value))} == kinds


def test_sizes_and_equality():
    assert (types.type_size(wp.mat33d), types.type_size_in_bytes(wp.mat33d)) == (9, 72)
    assert types.types_equal(wp.array[float], wp.array(dtype=wp.float32))
    assert not types.types_equal(wp.vec4, wp.quat)
    assert not types.types_equal(str, bytes)
    assert (wp.dtype_from_numpy("u1"), wp.dtype_to_numpy(float)) == (wp.uint8, np.float32)


def test_the_package_exports_what_it_lists():
    assert [name for name in wp.__all__ if not hasattr(wp, name)] == []
    assert wp.__version__ == importlib.metadata.version("treadle")
