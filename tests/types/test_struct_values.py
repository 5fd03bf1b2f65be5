from __future__ import annotations

import copy
import ctypes
import pickle
from typing import Any

import numpy as np
import pytest

import treadle as wp
from support.structs import Empty, Material, Model, Particle, Samples, particle


def test_fields_start_as_zero_or_none():
    model = Model()
    assert model.steps == 0 and model.shift == (0, 0) and model.samples.scale == 0
    assert model.out is None and model.samples.values is None
    assert model.samples is not Model().samples


@pytest.mark.parametrize("value", [[1, 2, 3], np.arange(1.0, 4.0), wp.vec3d(1, 2, 3)])
def test_a_vector_field_converts(value):
    position = Particle(position=value).position
    assert type(position) is wp.vec3 and position == (1, 2, 3)


def test_a_number_reads_back_in_the_form_it_was_given():
    assert Material(density=0.1).density == 0.1
    assert type(Material(density=1).density) is float
    assert type(Material(density=wp.float64(0.5)).density) is wp.float16
    assert type(Material(kind=np.int64(3)).kind) is int


def test_none_resets_a_field():
    p = particle(3)
    p.position = p.charge = None
    assert p.position == (0, 0, 0) and p.charge == 0


def test_values_are_copied_and_arrays_shared():
    samples, shift = Samples(2.0, wp.ones(3)), wp.vec2(1, 2)
    model = Model(samples=samples, shift=shift)
    samples.scale = shift.x = 9
    twin, other = copy.copy(model), Model()
    other.assign(model)
    for each in twin, other, model.to("cpu"):
        assert each.samples.values is samples.values and each.shift == (1, 2)
        each.samples.scale = each.shift[1] = 7
    assert model.samples.scale == 2 and model.shift == (1, 2)


@pytest.mark.parametrize(
    "field, value, error, text",
    [
        ("steps", 1.5, TypeError, "expected int32"),
        ("steps", 2**31, OverflowError, "does not fit"),
        ("shift", 1.0, TypeError, "expected vec2f"),
        ("shift", (1, 2, 3), TypeError, "expected vec2f"),
        ("samples", Material(), TypeError, "expected Samples, but got an instance of Material"),
        ("out", wp.zeros(3), TypeError, r"expected array\(dtype=vec2f\)"),
        ("out", wp.zeros((3, 3), wp.vec2), TypeError, "array2d"),
        ("out", [1.0], TypeError, "assign such an array"),
    ],
)
def test_a_wrong_value_names_its_field(field, value, error, text):
    with pytest.raises(error, match=f"`Model.{field}`.*{text}"):
        setattr(Model(), field, value)


def test_unknown_fields_and_extra_values_are_refused():
    with pytest.raises(AttributeError, match="no field `postion`.*position"):
        Particle().postion = (1, 2, 3)
    with pytest.raises(TypeError, match="at most one value"):
        Material(1.0, 2, 3)
    with pytest.raises(TypeError, match="at most one value"):
        Material(1.0, density=2.0)


def test_the_class_keeps_its_name_docstring_and_methods():
    assert Particle.key == Particle.__name__ == "Particle"
    assert Particle.__doc__ == "A point with mass."
    assert particle(1).height() == 3
    assert repr(Samples(0.5)) == "Samples(scale=0.5, values=None)"
    assert repr(pickle.loads(pickle.dumps(particle(2)))) == repr(particle(2))


def test_annotations_in_text_see_local_names():
    real = wp.float64

    @wp.struct(module="unique")
    class Local:
        x: real
        to: wp.array(dtype=real, ndim=2)

        @property
        def double(self):
            return 2 * self.x

        @double.setter
        def double(self, value):
            self.x = value / 2

    local = Local(to=wp.zeros((1, 1), real))
    local.double = 3.0
    assert local.x == 1.5 and Local.numpy_dtype()["x"] == np.float64


@pytest.mark.parametrize("annotation", [str, Any, wp.array[Any], "missing"])
def test_a_field_needs_a_concrete_type(annotation):
    with pytest.raises(TypeError, match="`Bad.x`"):
        wp.struct(type("Bad", (), {"__annotations__": {"x": annotation}}))


def test_the_layout_is_that_of_c():
    class InC(ctypes.Structure):
        _fields_ = [
            ("alive", ctypes.c_bool),
            ("position", ctypes.c_float * 3),
            ("material", ctypes.c_uint16 * 2),
            ("charge", ctypes.c_double),
            ("frame", ctypes.c_float * 4),
        ]

    for name, (_, offset) in Particle.numpy_dtype().fields.items():
        assert offset == getattr(InC, name).offset
    assert wp.types.type_size_in_bytes(Particle) == ctypes.sizeof(InC)
    assert wp.types.type_size_in_bytes(Empty) == 1


def test_numpy_value_fits_numpy_dtype():
    record = np.array(particle(2).numpy_value(), Particle.numpy_dtype())
    assert record["material"]["density"] == 0.5 and record["frame"].tolist() == [[2, 1], [2, 3]]


def test_structs_are_told_from_other_types():
    assert wp.types.type_is_struct(Particle) and not wp.types.type_is_struct(wp.vec3)
    assert wp.types.is_struct(Particle()) and not wp.types.is_struct(Particle)
