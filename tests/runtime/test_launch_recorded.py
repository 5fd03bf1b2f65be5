import ctypes
from typing import Any

import numpy as np
import pytest

import treadle as wp
from support.structs import Model, Samples, evaluate


@wp.kernel
def add(step: wp.vec2, times: int, out: wp.array[float]):
    out[wp.tid()] += step.y * float(times)


def recorded(out):
    return wp.launch(add, 2, [(0, 1), 1], [out], record_cmd=True)


def test_a_recording_runs_only_when_launched():
    out = wp.zeros(3)
    command = recorded(out)
    assert isinstance(command, wp.Launch) and out.list() == [0, 0, 0]
    command.launch()
    command.launch()
    assert out.list() == [2, 2, 0]


def test_the_size_and_the_arguments_can_change():
    out = np.zeros(3, np.float32)
    command = recorded(wp.zeros(2))
    command.set_dim(3)
    command.set_param_at_index(2, out)
    command.set_param_by_name("times", 5)
    command.launch()
    command.set_params([(0, 2)])
    command.set_param_by_name_from_ctype("times", ctypes.c_int(50))
    command.launch()
    assert out.tolist() == [105, 105, 105]


def test_a_blank_launch_has_no_threads():
    out, command = wp.zeros(1), wp.Launch(add, "cpu")
    command.launch()
    command.set_params([(0, 3), 2, out])
    command.launch()
    assert out.list() == [0]
    command.set_dim([1])
    command.launch()
    assert out.list() == [6]


def test_vectors_are_copied_and_structs_are_not():
    step, out = wp.vec2(0, 1), wp.zeros(1)
    command = wp.launch(add, 1, [step, 1, out], record_cmd=True)
    step.y = 9
    command.launch()
    model = Model(0, Samples(1.0, out), out=wp.zeros(1, wp.vec2))
    command = wp.launch(evaluate, 1, [model], record_cmd=True)
    model.samples.scale = 4.0
    command.launch()
    assert model.out.list() == [(4, 4)]


def test_a_generic_kernel_keeps_the_recorded_types():
    @wp.kernel
    def put(value: Any, out: wp.array[Any]):
        out[0] = value

    out = wp.zeros(1, wp.float64)
    command = wp.launch(put, 1, [wp.float64(0), out], record_cmd=True)
    command.set_param_at_index(0, 0.1)
    command.launch()
    assert out.list() == [0.1]


@pytest.mark.parametrize(
    "method, arguments, error, text",
    [
        ("set_dim", [-1], ValueError, "`dim`"),
        ("set_param_at_index", [3, 1], IndexError, "index 3"),
        ("set_param_at_index", [1, 0.5], TypeError, "parameter `times`"),
        ("set_param_by_name", ["time", 1], ValueError, "no `time`.*times"),
        ("set_params", [[(9, 9), "x"]], TypeError, "parameter `times`"),
        ("set_params", [[1, 2, 3, 4]], TypeError, "holds 4"),
    ],
)
def test_a_refused_change_changes_nothing(method, arguments, error, text):
    out = wp.zeros(2)
    command = recorded(out)
    with pytest.raises(error, match=f"kernel `add`.*{text}"):
        getattr(command, method)(*arguments)
    command.launch()
    assert out.list() == [1, 1]
