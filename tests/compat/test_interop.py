"""Conversions to and from JAX, and to and from a stand-in for PyTorch that speaks DLPack."""

import sys
import types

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


class Tensor:
    is_cpu = False  # Its memory can be reached only through DLPack.

    def __init__(self, data, requires_grad=False):
        self.data, self.shape, self.requires_grad, self.grad = data, data.shape, requires_grad, None

    def detach(self):
        return Tensor(self.data)

    def is_neg(self):
        return False

    def reshape(self, shape):
        return Tensor(self.data.reshape(shape))

    def __dlpack__(self, **options):
        if self.requires_grad:
            raise BufferError("a tensor that requires a gradient must be detached")
        return self.data.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.data.__dlpack_device__()


class TorchDtype(str):
    pass


@pytest.fixture
def torch(monkeypatch):
    module = types.ModuleType("torch")
    module.Tensor, module.dtype = Tensor, TorchDtype
    module.from_dlpack = lambda source: Tensor(np.from_dlpack(source))
    for name in ("bool", "uint8", "int32", "float32", "complex64"):
        setattr(module, name, TorchDtype(f"torch.{name}"))
    monkeypatch.setitem(sys.modules, "torch", module)
    return module


def test_torch_dtypes_and_devices_match_both_ways(torch):
    for scalar, dtype in [(wp.bool, torch.bool), (wp.uint8, torch.uint8), (wp.int32, torch.int32)]:
        assert wp.dtype_to_torch(scalar) is dtype and wp.dtype_from_torch(dtype) is scalar
    assert wp.dtype_to_torch(wp.uint32) is torch.int32
    with pytest.raises(TypeError, match="no type for torch.complex64"):
        wp.dtype_from_torch(torch.complex64)
    assert wp.device_to_torch(wp.device_from_torch("cpu:0")) == "cpu"
    with pytest.raises(RuntimeError, match="not on 'mps'"):
        wp.device_from_torch("mps")
    with pytest.raises(RuntimeError, match="no CUDA driver"):
        wp.device_from_torch("cuda:0")


def test_from_torch_shares_the_data_and_the_gradient(torch):
    tensor = Tensor(np.zeros((2, 3), np.float32), requires_grad=True)
    assert wp.from_torch(tensor, requires_grad=False).grad is None and tensor.grad is None
    points = wp.from_torch(tensor, wp.vec3)
    points.fill_(1.0)
    points.grad.fill_(2.0)
    assert (tensor.data.sum(), tensor.grad.data.sum()) == (6.0, 12.0)
    assert wp.from_torch(tensor).grad.ptr == points.grad.ptr
    other = Tensor(np.zeros((2, 3), np.float32))
    assert wp.from_torch(tensor, wp.vec3, grad=other).grad.ptr == other.data.ctypes.data


def test_to_torch_shares_the_data_and_the_gradient(torch):
    a = wp.zeros(2, wp.vec3, requires_grad=True)
    tensor = wp.to_torch(a)
    assert (tensor.shape, tensor.requires_grad) == ((2, 3), True)
    assert (tensor.data.ctypes.data, tensor.grad.data.ctypes.data) == (a.ptr, a.grad.ptr)
    assert wp.to_torch(a, requires_grad=False).grad is None
    assert wp.to_torch(wp.array([2**32 - 1], wp.uint32)).data.tolist() == [-1]
    with pytest.raises(ValueError, match="reversed"):
        wp.to_torch(a[::-1])
