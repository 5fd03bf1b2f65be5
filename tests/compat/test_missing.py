"""Reaching for a part of Warp that Treadle lacks names that part."""

import importlib
import operator

import pytest

import treadle as wp
from support.missing_names import missing_in_manual

MISSING = [
    ("GLTextureResource", "sharing buffers or textures with OpenGL"),
    ("indexedfabricarray", "Fabric arrays"),
    ("sparse", "sparse matrices"),
    ("fem", "finite elements"),
    ("build_experimental", "building C"),
    ("get_mempool_used_mem_high", "measuring or tuning CUDA memory pools"),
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
        wp.select(a, 1.0, 2.0)

    with pytest.raises(wp.CompileError, match=r"test_missing.py:\d+:9: .* not support what Wa"):
        wp.launch(load, 1, [wp.zeros(8)])


def test_a_typing_mistake_gets_pythons_usual_errors():
    with pytest.raises(AttributeError, match="module 'treadle' has no attribute 'lenght'"):
        _ = wp.lenght
    with pytest.raises(ImportError, match="cannot import name 'lenght'"):
        exec("from treadle import lenght")


def test_every_name_in_the_manuals_table_has_an_explanation():
    # `optim` lies below the explanations, and is no package that a finder would be asked about.
    for path in missing_in_manual() - {"optim.linear"}:
        with pytest.raises(AttributeError, match="Treadle does not support"):
            operator.attrgetter(path)(wp)


@pytest.mark.parametrize("name", ["OpenGLRenderer", "UsdRenderer"])
def test_a_renderer_can_be_imported_but_not_made(name):
    renderer = getattr(importlib.import_module("treadle.render"), name)
    with pytest.raises(NotImplementedError, match=f"`{name}` is not supported"):
        renderer("scene.usd", fps=60)


@pytest.mark.parametrize("name", ["Mesh", "Bvh"])
def test_resources_may_be_named_in_annotations(name):
    kind = getattr(wp, name)

    @wp.kernel
    def count(things: wp.array[kind], out: wp.array[int]):
        out[0] = 1 + len(things)

    out = wp.zeros(1, int)
    wp.launch(count, 1, [None, out])
    assert out.list() == [1]
