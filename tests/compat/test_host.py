"""The small change of Warp's host interface: constants, settings, timers, devices and modules."""

import enum
import re
import time
from pathlib import Path

import numpy as np
import pytest

import treadle as wp
from support.threads import run_script
from treadle import _settings


def test_a_constant_is_its_value_and_cannot_be_an_array():
    for value in (1, 2.5, True, wp.uint8(3), wp.vec3(1.0), np.float64(2)):
        assert wp.constant(value) is value
    for value in ("text", [1], wp.zeros(1), np.zeros(1)):
        with pytest.raises(TypeError, match="`x` must be a number"):
            wp.constant(value)


@pytest.mark.parametrize(
    ("name", "value"),
    [("quiet", True), ("mode", "debug"), ("kernel_cache_dir", "kernels"), ("lineinfo", True)],
)
def test_warps_tuning_settings_are_kept_and_change_nothing(monkeypatch, name, value):
    before = _settings.in_force, wp.config.cache_dir
    monkeypatch.setattr(wp.config, name, value)
    assert getattr(wp.config, name) == value
    assert (_settings.in_force, wp.config.cache_dir) == before


def test_a_setting_that_would_change_results_is_refused():
    wp.config.legacy_scalar_return_types = False
    with pytest.raises(ValueError, match="does not support config.legacy_scalar_return_types"):
        wp.config.legacy_scalar_return_types = True


def test_a_scoped_log_level_is_restored_after_an_error():
    with pytest.raises(KeyError), wp.ScopedLogLevel(wp.LOG_ERROR):
        assert wp.config.log_level == wp.LOG_ERROR
        raise KeyError
    assert wp.config.log_level == wp.LOG_INFO


def test_warps_exception_names_catch_mistakes_in_kernels():
    @wp.kernel
    def mix(x: float, i: int):
        print(x + i)

    for caught in (wp.WarpCodegenError, wp.WarpCodegenTypeError):
        with pytest.raises(caught, match="float32"):
            wp.launch(mix, 1, [1.0, 1])


def test_timers_report_milliseconds_and_nest(capsys, monkeypatch):
    ticks = iter([0, 1_000_000, 3_500_000, 10_000_000])
    monkeypatch.setattr(time, "perf_counter_ns", lambda: next(ticks))
    times = {}
    with wp.ScopedTimer("step", dict=times) as outer:
        with wp.ScopedTimer("solve", dict=times, synchronize=True) as inner:
            inner.extra_msg = "(3 rounds)"
    assert (outer.elapsed, times) == (10.0, {"step": [10.0], "solve": [2.5]})
    assert capsys.readouterr().out == "    solve took 2.50 ms (3 rounds)\nstep took 10.00 ms\n"


def test_a_timer_can_be_silent_inactive_or_detailed(capsys):
    times = {}
    with wp.ScopedTimer("silent", print=False, dict=times):
        with wp.ScopedTimer("inactive", active=False, dict=times):
            pass
    assert (len(times["silent"]), times["inactive"], capsys.readouterr().out) == (1, [], "")
    with wp.ScopedTimer("detailed", detailed=True):
        wp.get_devices()
    assert re.search(r"\(get_devices\).*\ndetailed took", capsys.readouterr().out, re.DOTALL)


def test_device_queries_lead_a_portable_program_to_the_cpu():
    device = wp.get_preferred_device()
    assert device.is_cpu and wp.is_device_available(device)
    assert not wp.is_device_available("cuda:0")
    assert (wp.get_cuda_devices(), wp.get_cuda_device_count()) == ([], 0)
    assert not wp.is_mempool_supported(device) and not wp.is_mempool_enabled(None)


def test_a_module_holds_the_options_of_its_kernels():
    module = wp.get_module("tuned")
    assert module is wp.get_module("tuned")
    wp.set_module_options({"max_unroll": 3}, module)
    assert module.options["max_unroll"] == wp.get_module_options("tuned")["max_unroll"] == 3
    module.options["max_unroll"] = 4
    module.options.update({"enable_backward": False})
    assert wp.get_module_options("tuned") == dict(module.options)
    assert (module.options["max_unroll"], module.options["enable_backward"]) == (4, False)
    with pytest.raises(ValueError, match="there is no option 'unroll'"):
        module.options["unroll"] = 4


@pytest.mark.parametrize(
    "load", ["wp.load_module(device='cpu')", "wp.force_load()", "wp.get_module(__name__).load()"]
)
def test_loading_compiles_ahead_of_the_launch_and_passes_over_a_broken_kernel(tmp_path, load):
    script = f"""
        import os, pytest
        import treadle as wp

        @wp.kernel
        def broken():
            undefined()

        @wp.kernel
        def fill(out: wp.array[int]):
            out[wp.tid()] = 1

        with pytest.warns(RuntimeWarning, match="`broken` does not compile"):
            {load}
        print(len(os.listdir(wp.config.cache_dir)))
        wp.launch(fill, 100, [wp.zeros(100, int)])
        print(len(os.listdir(wp.config.cache_dir)))
    """
    assert run_script(tmp_path, script, TREADLE_CACHE_DIR=str(tmp_path / "cache")) == "1\n1\n"


def test_clearing_the_cache_deletes_compiled_kernels_only(monkeypatch, tmp_path):
    @wp.kernel
    def fill_once_cleared(out: wp.array[int]):
        out[0] += 271828

    monkeypatch.setattr(wp.config, "cache_dir", tmp_path)
    out = wp.zeros(1, int)
    wp.launch(fill_once_cleared, 1, [out])
    Path(tmp_path, "notes.kernel").write_text("mine")
    assert len(list(tmp_path.iterdir())) == 2
    wp.clear_kernel_cache()
    assert [path.name for path in tmp_path.iterdir()] == ["notes.kernel"]
    wp.launch(fill_once_cleared, 1, [out])
    assert out.numpy()[0] == 2 * 271828


def test_only_an_array_with_no_data_can_be_given_a_shape():
    described = wp.array(dtype=float)
    described.shape = ("worlds", 3)
    assert (described.shape, described.size) == (("worlds", 3), 0)
    with pytest.raises(AttributeError, match="use .reshape"):
        wp.zeros(4).shape = (2, 2)


def test_a_kernel_can_read_an_enum_s_value():
    class Kind(enum.IntEnum):
        BALL = 3

    @wp.kernel
    def read(out: wp.array[int]):
        out[0] = Kind.BALL.value + Kind.BALL

    out = wp.zeros(1, int)
    wp.launch(read, 1, [out], block_dim=wp.get_suggested_block_size(read)[0])
    assert out.list() == [6]
