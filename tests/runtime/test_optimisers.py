import numpy as np
import pytest

import treadle as wp

START, GRADIENTS = np.random.default_rng(0).normal(size=(2, 4, 2, 3))


def stepped(make, dtype=wp.vec3d):
    """Through a view that no single axis can cover."""
    numbers = dtype._wp_scalar_type_._numpy_
    param = wp.array(START.astype(numbers), dtype).transpose()
    optimiser = make([param])
    for scale in 1, -2, 3:
        optimiser.step([wp.array((scale * GRADIENTS).astype(numbers), dtype).transpose()])
    return param.transpose().numpy()


@pytest.mark.parametrize(("dtype", "tolerance"), [(wp.vec3d, 1e-14), (wp.vec3h, 3e-3)])
def test_adam_follows_its_definition(dtype, tolerance):
    x, m, v = START, 0, 0
    for t, scale in enumerate((1, -2, 3), 1):
        m, v = 0.8 * m + 0.2 * scale * GRADIENTS, 0.9 * v + 0.1 * (scale * GRADIENTS) ** 2
        x = x - 0.1 * m / (1 - 0.8**t) / (np.sqrt(v / (1 - 0.9**t)) + 0.01)
    result = stepped(lambda params: wp.optim.Adam(params, 0.1, (0.8, 0.9), 0.01), dtype)
    np.testing.assert_allclose(result, x, rtol=0, atol=tolerance)


@pytest.mark.parametrize("settings", [(0, 0, 0, False), (0.5, 0.25, 0.1, False), (0.5, 0, 0, True)])
def test_sgd_follows_its_definition(settings):
    momentum, dampening, decay, nesterov = settings
    x, b = START, None
    for scale in 1, -2, 3:
        g = scale * GRADIENTS + decay * x
        b = g if b is None else momentum * b + (1 - dampening) * g
        x = x - 0.1 * (g + momentum * b if nesterov else b)
    result = stepped(lambda params: wp.optim.SGD(params, 0.1, *settings))
    np.testing.assert_allclose(result, x, rtol=0, atol=1e-14)


def test_a_tape_and_adam_find_a_minimum():
    x, loss = wp.zeros(2, requires_grad=True), wp.zeros(1, requires_grad=True)
    optimiser, target = wp.optim.Adam([x], lr=0.2, betas=(0.5, 0.999)), wp.array([1, -2], float)
    for _ in range(80):
        with wp.Tape() as tape:
            error = x - target
            wp.utils.array_inner(error, error, loss)
        tape.backward(loss)
        optimiser.step([x.grad])
        tape.zero()
    np.testing.assert_allclose(x.numpy(), [1, -2], atol=1e-3)
    optimiser.reset_internal_state()
    assert (optimiser.t, optimiser.v[0].list()) == (0, [0, 0])


@pytest.mark.parametrize("Optimiser", [wp.optim.Adam, wp.optim.SGD])
def test_mismatched_arguments_are_refused(Optimiser):
    with pytest.raises(RuntimeError, match="set_params"):
        Optimiser().step([])
    with pytest.raises(RuntimeError, match="`params` holds int32"):
        Optimiser([wp.zeros(1, int)])
    for grad in [], [wp.zeros(3)], [wp.zeros(2, wp.float64)]:
        with pytest.raises(ValueError, match="`grad`"):
            Optimiser([wp.zeros(2)]).step(grad)
