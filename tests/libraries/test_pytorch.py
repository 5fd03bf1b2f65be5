"""`from_torch` and `to_torch` with the real PyTorch."""

import gc

import numpy as np
import pytest
import torch

import treadle as wp


@wp.kernel
def lengths(points: wp.array[wp.vec3], out: wp.array[float]):
    out[wp.tid()] = wp.length(points[wp.tid()])


@pytest.mark.parametrize(
    "name", ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"]
)
def test_each_type_goes_both_ways_on_the_same_memory(name):
    tensor = torch.arange(6).reshape(2, 3).to(getattr(torch, name))
    shared = wp.from_torch(tensor)
    assert (shared.dtype, shared.ptr) == (getattr(wp, name), tensor.data_ptr())
    back = wp.to_torch(shared)
    assert (back.dtype, back.data_ptr()) == (tensor.dtype, tensor.data_ptr())
    assert shared.list() == wp.array(tensor.numpy()).list() and torch.equal(back, tensor)


@pytest.mark.parametrize(
    ("view", "dtype", "shape"),
    [
        (lambda t: t, wp.vec3, (4, 3)),
        (lambda t: t[1:], wp.mat33, (3,)),
        (lambda t: t[::2, 1], wp.vec3, (2,)),
        (lambda t: t.permute(2, 0, 1), None, (3, 4, 3)),
        (lambda t: t[0, 0], wp.vec3, (1,)),
        (lambda t: t[0, 0, 0], float, (1,)),
        (lambda t: t[:0], wp.mat33, (0,)),
    ],
)
def test_a_write_reaches_just_the_elements_of_a_view(view, dtype, shape):
    tensor, expected = torch.zeros(4, 3, 3), torch.zeros(4, 3, 3)
    shared = wp.from_torch(view(tensor), dtype)
    shared.fill_(1.0)
    view(expected).fill_(1.0)
    assert shared.shape == shape and torch.equal(tensor, expected)


def test_the_memory_outlives_the_tensor_and_a_change_of_its_data():
    tensor = torch.full((1 << 20,), 7.0)
    shared = wp.from_torch(tensor)
    tensor.data = torch.zeros(1)
    del tensor
    gc.collect()
    others = [torch.zeros(1 << 20) for _ in range(4)]
    assert (shared.numpy() == 7).all() and shared.ptr not in [x.data_ptr() for x in others]


def test_a_tape_adds_to_the_gradient_of_a_tensor():
    points = torch.tensor(np.random.default_rng(0).normal(size=(5, 3)), dtype=torch.float32)
    out = wp.zeros(5, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(lengths, 5, [wp.from_torch(points.requires_grad_(), wp.vec3)], [out])
    tape.backward(grads={out: wp.from_torch(torch.ones(5))})
    expected = points.norm(dim=1)
    torch.testing.assert_close(wp.to_torch(out), expected)
    torch.testing.assert_close(points.grad, torch.autograd.grad(expected.sum(), points)[0])


@pytest.mark.parametrize(
    ("tensor", "dtype", "error", "message"),
    [
        (torch.zeros(2, 3), wp.vec3d, TypeError, "holds float32"),
        (torch.zeros(2, 4), wp.vec3, ValueError, r"last axes must be \(3,\)"),
        (torch.zeros(3, 2).T, wp.vec3, ValueError, "side by side"),
        (torch.zeros(1, 1, 1, 1, 1), None, ValueError, "1 to 4 axes"),
        (torch.zeros(3, dtype=torch.complex64), None, TypeError, "complex64"),
        (torch.zeros(3).to_sparse(), None, ValueError, "cannot share"),
        (torch.zeros(3, device="meta"), None, ValueError, "cannot share"),
        (torch.ones(3, dtype=torch.complex64).conj().imag, None, ValueError, "resolve_neg"),
    ],
)
def test_a_tensor_that_cannot_be_shared_is_refused(tensor, dtype, error, message):
    with pytest.raises(error, match=message):
        wp.from_torch(tensor, dtype)
