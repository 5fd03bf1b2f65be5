"""Treadle stands in for Warp in this whole process, and JAX has two devices."""

import jax
import pytest

import treadle

treadle.as_warp()
jax.config.update("jax_num_cpu_devices", 2)


def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(pytest.mark.filterwarnings("error:.*through a Python callback"))
