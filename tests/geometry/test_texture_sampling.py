"""The values of samples, and the ways in which a texture reaches a kernel."""

import gc

import numpy as np
import pytest

import treadle as wp
from support.texture_samples import (
    BORDER,
    CLAMP,
    CLOSEST,
    MIRROR,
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


@pytest.mark.parametrize("dtype", "u1 i1 u2 i2 u4 i4 f2 f4".split())
@pytest.mark.parametrize("ndim", [1, 2, 3])
def test_samples_match_a_plain_sampler(ndim, dtype):
    rng = np.random.default_rng([ndim, *dtype.encode()])
    for channels in (1, 2, 4) * 4:
        data, options, points = random_case(rng, ndim, dtype, channels)
        found = sampled(TEXTURES[ndim](data, **options), points).numpy().reshape(len(points), -1)
        wanted = expected(data, options, points)[:, : found.shape[1]]
        np.testing.assert_allclose(found, wanted, rtol=1e-6, atol=2e-5, err_msg=str(options))


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2"])
def test_each_small_integer_is_a_correctly_rounded_fraction(dtype):
    limits = np.iinfo(dtype)
    numbers = np.arange(limits.min, limits.max + 1).astype(dtype)
    texture = wp.Texture1D(numbers, normalized_coords=False)
    found = along(texture, np.arange(len(numbers)) + 0.5).numpy()
    assert (found == np.maximum(np.float32(numbers) / np.float32(limits.max), -1)).all()


@pytest.mark.parametrize("is_normalized", [False, True])
@pytest.mark.parametrize("mode", [WRAP, MIRROR])
def test_a_huge_coordinate_loses_whole_periods_exactly(mode, is_normalized):
    texture = wp.Texture1D(ROW[:3], address_mode=mode, normalized_coords=is_normalized)
    huge = np.float32([1e6 + 0.25, 2.0**24 + 2, 2.0**31, 1e20, 3.4e38])
    huge, period = np.concatenate([huge, -huge]), 2 if is_normalized else 6
    assert along(texture, huge).list() == along(texture, np.float64(huge) % period).list()


@pytest.mark.parametrize(
    ("mode", "linear", "closest"),
    [
        (CLAMP, [8, 1, 8], [8, 1, 8]),
        (BORDER, [0, 0, 0], [0, 0, 0]),
        (WRAP, [np.nan] * 3, [1, 1, 1]),
        (MIRROR, [np.nan] * 3, [1, 1, 1]),
    ],
)
def test_coordinates_that_are_not_finite(mode, linear, closest):
    u = [np.inf, -np.inf, np.nan]
    np.testing.assert_equal(along(wp.Texture1D(ROW, address_mode=mode), u).list(), linear)
    assert along(wp.Texture1D(ROW, address_mode=mode, filter_mode=CLOSEST), u).list() == closest


def test_no_point_reads_outside_the_texels():
    """Bounds are checked, so such a read would raise."""
    rng = np.random.default_rng(0)
    odd = np.float32([np.nan, np.inf, -np.inf, 3e38, -3e38, -1e-40, 2**31, -(2**31), 1, -0.0])
    for dtype in ["u1", "f4", "i2"] * 10:
        data, options, _ = random_case(rng, 3, dtype, 1)
        found = sampled(wp.Texture3D(data, **options), rng.choice(odd, (300, 4))).numpy()
        assert not (np.abs(found) > max(np.abs(np.float32(data)).max(), 1)).any()


def test_the_level_of_detail_is_clamped_and_nan_is_the_first():
    texture = wp.Texture1D(ROW, filter_mode=CLOSEST, num_mip_levels=0)
    points = [[0, 0, 0, lod] for lod in (np.nan, -np.inf, -1, 0.5, 2, 1e30, np.inf)]
    assert sampled(texture, points).numpy()[:, 0].tolist() == [1, 1, 1, 1.25, 3.75, 3.75, 3.75]


@wp.struct
class Material:
    gain: float
    image: wp.Texture2D


@wp.func
def centre(image: wp.Texture2D):
    return wp.texture_sample(image, wp.vec2(0.5), dtype=float)


def test_a_texture_is_a_member_and_an_argument_of_functions():
    @wp.kernel
    def shade(material: Material, out: wp.array[float]):
        out[0] = material.gain * centre(material.image)
        out[1] = float(10 * material.image.width + material.image.height)

    material, out = Material(gain=2.0), wp.ones(2)
    wp.launch(shade, 1, [material, out])
    assert out.list() == [0, 0]
    material.image = texture = wp.Texture2D(width=3, height=1, num_channels=1, dtype=float)
    texture.copy_from(ROW[None, :3])
    wp.launch(shade, 1, [material, out])
    assert out.list() == [4, 31]
    assert centre(texture) == 2


def test_none_samples_as_zero():
    assert along(None, [0.5]).list() == [0]
    assert along(wp.zeros(1, wp.Texture1D), [0.5], sample_rows).list() == [0]


def test_an_array_keeps_its_textures_alive_and_sees_their_changes():
    last = wp.Texture1D(ROW)
    rows = [wp.Texture1D(np.full(2**18, k, "f4")) for k in range(3)]
    rows = wp.array([*rows, wp.Texture1D(np.uint8([255])), last], dtype=wp.Texture1D)
    gc.collect()
    last.copy_from(ROW * 2)
    assert along(rows, [0.5] * 10, sample_rows).list() == [0, 1, 2, 1, 6] * 2
    again = rows.list()[-1]
    assert (again.id, again.width, again.dtype) == (last.id, 4, wp.float32)


def test_a_graph_makes_fills_and_samples():
    data, u, out = wp.array(ROW), wp.array([0.5], float), wp.zeros(2)
    outside = wp.Texture1D(ROW)
    with wp.ScopedCapture() as capture:
        outside.copy_from(data)
        wp.launch(sample_row, 1, [outside, u, out[:1]])
        wp.launch(sample_row, 1, [wp.Texture1D(data, num_mip_levels=0), u, out[1:]])
    data.assign(ROW * 10)
    wp.capture_launch(capture.graph)
    assert out.list() == [30, 30]


@wp.func
def too_few_coordinates(tex: wp.Texture2D):
    return wp.texture_sample(tex, 0.5, dtype=float)


@wp.func
def three_channels(tex: wp.Texture2D):
    return wp.texture_sample(tex, 0.5, 0.5, dtype=wp.vec3)


@wp.func
def no_texture(tex: wp.Texture2D):
    return wp.texture_sample(tex.width, 0.5, dtype=float)


@wp.func
def whole_level(tex: wp.Texture2D):
    return wp.texture_sample(tex, 0.5, 0.5, dtype=float, lod=tex.width)


@wp.func
def made_inside(tex: wp.Texture2D):
    return wp.Texture2D()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (too_few_coordinates, "a Texture2D is sampled with 2 coordinates, not 1"),
        (three_channels, "`dtype` must be float, vec2 or vec4, not the type vec3"),
        (no_texture, "`tex` must be a Texture1D, 2D or 3D, not int32"),
        (whole_level, "`lod`.*float32.*int32"),
        (made_inside, "a kernel cannot make a texture"),
    ],
)
def test_mistakes_in_a_kernel(function, message):
    @wp.kernel
    def call(tex: wp.Texture2D):
        function(tex)

    with pytest.raises(wp.CompileError, match=message):
        wp.launch(call, 1, [None])


def test_a_kernel_refuses_a_texture_with_other_axes():
    with pytest.raises(TypeError, match="expected Texture1D, but got an instance of Texture2D"):
        along(wp.Texture2D(ROW[None]), [0.5])
