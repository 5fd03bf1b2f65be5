"""Tries an installed Treadle: its files, a launch on every core, and a batched gradient in JAX."""

import math
from pathlib import Path

import jax
import numpy as np

import treadle as wp


@wp.kernel
def sum_of_squares(x: wp.array[float], total: wp.array[float]):
    i = wp.tid()
    total[0] += x[i] * x[i]


def main() -> None:
    package = Path(wp.__file__).parent
    assert "site-packages" in package.parts, f"{package} is not an installed copy"
    for name in "py.typed", "__init__.pyi", "_native.pyi":
        assert (package / name).exists(), f"the wheel lacks {name}"

    x = np.random.default_rng(0).integers(-1000, 1000, (4, 250_000)).astype(np.float32)
    total = wp.zeros(1, device="cpu")
    wp.launch(sum_of_squares, x.size, [x.ravel(), total], device="cpu")
    assert total.numpy()[0] == np.float32(math.fsum((x * x).ravel()))

    call = wp.jax_kernel(sum_of_squares, output_dims=1)
    slopes = jax.jit(jax.vmap(jax.grad(lambda row: call(row)[0][0])))(x)
    assert (slopes == 2 * x).all()
    print(f"Treadle {wp.__version__} works, from {package}")


if __name__ == "__main__":
    main()
