import jax
import numpy as np

import treadle as wp


@wp.kernel
def multiply_onto(a: wp.array2d[float], beta: wp.array[float], out: wp.array2d[float]):
    factor, total = wp.tile_load(a, (2, 2)), wp.tile_load(a, (2, 2))
    wp.tile_matmul(factor, factor, total, beta=beta[0])
    wp.tile_store(out, total)


def test_a_product_varies_with_beta_where_that_is_zero():
    a, call = np.float32([[1, 2], [3, 4]]), wp.jax_kernel(multiply_onto, launch_dims=1)
    slope = jax.grad(lambda beta: call(a, beta, output_dims=(2, 2))[0].sum())
    assert slope(np.zeros(1, np.float32)) == a.sum()
