"""A Cholesky factorisation and solve in tiles, and its gradient, on one core.

Usage: python -m benchmarks.tile_gradients
"""

import jax
import numpy as np

import treadle as wp
from benchmarks.workload import jitted

BLOCKS = 128


def solver(size: int):
    @wp.kernel
    def solve(a: wp.array3d[float], b: wp.array2d[float], out: wp.array2d[float]):
        i = wp.tid()
        factor = wp.tile_load(a[i], (size, size))
        wp.tile_cholesky_inplace(factor, fill_mode="upper", zero_opposite=False)
        x = wp.tile_cholesky_solve(factor, wp.tile_load(b[i], size), fill_mode="upper")
        wp.tile_store(out[i], x)

    call = wp.jax_kernel(solve, launch_dims=BLOCKS, output_dims=(BLOCKS, size), block_dim=1)
    return lambda a, b: call(a, b)[0].sum()


def milliseconds(function, *arguments) -> float:
    measure = jitted(function, arguments).measure
    measure()
    wp.finish_compiling()
    return 1000 * min(measure() for _ in range(200))


def main() -> None:
    wp.config.num_threads = 1
    random = np.random.default_rng(0)
    print("| Rows | Forward | Gradient | Ratio |\n|---|---|---|---|")
    for size in (27, 48, 64):
        m, b = random.normal(size=(BLOCKS, size, size)), random.normal(size=(BLOCKS, size))
        a = m @ m.transpose(0, 2, 1) + size * np.eye(size)
        arguments, loss = [jax.numpy.asarray(x, np.float32) for x in (a, b)], solver(size)
        forward, reverse = (milliseconds(f, *arguments) for f in (loss, jax.grad(loss, (0, 1))))
        print(f"| {size} | {forward:.2f} ms | {reverse:.2f} ms | {reverse / forward:.1f} |")


if __name__ == "__main__":
    main()
