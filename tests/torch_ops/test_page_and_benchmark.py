"""The manual's page on PyTorch, and the benchmark's rows."""

import pytest

from benchmarks.workloads import SECTIONS
from docs import examples
from docs.pages import ROOT, Page
from support.benchmarks import fault_of


def test_the_page_runs(tmp_path):
    assert not examples.faults(Page(ROOT / "docs/pytorch.md"), tmp_path)


@pytest.mark.parametrize("workload", SECTIONS["pytorch"], ids=lambda each: each.name)
def test_the_benchmark_agrees_with_numpy(workload):
    assert fault_of(workload, workload.prepare) is None
