"""Vectors and matrices are ctypes arrays."""

import copy
import ctypes
import pickle
import weakref

import numpy as np
import pytest

import treadle as wp


def test_a_value_is_a_buffer_with_its_own_shape_and_an_address():
    value = wp.mat22(1, 2, 3, 4)
    assert b"".join([value, value]) == 2 * np.arange(1, 5, dtype=np.float32).tobytes()
    assert memoryview(value).shape == np.array(value).shape == (2, 2)
    ctypes.memset(ctypes.byref(value), 0, 4)
    assert value == wp.mat22(0, 2, 3, 4)
    assert (wp.mat22._type_, wp.mat22._length_) == (ctypes.c_float, 4)


def test_values_are_made_from_buffers():
    numbers = np.arange(6, dtype=np.float32)
    view, own = wp.vec3.from_buffer(numbers), wp.vec3.from_buffer_copy(numbers)
    view.x = 9
    assert (numbers[0], own.x) == (9, 0)
    assert list((wp.vec2 * 3).from_buffer_copy(numbers))[2] == wp.vec2(4, 5)
    for clone in copy.copy(view), copy.deepcopy(view), pickle.loads(pickle.dumps(view)):
        clone.y = -1
        assert (clone, numbers[1]) == (wp.vec3(9, -1, 2), 1)


@pytest.mark.parametrize("dtype", [wp.float16, wp.bfloat16])
def test_numpy_reads_16_bit_floats_as_numbers_and_not_as_their_bits(dtype):
    class Subclass(wp.types.matrix((1, 2), dtype)):
        pass

    assert np.array([Subclass(1.5, -2)]).tolist() == [[[1.5, -2]]]
    assert len(b"".join([Subclass()])) == 4


def test_a_value_is_freed_at_once_though_it_has_been_viewed():
    value = wp.vec3(1, 2, 3)
    assert value[1] == value.y
    reference = weakref.ref(value)
    del value
    assert reference() is None
