"""Stores that go past the cache."""

import platform

import numpy as np
import pytest

import treadle as wp
from treadle import _settings
from treadle._llvm import jit
from treadle._pipeline import executable
from treadle._pipeline.emission import emit
from treadle._pipeline.stages import scheduled
from treadle._pipeline.variant import usual_variant

COUNT = 2051


@pytest.fixture(autouse=True)
def tiny_cache(monkeypatch):
    monkeypatch.setattr(executable, "cache_bytes", lambda: 1)


@pytest.mark.parametrize(
    "type",
    [wp.float32, wp.vec2, wp.vec3, wp.quat, wp.mat33, wp.spatial_vector, wp.vec3d, wp.vec3h],
    ids=lambda type: type.__name__,
)
def test_elements_arrive_whole_at_any_alignment(type):
    @wp.kernel
    def copy(x: wp.array[type], out: wp.array[type]):
        out[wp.tid()] = x[wp.tid()]

    x = np.random.default_rng(0).random((COUNT, *type._shape_)).astype(type._numpy_)
    for start in range(9):
        room = wp.zeros(COUNT + 9, dtype=type)
        wp.launch(copy, COUNT, [x, room[start : start + COUNT]])
        wanted = np.zeros_like(room.numpy())
        wanted[start : start + COUNT] = x
        np.testing.assert_array_equal(room.numpy(), wanted)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it reads x86 assembly")
def test_only_an_array_that_is_not_read_goes_past_the_cache():
    @wp.kernel
    def copied(x: wp.array[float], out: wp.array[float]):
        out[wp.tid()] = x[wp.tid()]

    @wp.kernel
    def scaled(x: wp.array[float], out: wp.array[float]):
        out[wp.tid()] *= x[wp.tid()]

    def assembly(kernel):
        program, settings = kernel._program(), executable.code_options(_settings.in_force)
        unit = emit(scheduled(program, usual_variant(program), settings)).direct
        return jit.assembly(unit.module.text(), settings.target)

    assert "movnt" in assembly(copied)
    assert "movnt" not in assembly(scaled)
