"""`from_torch` and `to_torch`."""

import gc
import weakref

import numpy as np
import pytest
import torch

import treadle as wp
from treadle._devices import loans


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


def test_dtypes_and_devices_match_both_ways():
    for scalar, dtype in [(wp.bool, torch.bool), (wp.uint8, torch.uint8), (wp.int32, torch.int32)]:
        assert wp.dtype_to_torch(scalar) is dtype and wp.dtype_from_torch(dtype) is scalar
    assert wp.dtype_to_torch(wp.uint32) is torch.int32
    with pytest.raises(TypeError, match="no type for torch.complex64"):
        wp.dtype_from_torch(torch.complex64)
    assert wp.device_to_torch(wp.device_from_torch("cpu:0")) == "cpu"
    with pytest.raises(RuntimeError, match="not on 'mps'"):
        wp.device_from_torch("mps")


def test_from_torch_shares_the_data_and_the_gradient():
    tensor = torch.zeros(2, 3, requires_grad=True)
    assert wp.from_torch(tensor, requires_grad=False).grad is None and tensor.grad is None
    points = wp.from_torch(tensor, wp.vec3)
    points.fill_(1.0)
    points.grad.fill_(2.0)
    assert (tensor.sum(), tensor.grad.sum()) == (6.0, 12.0)
    assert wp.from_torch(tensor).grad.ptr == points.grad.ptr
    other = torch.zeros(2, 3)
    assert wp.from_torch(tensor, wp.vec3, grad=other).grad.ptr == other.data_ptr()


def test_to_torch_shares_the_data_and_the_gradient():
    a = wp.zeros(2, wp.vec3, requires_grad=True)
    tensor = wp.to_torch(a)
    assert (tensor.shape, tensor.requires_grad) == ((2, 3), True)
    assert (tensor.data_ptr(), tensor.grad.data_ptr()) == (a.ptr, a.grad.ptr)
    assert wp.to_torch(a, requires_grad=False).grad is None
    assert wp.to_torch(wp.array([2**32 - 1], wp.uint32)).tolist() == [-1]
    with pytest.raises(ValueError, match="reversed"):
        wp.to_torch(a[::-1])


@wp.kernel
def sum_of_squares(x: wp.array[float], loss: wp.array[float]):
    loss[0] += x[wp.tid()] * x[wp.tid()]


@pytest.mark.parametrize(
    "share",
    [
        lambda t: wp.launch(sum_of_squares, 3, [t, wp.zeros(1)]),
        lambda t: wp.array(t),
        lambda t: wp.from_dlpack(t),
        lambda t: wp.from_torch(torch.zeros(3), grad=t),
    ],
)
@pytest.mark.parametrize(
    "lazy",
    [torch.ones(3, dtype=torch.complex64).mul(1j).conj().imag, torch._efficientzerotensor(3)],
)
def test_no_route_takes_a_tensor_whose_memory_lacks_its_values(share, lazy):
    with pytest.raises((ValueError, RuntimeError), match="resolve_neg|cannot share|ZeroTensor"):
        share(lazy)


def add_gradient(x):
    loss = wp.zeros(1, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(sum_of_squares, len(x), [x, loss])
    tape.backward(loss)


def shared_from_torch():
    tensor = torch.nn.Parameter(torch.tensor([1.0, 2.0]))
    return tensor, wp.from_torch(tensor)


def shared_to_torch():
    x = wp.array([1.0, 2.0], float, requires_grad=True)
    return wp.to_torch(x), x


def through_a_view():
    tensor, x = shared_from_torch()
    return tensor, x[:]


def by_adjoint_launch(x):
    seed = wp.ones(1)
    return lambda: wp.launch(sum_of_squares, 2, [x, wp.zeros(1)], (), [None, seed], adjoint=True)


def by_graph(x):
    with wp.ScopedCapture() as capture:
        add_gradient(x)
    return lambda: wp.capture_launch(capture.graph)


@pytest.mark.parametrize("shared", [shared_from_torch, shared_to_torch, through_a_view])
@pytest.mark.parametrize("way", [lambda x: lambda: add_gradient(x), by_adjoint_launch, by_graph])
@pytest.mark.parametrize("set_to_none", [True, False])
def test_an_optimiser_moves_a_tensor_after_zero_grad(shared, way, set_to_none):
    tensor, x = shared()
    backward, optimiser = way(x), torch.optim.SGD([tensor], lr=0.25)
    gc.collect()
    for _ in range(3):
        optimiser.zero_grad(set_to_none)
        backward()
        optimiser.step()
    assert tensor.tolist() == [0.125, 0.25]


def test_a_tape_adds_to_what_autograd_has_found_since_zero_grad():
    tensor, x = shared_from_torch()
    add_gradient(x)
    tensor.grad = None
    (10 * tensor).sum().backward()
    add_gradient(x)
    add_gradient(wp.from_torch(tensor))
    assert tensor.grad.tolist() == x.grad.list() == [14, 18]


def test_a_function_that_returns_the_shared_gradient_has_it_counted_once():
    class SumOfSquares(torch.autograd.Function):
        @staticmethod
        def forward(context, tensor):
            context.x = wp.from_torch(tensor)
            return tensor.square().sum()

        @staticmethod
        def backward(context, _):
            add_gradient(context.x)
            return wp.to_torch(context.x.grad)

    tensor = torch.tensor([1.0, 2.0], requires_grad=True)
    loss, tensor.grad = SumOfSquares.apply(tensor), None
    loss.backward()
    assert tensor.grad.tolist() == [2, 4]


def test_an_old_gradient_is_left_alone_once_no_array_shares_it():
    tensor, x = shared_from_torch()
    add_gradient(x)
    kept, tensor.grad = tensor.grad, None
    del x
    gc.collect()
    add_gradient(wp.from_torch(tensor))
    add_gradient(wp.from_torch(tensor))
    assert (kept.tolist(), tensor.grad.tolist()) == ([2, 4], [4, 8])


@pytest.mark.parametrize("shared", [shared_from_torch, shared_to_torch])
def test_sharing_a_gradient_keeps_nothing_alive(shared):
    gc.collect()
    before, (tensor, x) = len(loans.active), shared()
    reference = weakref.ref(tensor)
    del tensor, x
    gc.collect()
    assert reference() is None and len(loans.active) == before
