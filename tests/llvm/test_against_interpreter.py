import numpy as np
import pytest

from support.oracle import load, run
from support.random_kernels import kernel_source


@pytest.mark.parametrize("seed", range(24))
def test_random_kernels_give_the_interpreters_bits(tmp_path, seed):
    kernel = load(tmp_path, kernel_source(seed)).kernel
    data = np.random.default_rng(seed).integers(-9, 30, 100).astype("i4")
    shape = (9, 3) if seed % 3 == 0 else (2, 37)
    run(kernel, shape, data, 4, np.zeros(16, "f4"), np.zeros((8, *shape), "i4"), lanes=[1, None])
