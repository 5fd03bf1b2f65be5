"""The answers of the benchmarks that take long to compile, at tiny sizes."""

import functools

import pytest

from benchmarks.workloads import EIGHT, WORKLOADS
from support.benchmarks import SLOW_TO_COMPILE, fault_of


@pytest.mark.parametrize("name", SLOW_TO_COMPILE)
def test_treadle_agrees_with_the_reference(name):
    workload = WORKLOADS[name]
    assert fault_of(workload, workload.prepare) is None


@pytest.mark.parametrize("name", EIGHT)
def test_jax_twin_in_float32_agrees_with_the_reference(name):
    workload = WORKLOADS[name]
    prepare = functools.partial(workload.prepare_model, workload.twin)
    assert fault_of(workload, prepare, exact_sums=False) is None
