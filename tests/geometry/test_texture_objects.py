"""Making textures, and copying their texels."""

import numpy as np
import pytest

import treadle as wp
from support.texture_samples import BORDER, CLAMP, CLOSEST, LINEAR, MIRROR, WRAP, along

ROW, IMAGE = np.zeros(4, "f4"), np.zeros((5, 17, 2), "u1")


def test_a_texture_describes_itself():
    image = wp.Texture2D(IMAGE, address_mode=(WRAP, MIRROR, WRAP), num_mip_levels=0)
    assert (image.ndim, image.width, image.height, image.depth) == (2, 17, 5, 1)
    assert (image.num_channels, image.dtype, image.device) == (2, wp.uint8, "cpu")
    assert (image.num_mip_levels, image.is_mipmapped, image.normalized_coords) == (5, True, True)
    assert image.filter_mode is image.mip_filter_mode is LINEAR
    assert (image.address_mode_u, image.address_mode_v, image.address_mode_w) == (0, 2, 1)
    assert repr(image) == "<Texture2D with the shape (5, 17) and 2 channels of uint8>"
    with pytest.raises(AttributeError, match="`width` cannot change"):
        image.width = 3

    block = wp.Texture(3, None, 2, 3, 4, 1, int, address_mode=(WRAP,), address_mode_w=BORDER)
    assert (type(block), block.dtype, block.filter_mode) == (wp.Texture3D, wp.int32, CLOSEST)
    assert (block.address_mode_u, block.address_mode_v, block.address_mode_w) == (WRAP, CLAMP, 3)
    assert 0 != block.id != image.id


@pytest.mark.parametrize("channels", [1, 2, 4])
@pytest.mark.parametrize("dtype", "u1 i1 u2 i2 u4 i4 f2 f4".split())
def test_copies_keep_every_bit(dtype, channels):
    shape, scalar = (1, 3, 5, channels), wp.dtype_from_numpy(np.dtype(dtype))
    size = np.prod(shape) * np.dtype(dtype).itemsize
    data = np.random.default_rng(0).integers(0, 256, size, np.uint8).view(dtype).reshape(shape)
    data[np.isnan(data)] = 0
    first = wp.Texture3D(wp.array(data, wp.types.vector(channels, scalar)))
    second = wp.Texture3D(width=5, height=3, depth=1, num_channels=channels, dtype=scalar)
    between, out = wp.zeros(shape, scalar), np.ones_like(data)
    second.copy_to(out)
    assert not out.any()
    first.copy_to(second)
    first.copy_from(out)
    second.copy_to(between)
    first.copy_from(between)
    first.copy_to(out)
    assert out.tobytes() == data.tobytes()


def test_a_texture_has_its_own_copy_of_any_numpy_array():
    data = np.arange(8, dtype=">f4")
    texture = wp.Texture1D(data[::-2], filter_mode=CLOSEST)
    data[:] = 0
    assert along(texture, [0.0, 1.0]).list() == [7, 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "width must be a positive integer"),
        ({"width": 2, "num_channels": 1, "dtype": float}, "height must be a positive integer"),
        ({"width": 2, "height": 2, "num_channels": 1}, "unsupported texture dtype None"),
        ({"width": 2**30, "height": 1, "num_channels": 1, "dtype": float}, "up to 536,870,912"),
        ({"width": 2**16, "height": 2**15, "num_channels": 1, "dtype": float}, "use several"),
        (
            {"width": 2, "height": 2, "num_channels": 1, "dtype": float, "num_mip_levels": 2},
            "made from `data`",
        ),
        ({"data": [[1.0]]}, "must be a Treadle, NumPy or JAX array"),
        ({"data": ROW}, r"that of a 2D texture is \(height, width\)"),
        ({"data": wp.zeros(4, wp.vec4)}, "that of a 2D texture"),
        ({"data": wp.zeros((2, 2), wp.mat22)}, "scalars or vectors, not mat22"),
        ({"data": wp.zeros((2, 4))[:, ::2]}, "contiguous"),
        ({"data": np.zeros((2, 2, 3), "f4")}, "must be 1, 2, or 4, not 3"),
        ({"data": np.zeros((2, 2))}, "unsupported texture dtype float64"),
        ({"data": np.zeros((2, 2), "c8")}, "unsupported texture dtype"),
        ({"data": IMAGE, "width": 5}, "`width` is 5, which does not match the 17 of `data`"),
        ({"data": IMAGE, "dtype": float}, "`dtype` is float32, which does not match the uint8"),
        ({"data": IMAGE, "filter_mode": 2}, "invalid texture filter mode 2"),
        ({"data": IMAGE, "address_mode": (0, "wrap")}, "invalid texture address mode 'wrap'"),
        ({"data": IMAGE, "num_mip_levels": 6}, "maximum of 5"),
        ({"data": IMAGE, "num_mip_levels": -1}, "maximum of 5"),
        ({"data": IMAGE, "num_mip_levels": 2, "surface_access": True}, "`surface_access`"),
        ({"data": IMAGE.astype("i4"), "filter_mode": LINEAR}, "pass filter_mode="),
        ({"data": IMAGE.astype("u4"), "num_mip_levels": 2, "mip_filter_mode": 1}, "pass mip_"),
        ({"cuda_array": 64}, "in software"),
    ],
)
def test_wrong_arguments_are_explained(options, message):
    with pytest.raises(ValueError, match=message):
        wp.Texture2D(**options)


@pytest.mark.parametrize("method", ["copy_from", "copy_to"])
@pytest.mark.parametrize(
    ("other", "error", "message"),
    [
        (np.zeros(5, "f4"), ValueError, r"incompatible shape.*\(4,\).*\(5,\)"),
        (np.zeros((4, 2), "f4"), ValueError, "incompatible data type.*2 channels"),
        (wp.zeros(4, int), ValueError, "incompatible data type.*int32"),
        (wp.Texture1D(ROW.astype("f2")), ValueError, "incompatible data type.*float16"),
        (np.zeros(8, "f4")[::2], ValueError, "contiguous"),
        (None, ValueError, "array, not None"),
        (wp.Texture1D(ROW, num_mip_levels=2), RuntimeError, "mipmapped"),
    ],
)
def test_a_copy_needs_the_same_layout(method, other, error, message):
    with pytest.raises(error, match=message):
        getattr(wp.Texture1D(ROW), method)(other)


def test_a_copy_spares_what_cannot_be_written():
    with pytest.raises(ValueError, match="`dst` is read-only"):
        wp.Texture1D(ROW).copy_to(np.frombuffer(bytes(16), "f4"))


@pytest.mark.parametrize("name", ["cuda_array", "cuda_texture", "cuda_surface"])
def test_there_are_no_hardware_handles(name):
    with pytest.raises(RuntimeError, match=f"in software.*`{name}`"):
        getattr(wp.Texture1D(ROW, surface_access=True), name)
