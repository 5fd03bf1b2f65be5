"""The examples of fields run as a user runs them, and their values and gradients are right."""

import re
from functools import partial

import jax
import numpy as np
import pytest

from support import examples
from treadle import fields


@pytest.fixture
def load():
    """Loads an example, in float64, where finite differences are accurate."""
    with jax.enable_x64(True):
        yield examples.load


def test_diffusion_as_expressions_and_as_kernels_agrees_and_is_drawn(tmp_path):
    output, picture = examples.run_quick("diffusion", tmp_path)
    assert examples.share_in_colour(picture) > 0.03
    gaps = re.findall(r"differ by (\S+)", output)
    assert len(gaps) == 2 and max(map(float, gaps)) < 1e-12
    before, after = map(float, re.search(r"from (\S+) to (\S+)", output).groups())
    assert after < before


def diffused_in_numpy(u, rate, steps, is_limited=True):
    u = u.copy()
    for _ in range(steps):
        laplacian = np.diff(u, 2, axis=0)[:, 1:-1] + np.diff(u, 2, axis=1)[1:-1]
        outflows = []
        for axis in (0, 1):
            flux = np.diff(laplacian, axis=axis)
            flux[is_limited & (flux * np.diff(u[1:-1, 1:-1], axis=axis) > 0)] = 0
            outflows.append(np.diff(flux, axis=axis))
        u[2:-2, 2:-2] -= rate * (outflows[0][:, 1:-1] + outflows[1][1:-1])
    return u[2:-2, 2:-2]


@pytest.mark.parametrize("step", ["step_with_expressions", "step_with_kernels"])
def test_diffusion_and_its_gradient_agree_with_numpy_and_finite_differences(load, step):
    example, steps, random = load("diffusion"), 4, np.random.default_rng(1)
    clean, noisy, rate = example.problem(13)
    rates = random.uniform(0.01, 0.03, rate.domain.shape)
    rate = fields.as_field(rate.domain, rates)
    _, result, gradient = example.denoise(getattr(example, step), clean, noisy, rate, steps)
    assert result.domain == gradient.domain == rate.domain

    reference = partial(diffused_in_numpy, noisy.asnumpy(), steps=steps)
    np.testing.assert_allclose(result.asnumpy(), reference(rates), atol=1e-13)
    assert np.abs(reference(rates) - reference(rates, is_limited=False)).max() > 0.01

    def error(rates):
        return np.sum((reference(rates) - clean.asnumpy()[2:-2, 2:-2]) ** 2)

    for nudge in random.normal(0, 1e-8, (3, *rates.shape)):
        difference = (error(rates + nudge) - error(rates - nudge)) / 2
        np.testing.assert_allclose(np.sum(gradient.asnumpy() * nudge), difference, rtol=1e-5)


def test_divergence_converges_to_the_true_one_and_is_drawn(load, tmp_path):
    output, picture = examples.run_quick("divergence", tmp_path)
    assert examples.share_in_colour(picture) > 0.03
    assert "217 vertices" in output  # Eight rings.
    coarse = float(re.search(r"within (\S+)%", output)[1])

    example = load("divergence")
    disc = example.disc(16)
    u, v, exact = example.wind(disc.x, disc.y)
    error = example.divergence(example.mesh_of(disc), u, v) - exact
    fine = 100 * abs(error).asnumpy().max() / abs(exact).asnumpy().max()
    assert fine < coarse / 2 and fine < 10


def test_divergence_of_a_linear_wind_is_exact_even_where_neighbours_are_missing(load):
    example = load("divergence")
    disc = example.disc(4)
    mesh = example.mesh_of(disc)
    on_boundary = np.isclose(np.hypot(disc.x, disc.y), 1)
    assert (mesh.cells_around.asnumpy()[on_boundary] == example.MISSING).any(axis=1).all()

    x, y = (fields.as_field([example.Vertex], each) for each in (disc.x, disc.y))
    for divergence in (example.divergence, jax.jit(example.divergence)):
        found = divergence(mesh, 2 * x - 7 * y + 1, 5 * x + 3 * y)
        assert found.domain == x.domain
        np.testing.assert_allclose(found.asnumpy(), 2 + 3, rtol=1e-12)


def test_gradient_through_the_divergence_agrees_with_finite_differences(load):
    example = load("divergence")
    disc = example.disc(3)
    loss = partial(example.mean_square_divergence, example.mesh_of(disc))
    u, v, _ = example.wind(disc.x, disc.y)
    by_u, by_v = jax.jit(jax.grad(loss, argnums=(0, 1)))(u, v)
    assert by_u.domain == by_v.domain == u.domain

    nudges = [fields.as_field(u.domain, row) for row in 1e-4 * np.eye(len(disc.x))]
    differences = [
        (loss(u + h, v) - loss(u - h, v), loss(u, v + h) - loss(u, v - h)) for h in nudges
    ]
    gradients = np.stack([by_u.asnumpy(), by_v.asnumpy()], axis=1)
    np.testing.assert_allclose(gradients, np.array(differences) / 2e-4, atol=1e-10)
