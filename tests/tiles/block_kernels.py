"""Kernels whose results depend on their blocks, with NumPy's answers for rows that are blocks."""

import numpy as np

import treadle as wp

Floats2 = wp.array2d[float]
ROWS, SIZE = 19, 8  # A whole group of lanes, and part of another.
RANKS = np.arange(SIZE)


def rows(count=ROWS, size=SIZE):
    return np.random.default_rng(0).uniform(0.5, 1.5, (count, size)).astype(np.float32)


@wp.func_native("WP_TILE_SYNC();")
def barrier(): ...


@wp.func
def total_of(value: float):
    return wp.tile_sum(wp.tile(value))[0]


@wp.kernel
def row_sum(x: Floats2, out: wp.array[float]):
    row, lane = wp.tid()
    wp.tile_store(out, wp.tile_sum(wp.tile(x[row, lane])), row)


@wp.kernel
def softmax(x: Floats2, out: Floats2):
    row, lane = wp.tid()
    weight = wp.exp(x[row, lane])
    out[row, lane] = weight / total_of(weight)


@wp.kernel
def relaxation(x: Floats2, out: Floats2):
    """Barriers in a loop and a branch that only the data make uniform."""
    row, lane = wp.tid()
    value, t = x[row, lane], wp.tile_zeros(SIZE)
    for step in range(row % 3 + 1):
        t[lane] = value
        value = 0.5 * (value + t[(lane + 1) % SIZE])
        barrier()
        if (row * SIZE + lane) // SIZE % 2 == step:
            value *= wp.tile_from_thread(1, value, 2)[0]
    out[row, lane] = value


def _relaxation(x):
    x = x.copy()
    for row in range(len(x)):
        for step in range(row % 3 + 1):
            x[row] = 0.5 * (x[row] + np.roll(x[row], -1))
            x[row] *= x[row, 2] if row % 2 == step else 1
    return x


@wp.kernel
def tree(x: Floats2, out: Floats2):
    """Threads pass values through an array, in a loop that ends at the same time for all."""
    row, lane = wp.tid()
    out[row, lane] = x[row, lane]
    distance = wp.block_dim() // 2
    while distance + lane > lane:
        barrier()
        if lane < distance:
            out[row, lane] = out[row, lane] * out[row, lane + distance]
        distance //= 2


def _tree(x):
    x = x.copy()
    for distance in (4, 2, 1):
        x[:, :distance] *= x[:, distance : 2 * distance]
    return x


@wp.kernel
def own_arrays(x: Floats2, out: Floats2):
    """Local arrays and views outlive barriers, and some blocks and threads return early."""
    row, lane = wp.tid()
    if row == 1:
        return
    kept, other = wp.zeros(3, float), wp.zeros(3, float)
    kept[lane % 3] = x[row, lane]
    target = kept
    if lane % 2 == 0:
        target = other
    mine = out[row, lane:]
    total = total_of(kept[0])
    target[1] += total
    total = total_of(other[1])
    if lane >= 6:
        return
    mine[0] = kept[1] + total


def _own_arrays(x):
    total = x[:, ::3].sum(1, keepdims=True)
    out = (x * (RANKS % 3 == 1) + total * (RANKS % 2 + 4)) * (RANKS < 6)
    out[1] = 0
    return out


@wp.kernel
def sums(x: Floats2, out: Floats2):
    """Each cell is stored, and then gets several terms, whose sum is exact."""
    row, lane = wp.tid()
    t = wp.tile_zeros(3)
    wp.tile_scatter_add(t, lane % 3, x[row, lane], lane != 4)
    out[row, lane] = 1e7
    out[row, lane] += wp.untile(wp.tile(x[row, lane]) * t[lane % 3])
    out[row, lane] += -1e7


def _sums(x):
    kept = x * (RANKS != 4)
    return x * np.stack([kept[:, k % 3 :: 3].sum(1) for k in RANKS], 1)


@wp.kernel
def counting(x: Floats2, out: Floats2):
    """It has no tiles, and yet every thread counts."""
    row = wp.tid()
    wp.atomic_add(out, row, 0, x[row, 0] * float(wp.block_dim()))


CASES = {
    softmax: lambda x: np.exp(x) / np.exp(x).sum(1, keepdims=True),
    relaxation: _relaxation,
    tree: _tree,
    own_arrays: _own_arrays,
    sums: _sums,
    counting: lambda x: SIZE**2 * x * (RANKS == 0),
}


def launched(kernel, x, device="cpu", is_tiled=False):
    arrays = [wp.array(x, device=device), wp.zeros(x.shape, device=device)]
    if is_tiled:
        wp.launch_tiled(kernel, len(x), arrays, block_dim=SIZE, device=device)
    else:
        wp.launch(kernel, x.shape, arrays, block_dim=SIZE, device=device)
    return arrays[1].numpy()


def taped(kernel, x, seed, device="cpu"):
    arrays = [wp.array(each, device=device, requires_grad=True) for each in (x, 0 * x)]
    with wp.Tape() as tape:
        wp.launch(kernel, x.shape, arrays, block_dim=SIZE, device=device)
    tape.backward(grads={arrays[1]: wp.array(seed, device=device)})
    return arrays[0].grad.numpy()


def slope(function, x, direction):
    x, step = x.astype(np.float64), 1e-6 * direction.astype(np.float64)
    return (function(x + step) - function(x - step)) / 2e-6
