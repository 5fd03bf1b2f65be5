"""Derivatives of samples on a tape."""

import numpy as np
import pytest

import treadle as wp
from support.texture_samples import (
    TEXTURES,
    WRAP,
    along,
    expected,
    random_case,
    sample_row,
    sample_rows,
    sampled,
)

ROW = np.float32([1, 2, 4, 8])


def backward(tape, out):
    tape.backward(grads={out: wp.ones_like(out)})


@pytest.mark.parametrize(("ndim", "channels"), [(1, 4), (2, 1), (2, 2)])
def test_gradients_match_finite_differences(ndim, channels):
    rng = np.random.default_rng([ndim, channels])
    for _ in range(10):
        data, options, points = random_case(rng, ndim, "f4", channels)
        texels = wp.array(data, float, requires_grad=True)
        at = wp.array(points, wp.vec4, requires_grad=True)
        with wp.Tape() as tape:
            out = sampled(TEXTURES[ndim](texels, **options), at)
        seed = np.zeros((len(points), 4))
        seed[:, : out.numpy().shape[1]] = weights = rng.normal(size=out.numpy().shape)
        tape.backward(grads={out: wp.array(weights, out.dtype)})

        data, points = np.float64(data), np.float64(points)
        for axis, step in enumerate(1e-7 * np.eye(4)):
            change = expected(data, options, points + step) - expected(data, options, points - step)
            slopes = (seed * change).sum(axis=1) / 2e-7
            np.testing.assert_allclose(at.grad.numpy()[:, axis], slopes, rtol=1e-4, atol=1e-4)
        direction = rng.normal(size=data.shape)  # A sample is linear in the texels.
        change = (seed * expected(direction, options, points)).sum()
        assert (texels.grad.numpy() * direction).sum() == pytest.approx(change, abs=1e-4)


def slopes(texture, u, kernel=sample_row):
    u = wp.array(u, float, requires_grad=True)
    with wp.Tape() as tape:
        out = along(texture, u, kernel)
    backward(tape, out)
    return u.grad.list()


def test_at_a_centre_the_slope_is_towards_the_next_texel():
    texture = wp.Texture1D(ROW, normalized_coords=False)
    assert slopes(texture, [-9, 0.5, 1.5, 3.5, np.inf, np.nan]) == [0, 1, 2, 0, 0, 0]
    texture = wp.Texture1D(ROW, normalized_coords=False, address_mode=WRAP)
    assert slopes(texture, [0.0, -0.0, 3.5, 4.5, 1e30]) == [-7, -7, -7, 1, -7]


def test_integers_have_slopes_and_a_plateau_has_none():
    assert slopes(wp.Texture1D(np.uint8([0, 255])), [0.5]) == [2]
    assert slopes(wp.Texture1D(np.full(7, 1e7 / 3, "f4")), [0.123, 0.77]) == [0, 0]


@pytest.mark.parametrize("dtype", [wp.float16, wp.float32])
def test_each_sample_goes_back_to_the_fill_that_it_saw(dtype):
    first, second = [wp.array(ROW * k, dtype, requires_grad=True) for k in (1, 2)]
    u, texture = wp.array([0.5], float, requires_grad=True), wp.Texture1D(first)
    with wp.Tape() as tape:
        texture.copy_from(first)
        a = along(texture, u)
        texture.copy_from(second)
        b = along(texture, u)
    tape.backward(grads={a: wp.ones(1), b: wp.full(1, 10.0)})
    assert (first.grad.list(), second.grad.list()) == ([0, 0.5, 0.5, 0], [0, 5, 5, 0])
    assert u.grad.list() == [8 + 160]


def test_an_adjoint_launch_needs_no_adjoint_for_the_texture():
    u, out, slope = wp.array([0.5], float), wp.zeros(1), wp.zeros(1)
    inputs, adjoints = [wp.Texture1D(ROW), u, out], [None, slope, wp.ones(1)]
    wp.launch(sample_row, 1, inputs, adj_inputs=adjoints, adjoint=True)
    assert slope.list() == [8]


def test_textures_in_an_array_give_slopes_as_they_were_sampled():
    texture, u = wp.Texture1D(ROW), wp.array([0.5, 0.5], float, requires_grad=True)
    rows = wp.array([texture, wp.Texture1D(np.uint8([0, 255]))], dtype=wp.Texture1D)
    with wp.Tape() as tape:
        a = along(rows, u, sample_rows)
        texture.copy_from(ROW * 10)
        b = along(rows, u, sample_rows)
    texture.copy_from(ROW * 0)
    tape.backward(grads={a: wp.ones(2), b: wp.ones(2)})
    assert u.grad.list() == [8 + 80, 2 + 2]


@pytest.mark.parametrize("is_replaced", [False, True])
def test_a_gradient_cannot_reach_texels_through_an_array(is_replaced):
    data, texture = wp.array(ROW, requires_grad=True), wp.Texture1D(ROW)
    rows = wp.array([texture], dtype=wp.Texture1D)
    with wp.Tape() as tape:
        texture.copy_from(wp.clone(data))
        out = along(rows, [0.5], sample_rows)
    for _ in range(20 * is_replaced):  # Until the array has let go of the texture.
        rows.assign([wp.Texture1D(ROW)])
    with pytest.raises(wp.CompileError, match="known only by its address"):
        backward(tape, out)


@wp.struct
class Holder:
    x: wp.array[float]


@wp.kernel
def scale(holders: wp.array[Holder], u: wp.array[float], out: wp.array[float]):
    out[0] = holders[0].x[0] * u[0]


@wp.kernel
def scale_by_either(holders: wp.array[Holder], u: wp.array[float], out: wp.array[float]):
    out[0] = wp.where(u[0] > 0.0, u, holders[0].x)[0] * u[0]


def test_held_floats_are_constants_only_if_nothing_could_want_their_gradient():
    assert slopes(wp.array([Holder(wp.array(ROW)[1:])]), [3.0], scale) == [2]
    orphan = wp.array(ROW, requires_grad=True)[1:]
    for x, kernel in (orphan, scale), (wp.array(ROW), scale_by_either):
        with pytest.raises(wp.CompileError, match="known only by its address"):
            slopes(wp.array([Holder(x)]), [3.0], kernel)


def test_a_launch_that_writes_the_floats_that_it_holds_is_refused():
    u, out = wp.ones(1, requires_grad=True), wp.ones(1)
    with wp.Tape() as tape:
        wp.launch(scale, 1, [wp.array([Holder(out)]), u, out])
    with pytest.raises(wp.CompileError, match="known only by its address"):
        tape.backward()
