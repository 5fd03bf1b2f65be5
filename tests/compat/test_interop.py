"""Conversions to and from JAX."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import treadle as wp
from treadle._types import SCALAR_TYPES


@pytest.mark.parametrize("scalar", SCALAR_TYPES)
def test_jax_dtypes_match_both_ways(scalar):
    dtype = wp.dtype_to_jax(scalar)
    assert np.dtype(dtype) == wp.dtype_to_numpy(scalar)
    assert wp.dtype_from_jax(dtype) is wp.dtype_from_jax(np.dtype(dtype)) is scalar


def test_types_without_a_counterpart_are_refused():
    with pytest.raises(TypeError, match="complex64"):
        wp.dtype_from_jax(jnp.complex64)
    with pytest.raises(TypeError, match="must be a scalar type.*vec3f"):
        wp.dtype_to_jax(wp.vec3)


def test_jax_devices_match_both_ways():
    device = wp.device_to_jax("cpu")
    assert device.platform == "cpu" and wp.device_from_jax(device) is wp.get_device()
    with pytest.raises(TypeError, match="`jax_device` must be a jax.Device"):
        wp.device_from_jax("cpu")


def test_from_jax_shares_memory():
    source = jax.device_put(np.arange(6, dtype=np.float32).reshape(2, 3), wp.device_to_jax("cpu"))
    points = wp.from_jax(source, wp.vec3)
    assert (points.shape, points.ptr) == ((2,), source.unsafe_buffer_pointer())
    assert np.array_equal(wp.to_jax(points), source)
    with pytest.raises(TypeError, match="`jax_array` must be a jax.Array"):
        wp.from_jax(np.zeros(3))


def test_to_jax_shares_dense_memory_and_copies_the_rest():
    a = wp.array(np.arange(12).reshape(4, 3), wp.vec3)
    assert wp.to_jax(a).unsafe_buffer_pointer() == a.ptr
    for view in (a, a[::-2], a[1:], a[:0]):
        assert np.array_equal(wp.to_jax(view), view.numpy())


def test_to_jax_does_not_let_integers_wrap():
    assert wp.to_jax(wp.array([-5], wp.int64)).tolist() == [-5]
    wide = wp.array([2**40], wp.int64)
    with pytest.raises(OverflowError, match="jax_enable_x64"):
        wp.to_jax(wide)
    with jax.enable_x64(True):
        assert wp.to_jax(wide).tolist() == [2**40]


def test_from_ptr_shares_memory_within_its_length():
    data = np.arange(6, dtype=np.int32)
    wp.from_ptr(data.ctypes.data, 4, int).zero_()
    assert wp.from_ptr(data.ctypes.data, 6, int, (2, 3)).list() == [0, 0, 0, 0, 4, 5]
    with pytest.raises(ValueError, match="more elements than `length`"):
        wp.from_ptr(data.ctypes.data, 5, int, (2, 3))
