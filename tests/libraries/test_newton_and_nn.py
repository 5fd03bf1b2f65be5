"""Newton and `warp-nn`: small cases against mathematics, and all the benchmark's against Warp."""

import numpy as np
import pytest

from benchmarks.libraries.cases import CASES

# Newton converts an array that `numpy.empty` made, and never reads it.
pytestmark = pytest.mark.filterwarnings("ignore:.*It has wrapped round")


def test_a_cloth_meets_a_sphere_and_has_the_gradient_of_its_rollout():
    scene = CASES["newton-gradient"].make(7)
    scene.step()
    start, weights = scene.velocities.numpy().copy(), scene.weights.numpy()
    assert scene.contacts.soft_contact_count.numpy()[0] > 0
    direction = np.random.default_rng(1).normal(size=start.shape) * (start != 0).any(1)[:, None]

    def loss(distance):
        scene.velocities.assign(np.float32(start + distance * direction))
        scene.rollout()
        return np.vdot(np.float64(scene.last.numpy()), weights)

    # A longer stride would change the step in which some particle first touches.
    slope = (loss(0.005) - loss(-0.005)) / 0.01
    assert np.vdot(scene.answer(), direction) == pytest.approx(slope, rel=0.01)


def test_a_perceptron_has_the_gradient_that_numpy_finds_and_learns():
    training = CASES["nn-perceptron"].make(19)
    w1, b1, w2, b2, w3, b3 = (np.float64(each.numpy()) for each in training.parameters)
    x = training.inputs.numpy().T
    first = np.maximum(w1 @ x + b1, 0)
    second = np.tanh(w2 @ first + b2)
    miss = w3 @ second + b3 - training.targets.numpy().T
    back = w2.T @ (w3.T @ (2 * miss / 19) * (1 - second**2)) * (first > 0)
    training.step()
    np.testing.assert_allclose(training.answer(), back @ x.T, atol=1e-6)
    for _ in range(30):
        training.step()
    assert training.loss.numpy()[0] < 0.2 * (miss**2).sum() / 19


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("kernels")


@pytest.mark.long
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_agrees_with_warp(case, cache):
    ours, theirs = (case.answer(engine, case.small_size, cache) for engine in ("treadle", "warp"))
    assert theirs.any()
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=2e-3 * np.abs(theirs).max())
