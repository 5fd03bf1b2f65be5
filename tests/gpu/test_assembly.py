"""NVIDIA's assembler accepts the benchmark's kernels, and keeps them in registers.

`make test-standin` also assembles the kernels of the language, library and determinism tests.
"""

import re

import pytest

from benchmarks.gpu.workloads import WORKLOADS
from support.assembler import ARCHITECTURES, assemble
from support.oracle import settings

KERNELS = {each.launch.kernel.key: each.launch.kernel for each in WORKLOADS.values()}


@pytest.mark.parametrize("mode", ["run_to_run", "not_guaranteed"])
@pytest.mark.parametrize("name", KERNELS)
def test_a_benchmark_kernel_does_not_spill(name, mode):
    with settings(deterministic=mode):
        ptx = KERNELS[name].ptx()
    for arch in ARCHITECTURES:
        report = assemble(ptx, arch)
        assert set(re.findall(r"(\d+) bytes spill", report)) == {"0"}, report


def test_the_assembler_rejects_what_is_not_ptx():
    with pytest.raises(AssertionError, match="error"):
        assemble(KERNELS["saxpy"].ptx().replace("fma.rn", "fma.never"), 75)
