"""Settings: their checks, the environment, and when they retire compiled code."""

import os
import subprocess
import sys

import numpy as np
import pytest

from treadle import _native, _settings, config


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("num_threads", 0, ValueError),
        ("num_threads", _native.MAX_THREADS + 1, ValueError),
        ("num_threads", 2.0, TypeError),
        ("num_threads", True, TypeError),
        ("lanes", 3, ValueError),
        ("lanes", 128, ValueError),
        ("lanes", "8", TypeError),
        ("check_bounds", "no", TypeError),
        ("cache_dir", "", ValueError),
        ("cache_dir", 3, TypeError),
        ("max_unroll", -1, ValueError),
    ],
)
def test_a_bad_value_is_refused_by_name_and_changes_nothing(name, value, error):
    before = getattr(config, name)
    with pytest.raises(error, match=f"treadle.config.{name} must be"):
        setattr(config, name, value)
    assert getattr(config, name) == before


def test_a_misspelt_setting_lists_the_real_ones():
    with pytest.raises(AttributeError, match="no setting 'num_thread'.*num_threads"):
        config.num_thread = 2


def test_a_setting_cannot_be_deleted():
    with pytest.raises(AttributeError, match="cannot be deleted"):
        del config.lanes


def test_values_are_normalised(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(config, "num_threads", np.int64(3))
    monkeypatch.setattr(config, "cache_dir", "kernels")
    assert type(config.num_threads) is int and config.num_threads == 3
    assert config.cache_dir == os.path.join(os.getcwd(), "kernels")


@pytest.mark.parametrize(
    ("name", "first", "second", "shapes_code"),
    [
        ("lanes", 1, 4, True),
        ("check_bounds", True, False, True),
        ("max_unroll", 2, 3, True),
        ("num_threads", 2, 5, False),
    ],
)
def test_the_key_of_compiled_code_holds_what_shapes_it(
    monkeypatch, name, first, second, shapes_code
):
    monkeypatch.setattr(config, name, first)
    before = _settings.in_force
    setattr(config, name, first)
    assert _settings.in_force is before
    setattr(config, name, second)
    assert (_settings.in_force is not before) == shapes_code
    setattr(config, name, first)
    assert _settings.in_force is before


def read_settings(expression, **variables):
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("TREADLE_", "XDG_"))}
    return subprocess.run(
        [sys.executable, "-c", f"from treadle.config import *; print({expression})"],
        env={**environment, **variables},
        capture_output=True,
        text=True,
    )


def test_the_environment_gives_the_first_values():
    result = read_settings(
        "num_threads, lanes, cache_dir",
        TREADLE_NUM_THREADS="7",
        TREADLE_LANES="1",
        TREADLE_CACHE_DIR="/var/kernels",
    )
    assert result.stdout.split() == ["7", "1", "/var/kernels"]


@pytest.mark.parametrize(("xdg", "base"), [("/xdg", "/xdg"), ("relative", "/home/user/.cache")])
def test_the_defaults(xdg, base):
    result = read_settings("lanes, check_bounds, cache_dir", XDG_CACHE_HOME=xdg, HOME="/home/user")
    assert result.stdout.split() == ["None", "True", f"{base}/treadle"]


@pytest.mark.parametrize(
    ("variable", "text"), [("TREADLE_NUM_THREADS", "many"), ("TREADLE_LANES", "3")]
)
def test_a_bad_variable_is_named(variable, text):
    result = read_settings("lanes", **{variable: text})
    assert f"ValueError: the environment variable {variable} must be" in result.stderr
