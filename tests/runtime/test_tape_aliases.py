"""Every view of an array shares its gradient, however and whenever the view was made."""

import pytest

import treadle as wp


@wp.kernel
def add_squares(x: wp.array[float], loss: wp.array[float]):
    loss[0] += x[wp.tid()] * x[wp.tid()]


def backward_through(view):
    loss = wp.zeros(1, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(add_squares, len(view), [view, loss])
    tape.backward(loss)
    return tape


@pytest.mark.parametrize("take", [lambda x: x[::-1, 1], lambda x: x.numpy()[::-1, 1]])
def test_a_view_that_is_older_than_the_gradient(take):
    x = wp.array([[1, 2], [3, 4]], float)
    view = take(x)
    x.requires_grad = True
    tape = backward_through(view)
    assert x.grad.list() == [0, 4, 0, 8]
    tape.zero()
    assert x.grad.list() == [0, 0, 0, 0]


def test_a_numpy_view_of_an_intermediate():
    x, loss = wp.array([1, 2], float, requires_grad=True), wp.zeros(1, requires_grad=True)
    with wp.Tape() as tape:
        y = 3.0 * x
        wp.launch(add_squares, 2, [y.numpy(), loss])
    tape.backward(loss)
    assert x.grad.list() == [18, 36]


def test_a_view_that_was_told_to_drop_its_gradient_stops_it():
    x = wp.ones(3, requires_grad=True)
    view = x[:]
    view.requires_grad = False
    backward_through(view[1:])
    assert x.grad.list() == [0, 0, 0]
