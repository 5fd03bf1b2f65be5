"""NVIDIA's assembler keeps the benchmark's kernels and their gradients in registers.

`make test-standin` also assembles the kernels of the language, library and determinism tests.
"""

from unittest import mock

import jax
import pytest

from benchmarks.gpu.workloads import SECTIONS, WORKLOADS, GpuLaunch
from benchmarks.workloads.training import loss_of
from support.assembler import ARCHITECTURES, assemble, resources_of
from support.oracle import settings
from treadle._gpu import linking

LAUNCHES = [each.launch for each in WORKLOADS.values() if isinstance(each, GpuLaunch)]
KERNELS = {launch.kernel.key: launch.kernel for launch in LAUNCHES}
# A context starts with room for this, so no launch makes the driver reserve more.
SMALL_STACK = 1024


def assert_is_lean(ptx):
    for arch in ARCHITECTURES:
        for entry in resources_of(ptx, arch):
            assert entry.spills == 0 and entry.stack <= SMALL_STACK, (arch, entry)


@pytest.mark.parametrize("mode", ["run_to_run", "not_guaranteed"])
@pytest.mark.parametrize("name", KERNELS)
def test_a_kernel_does_not_spill(name, mode):
    with settings(deterministic=mode):
        assert_is_lean(KERNELS[name].ptx())


@pytest.mark.parametrize("row", SECTIONS["training"], ids=lambda row: row.name)
def test_nor_does_a_gradient(row):
    step = jax.jit(jax.value_and_grad(loss_of(row.model)))
    jax.clear_caches()
    with mock.patch.object(linking, "link", wraps=linking.link) as link:
        step.trace(*row.arguments(row.size)).lower(lowering_platforms=("cuda",))
    modules = {call.args[0].ptx for call in link.call_args_list}
    assert len(modules) >= 2
    for ptx in modules:
        assert_is_lean(ptx)


def test_the_assembler_rejects_what_is_not_ptx():
    with pytest.raises(AssertionError, match="error"):
        assemble(KERNELS["saxpy"].ptx().replace("fma.rn", "fma.never"), 75)
