import struct

import numpy as np
import pytest

import treadle as wp


def counting(shape, dtype=wp.float32, **options):
    return wp.array(np.arange(np.prod(shape) * dtype._length_), dtype, shape, **options)


def read_as_a_kernel_would(a):
    address, *words = struct.unpack(f"=Q{2 * a.ndim}q", a._descriptor)
    return wp.array(ptr=address, shape=words[: a.ndim], strides=words[a.ndim :], dtype=a.dtype)


def random_index(rng, shape):
    def bound():
        return rng.choice([None, *range(-6, 7)])

    index = [slice(bound(), bound(), rng.choice([None, -2, -1, 2])) for _ in shape]
    if rng.random() < 0.5:
        axis = rng.integers(len(shape))
        index[axis] = rng.integers(-shape[axis], shape[axis])
    return tuple(index)


@pytest.mark.parametrize("dtype", [wp.int16, wp.vec3, wp.mat22d])
def test_slices_and_transposes_agree_with_numpy(dtype):
    rng = np.random.default_rng(0)
    a = counting((5, 4, 6), dtype)
    for _ in range(100):
        index = random_index(rng, a.shape)
        order = rng.permutation(a[index].ndim)
        view = a[index].transpose(order)
        expected = np.moveaxis(a.numpy()[index], order, range(len(order)))
        np.testing.assert_array_equal(read_as_a_kernel_would(view).numpy(), expected, strict=True)
        assert view.size == 0 or np.shares_memory(view.numpy(), a.numpy())
        assert view.contiguous().is_contiguous
        assert view.contiguous().flatten().list() == view.list()


def test_an_ellipsis_stops_short_of_the_components():
    a = counting((2, 3), wp.vec2)
    assert a[..., 1].list() == [(2, 3), (8, 9)]
    assert [row.shape for row in a] == [(3,), (3,)]


def test_reshaping_shares_memory():
    a = counting((4, 3), wp.vec2)
    assert (a.reshape((-1, 2)).shape, a.reshape((-1, 2)).ptr) == ((6, 2), a.ptr)
    assert a[:, 0].reshape((2, 2)).strides == (48, 24)
    assert wp.zeros((0, 3)).reshape((-1, 5)).shape == (0, 5)


@pytest.mark.parametrize(
    ("old", "old_shape", "new", "new_shape"),
    [
        (wp.float32, (4,), wp.uint32, (4,)),
        (wp.vec4, (4,), wp.mat22, (4,)),
        (wp.vec4ub, (4, 2), wp.uint32, (4, 2)),
        (wp.mat33, (4,), wp.float32, (4, 3, 3)),
        (wp.vec3, (4,), wp.int32, (4, 3)),
        (wp.vec3, (0,), wp.float32, (0, 3)),
    ],
)
def test_views_reinterpret_the_same_bytes(old, old_shape, new, new_shape):
    whole = counting(old_shape, old)
    for a in (whole, whole[::-1]):
        view = a.view(new)
        assert (view.dtype, view.shape, view.ptr) == (new, new_shape, a.ptr)
        assert view.numpy().tobytes() == a.numpy().tobytes()
        assert (view.view(old).ptr, view.view(old).list()) == (a.ptr, a.list())


@pytest.mark.parametrize(
    ("attempt", "error", "text"),
    [
        (lambda a: a[0, 0], TypeError, r"\.numpy\(\)"),
        (lambda a: a[[0, 1]], TypeError, "integers and slices"),
        (lambda a: a[True], TypeError, "integers and slices"),
        (lambda a: a[2], IndexError, "out of bounds"),
        (lambda a: a[:, :, 0], IndexError, "3 indices"),
        (lambda a: a.reshape((4, -1)), ValueError, "does not hold 6"),
        (lambda a: a.reshape((-2, -3)), ValueError, "`shape`"),
        (lambda a: a.transpose().flatten(), ValueError, r"\.contiguous\(\)"),
        (lambda a: a.transpose((0, 0)), ValueError, "`axes`"),
        (lambda a: a.view(wp.float64), TypeError, "cannot view"),
        (lambda a: a.view(wp.vec2), TypeError, "cannot view"),
        (lambda a: a.transpose().view(wp.vec2), ValueError, "side by side"),
        (lambda a: a[:, 1:].view(wp.vec2).view(wp.float64), ValueError, "multiples of 8"),
        (lambda a: setattr(a, "grad", wp.zeros(6)), ValueError, "`grad`"),
    ],
)
def test_mistakes_are_named(attempt, error, text):
    with pytest.raises(error, match=text):
        attempt(counting((2, 3)))


def test_views_carry_the_gradient():
    a = counting((2, 3), requires_grad=True)
    a.transpose()[1].grad.fill_(1)
    a.view(wp.vec3)[1:].grad.fill_((2, 3, 4))
    assert a.flatten().grad.list() == [0, 1, 0, 2, 3, 4]
    a.requires_grad = False
    assert a[0].grad is None


def test_a_late_gradient_is_laid_out_like_its_array():
    a = counting((2, 3, 4)).transpose((1, 2, 0))
    a.requires_grad = True
    assert (a.grad.shape, a.grad.strides) == (a.shape, a.strides)
