"""A block's own threads give the CPU's bits for transforms, pivoted factors and stacks."""

import pytest
from tiles.test_fourier import transformed
from tiles.test_pivoted_factors import factored, ldlt, lu, matrices
from tiles.test_stacks import drained

CASES = {
    "fft": lambda device: [transformed(88, device=device, block_dim=5)],
    "lu": lambda device: [x.numpy() for x in factored(lu, matrices(), device)],
    "ldlt": lambda device: [x.numpy() for x in factored(ldlt, matrices(), device)],
    "stack": lambda device: [x.numpy() for x in drained(device)],
}


@pytest.mark.parametrize("name", CASES)
def test_both_devices_agree(name):
    on_gpu, on_cpu = ([x.tobytes() for x in CASES[name](each)] for each in ("cuda:0", "cpu"))
    assert on_gpu == on_cpu
