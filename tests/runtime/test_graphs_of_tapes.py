"""A captured tape gives the gradients that it gives without a graph, or is refused."""

import numpy as np
import pytest

import treadle as wp


@wp.kernel
def bend(x: wp.array[wp.vec3], out: wp.array[wp.vec3]):
    i = wp.tid()
    out[i] = out[i] * 0.5 + x[i] * wp.sin(x[i][0])


@wp.kernel
def attract(grid: wp.uint64, x: wp.array[wp.vec3], out: wp.array[wp.vec3]):
    i = wp.tid()
    pull = wp.vec3()
    for j in wp.hash_grid_query(grid, x[i], 0.5):
        pull += x[j] * wp.dot(x[i], x[j])
    out[i] = x[i] + 0.01 * pull


class Simulation:
    """It overwrites its buffers, has some without gradients, and builds its grid again."""

    def __init__(self):
        self.x = wp.zeros(40, wp.vec3, requires_grad=True)
        self.loss = wp.zeros(1, requires_grad=True)
        self.grid, self.tape = wp.HashGrid(4, 4, 4), wp.Tape()

    def forward(self):
        with self.tape:
            now, following = wp.clone(self.x), wp.zeros(40, wp.vec3)
            for _ in range(3):
                wp.launch(bend, 40, [now, following])
                wp.launch(bend, 5, [now, following])
                self.grid.build(following, 0.5)
                wp.launch(attract, 40, [self.grid.id, following, now])
                wp.copy(now, now, 1, 0, 30)
                now[-2:].zero_()
            wp.utils.array_sum(now.view(float), self.loss)

    def backward(self):
        self.x.grad.zero_()
        self.tape.backward(self.loss)


def captured(*works):
    with wp.ScopedCapture() as capture:
        for work in works:
            work()
    return capture.graph


@pytest.mark.parametrize("is_split", [False, True])
def test_replays_give_the_gradients_of_new_data(is_split):
    rng, ours = np.random.default_rng(0), Simulation()
    if is_split:
        graphs = [captured(ours.forward), captured(ours.backward)]
    else:
        graphs = [captured(ours.forward, ours.backward)]
    for _ in range(3):
        data, direct = rng.normal(size=(40, 3)), Simulation()
        ours.x.assign(data)
        direct.x.assign(data)
        for graph in graphs:
            wp.capture_launch(graph)
        direct.forward()
        direct.backward()
        assert np.count_nonzero(direct.x.grad.numpy()) > 100
        assert ours.loss.list() == direct.loss.list()
        np.testing.assert_array_equal(ours.x.grad.numpy(), direct.x.grad.numpy())


def test_seeds_and_adjoint_launches_are_read_at_each_replay():
    x, out = (wp.zeros(1, wp.vec3, requires_grad=True) for _ in range(2))
    seed = wp.zeros_like(out)
    x.fill_(wp.vec3(np.pi / 2, 0, 0))
    with wp.Tape() as tape:
        wp.launch(bend, 1, [x, out])
    graph = captured(
        lambda: tape.backward(grads={out: seed}),
        lambda: wp.launch(bend, 1, [x, out], adjoint=True),
    )
    seed.fill_(wp.vec3(0, 2, 4))
    wp.capture_launch(graph)
    assert x.grad.list() == [wp.vec3(0, 3, 6)]


OPERATIONS = {
    "array_scan": lambda x, y: wp.utils.array_scan(x, y, inclusive=False),
    "array_cast": lambda x, y: wp.utils.array_cast(x, y),
    "array_inner": lambda x, y: wp.utils.array_inner(x, x, y[0, :1]),
    "unevenly spaced": lambda x, y: wp.copy(y, x.transpose(), 1, 0, 3),
    "retain_grad": lambda x, y: [setattr(y, "retain_grad", True), wp.copy(y, x)],
}


@pytest.mark.parametrize("operation", OPERATIONS.values(), ids=OPERATIONS)
def test_the_backward_pass_of_any_operation_can_be_captured(operation):
    def gradients(run):
        x, y = wp.array([[1, 2], [3, 5]], float, requires_grad=True), wp.zeros((2, 2))
        y.grad = wp.array([[7, 11], [13, 17]], float)

        def work():
            with wp.Tape() as tape:
                operation(x, y)
            tape.backward()

        run(work)
        return x.grad.list(), y.grad.list()

    expected = gradients(lambda work: work())
    assert any(expected[0])
    assert gradients(lambda work: wp.capture_launch(captured(work))) == expected


def test_a_tape_may_be_inside_a_branch_but_not_around_one():
    x, y = wp.ones(2, requires_grad=True), wp.zeros(2, requires_grad=True)

    def differentiate():
        with wp.Tape() as tape:
            wp.copy(y, x * x)
        tape.backward(grads={y: wp.ones(2)})

    def branch_on_a_tape():
        with wp.Tape():
            wp.capture_if(wp.ones(1, int), y.zero_)

    wp.capture_launch(captured(lambda: wp.capture_if(wp.ones(1, int), differentiate)))
    assert x.grad.list() == [2, 2]
    with pytest.raises(RuntimeError, match="on a tape cannot be captured"):
        captured(branch_on_a_tape)
    assert not wp.get_device().is_capturing


def test_a_grid_that_is_built_again_off_the_tape_is_rewound():
    ours, plain = Simulation(), Simulation()
    for each in ours, plain:
        each.x.assign(np.random.default_rng(0).random((40, 3)))
    elsewhere = wp.zeros(3, wp.vec3)
    wp.capture_launch(
        captured(ours.forward, lambda: ours.grid.build(elsewhere, 1.0), ours.backward)
    )
    plain.forward()
    plain.backward()
    assert ours.x.grad.numpy().any()
    assert ours.x.grad.numpy().tobytes() == plain.x.grad.numpy().tobytes()
