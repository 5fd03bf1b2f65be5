"""Reaching for a part of Warp that Treadle lacks names that part."""

import importlib

import pytest

import treadle as wp

MISSING = [
    ("tile_fft", "this operation on tiles"),
    ("GLTextureResource", "sharing textures with OpenGL"),
    ("indexedarray2d", "indexed arrays"),
    ("indexedfabricarray", "Fabric arrays"),
    ("sparse", "sparse matrices"),
    ("fem", "finite elements"),
    ("render", "rendering"),
    ("build_experimental", "building C"),
    ("is_peer_access_enabled", "CUDA peer access"),
]


@pytest.mark.parametrize(("name", "feature"), MISSING)
def test_an_attribute_or_an_import_says_what_is_missing(name, feature):
    message = f"does not support {feature}.*`{name}`"
    assert not hasattr(wp, name)
    with pytest.raises(AttributeError, match=message):
        getattr(wp, name)
    with pytest.raises(ImportError, match=message):
        exec(f"from treadle import {name}")
    with pytest.raises(ModuleNotFoundError, match=message):
        importlib.import_module(f"treadle.{name}")


def test_a_kernel_says_what_is_missing_and_where():
    @wp.kernel
    def load(a: wp.array[float]):
        wp.tile_fft(a)

    with pytest.raises(wp.CompileError, match=r"test_missing.py:\d+:9: .* not support this op"):
        wp.launch(load, 1, [wp.zeros(8)])


def test_a_typing_mistake_gets_pythons_usual_errors():
    with pytest.raises(AttributeError, match="module 'treadle' has no attribute 'lenght'"):
        _ = wp.lenght
    with pytest.raises(ImportError, match="cannot import name 'lenght'"):
        exec("from treadle import lenght")


def test_bfloat16_can_be_named_but_says_so_when_it_is_used():
    @wp.kernel
    def kernel(x: float):
        wp.bfloat16(x)

    with pytest.raises(wp.CompileError, match="does not support the bfloat16 type"):
        wp.launch(kernel, 1, [1.0])
    with pytest.raises(TypeError, match="bfloat16, which Treadle does not support"):
        wp.zeros(1, dtype=wp.bfloat16)


@pytest.mark.parametrize("name", ["Mesh", "Bvh"])
def test_resources_may_be_named_in_annotations(name):
    kind = getattr(wp, name)

    @wp.kernel
    def count(things: wp.array[kind], out: wp.array[int]):
        out[0] = 1 + len(things)

    out = wp.zeros(1, int)
    wp.launch(count, 1, [None, out])
    assert out.list() == [1]
