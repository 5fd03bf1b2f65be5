"""Textures give a GPU the CPU's bits."""

import numpy as np
import pytest

import treadle as wp
from support.texture_samples import TEXTURES, along, random_case, sample_rows, sampled

ROW = np.float32([1, 2, 4, 8])


def same_on_both(compute):
    results = []
    for device in "cpu", "cuda:0":
        with wp.ScopedDevice(device):
            arrays = compute(np.random.default_rng(1))
        assert all(x.device == device and x.numpy().any() for x in arrays)
        results.append([x.numpy().tobytes() for x in arrays])
    assert results[0] == results[1]


@pytest.mark.parametrize(("ndim", "dtype"), [(1, "u4"), (1, "i1"), (1, "f2"), (3, "f4")])
def test_samples(ndim, dtype):
    def compute(rng):
        cases = [random_case(rng, ndim, dtype, channels) for channels in (1, 2, 4, 1, 2, 4)]
        return [sampled(TEXTURES[ndim](data, **options), at) for data, options, at in cases]

    same_on_both(compute)


def test_gradients():
    def compute(rng):
        data = wp.array(rng.normal(size=(7, 4)), wp.vec4, requires_grad=True)
        points = wp.array(rng.normal(size=(40, 4)), wp.vec4, requires_grad=True)
        u = wp.array(rng.random(9), float, requires_grad=True)
        rows = wp.array([wp.Texture1D(ROW), wp.Texture1D(np.uint8(ROW))], dtype=wp.Texture1D)
        with wp.Tape() as tape:
            out = sampled(wp.Texture1D(data, address_mode=2, num_mip_levels=0), points)
            other = along(rows, u, sample_rows)
        tape.backward(grads={out: wp.ones_like(out), other: wp.ones_like(other)})
        return data.grad, points.grad, u.grad

    same_on_both(compute)


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4"])
def test_copies_cross_between_devices(dtype):
    data, back = ROW.astype(dtype), np.zeros(4, dtype)
    there, here = wp.Texture1D(wp.array(data), device="cuda:0"), wp.Texture1D(back)
    between = wp.array(back, device="cuda:0")
    there.copy_to(between)
    here.copy_from(between)
    there.copy_from(back)
    here.copy_to(there)
    there.copy_to(back)
    assert there.device == "cuda:0" and back.tolist() == data.tolist()


def test_a_launch_refuses_a_texture_on_another_device():
    with pytest.raises(RuntimeError, match="is on cuda:0, but the launch is on cpu"):
        along(wp.Texture1D(ROW, device="cuda:0"), [0.5])


def test_no_cuda_array_can_be_wrapped():
    with pytest.raises(NotImplementedError, match="in software"):
        wp.Texture1D(cuda_array=64, device="cuda:0")
