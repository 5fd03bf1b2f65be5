"""Products of tiles: one large matrix product in blocks, and many small ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from benchmarks.answers import Tolerance
from benchmarks.language import wp
from benchmarks.workload import Trial, Workload, timed, uniform, widened

BLOCK = 32
SMALL = 8
THREADS = 64


@wp.kernel
def blocked(a: wp.array2d(dtype=float), b: wp.array2d(dtype=float), c: wp.array2d(dtype=float)):
    i, j = wp.tid()
    total = wp.tile_zeros(shape=(BLOCK, BLOCK), dtype=float)
    for k in range(a.shape[1] // BLOCK):
        left = wp.tile_load(a, shape=(BLOCK, BLOCK), offset=(i * BLOCK, k * BLOCK))
        right = wp.tile_load(b, shape=(BLOCK, BLOCK), offset=(k * BLOCK, j * BLOCK))
        wp.tile_matmul(left, right, total)
    wp.tile_store(c, total, offset=(i * BLOCK, j * BLOCK))


@wp.kernel
def batched(a: wp.array3d(dtype=float), b: wp.array3d(dtype=float), c: wp.array3d(dtype=float)):
    i = wp.tid()
    left = wp.tile_load(a[i], shape=(SMALL, SMALL))
    right = wp.tile_load(b[i], shape=(SMALL, SMALL))
    wp.tile_store(c[i], wp.tile_matmul(left, right))


@dataclass(frozen=True, kw_only=True)
class Products(Workload):
    """`size` blocks lie along each axis of the launch."""

    is_batched: bool
    packages: tuple[str, ...] = ("treadle", "warp")
    tolerance: Tolerance = Tolerance(error=1e-5)

    def prepare(self, size: int) -> Trial:
        kernel, dim = (batched, [size]) if self.is_batched else (blocked, [size, size])
        a, b = (wp.array(each, dtype=float) for each in self._factors(size))
        c = wp.zeros_like(a)
        launch = {"dim": dim, "inputs": [a, b, c], "block_dim": THREADS}
        return Trial(timed(lambda: wp.launch_tiled(kernel, **launch)), lambda: [c.numpy()])

    def expected(self, size: int) -> Sequence[np.ndarray]:
        return [np.matmul(*widened(self._factors(size)))]

    def _factors(self, size: int) -> np.ndarray:
        shape = (size, SMALL, SMALL) if self.is_batched else (size * BLOCK, size * BLOCK)
        return uniform(np.random.default_rng(0), -1, 1, 2, *shape)


WORKLOADS = [
    Products(
        name="tiles-blocked",
        description=f"a product of 512² matrices, in tiles of {BLOCK}²",
        size=512 // BLOCK,
        small_size=3,
        is_batched=False,
    ),
    Products(
        name="tiles-batched",
        description=f"16k products of {SMALL}² tiles",
        size=16384,
        small_size=19,
        is_batched=True,
    ),
]
