"""Which tiled kernels may run as one thread a block."""

import textwrap

import pytest

from support.oracle import load
from treadle import _settings
from treadle._analysis.block_size import Dependence

SOURCE = """
@wp.func
def total(value: float):
    return wp.tile_sum(wp.tile(value))[0]

@wp.func
def total_count(value: int):
    return wp.tile_sum(wp.tile(value))[0]

@wp.kernel
def kernel(x: wp.array2d[float], out: wp.array2d[float], n: int):
    b, lane = wp.tid()
    own = float(0.0)
{}
"""
STRIDED = "for k in range(lane, n, wp.block_dim()):\n    "
PARTIAL = STRIDED + "own += x[b, k]\n"
COUNT = "count = int(0)\n" + STRIDED + "if x[b, k] > 0.0:\n        count += 1\n"
WHOLE_GRID = "for k in range(b * wp.block_dim() + lane, n, x.shape[0] * wp.block_dim()):\n    "

BODIES = {
    Dependence.NONE: [
        "wp.tile_atomic_add(out[0], wp.tile_load(x[b], 4))",
        "out[b, 0] = x[b, 0]",
        "wp.atomic_max(out, b, 0, x[b, 0])",
        "if lane == 0 and n > 0:\n    out[b, lane] += 1.0",
        "if lane != 0 or n > 0:\n    return\nout[0, 0] += 1.0",
    ],
    Dependence.ADAPTS: [
        STRIDED + "out[b, k] += x[b, k]",
        PARTIAL + "out[b, 0] = total(own)",
        PARTIAL + "out[b, 0] += own",
        PARTIAL + "if own != 0.0:\n    out[b, 0] += own",
        "for k in range(lane // 4, n, wp.max(wp.block_dim() // 4, 1)):\n"
        "    for j in range(lane % 4, 4, wp.min(wp.block_dim(), 4)):\n"
        "        out[k, j] += 1.0",
        "at = int(0)\n" + STRIDED + "while x[b, at] <= float(k):\n        at += 1\n"
        "    out[b, k] = float(at - 1)",
        COUNT + "out[b, 0] = float(total_count(2 * count))",
        STRIDED + "own = wp.max(own, x[b, k])\nout[b, 0] = wp.tile_max(wp.tile(own))[0]",
        WHOLE_GRID + "own += x[0, k]\nwp.tile_atomic_add(out[0], wp.tile_sum(wp.tile(own)))",
        PARTIAL + "mean = total(own) / float(n)\n" + STRIDED + "out[b, k] = x[b, k] - mean",
        "k = lane\nwhile k < n:\n    out[b, k] = 1.0\n    k += wp.block_dim()",
        "for k in range(0, n, wp.block_dim()):\n    own += total(x[b, k + lane])\nout[b, 0] = own",
    ],
    Dependence.NEEDS_THREADS: [
        "out[b, lane] = 1.0",
        "out[b, 0] += 1.0",
        "out[b, 0] = float(wp.block_dim())",
        "out[b, 0] = total(1.0)",
        "out[b, 0] = total(x[0, b * wp.block_dim() + lane])",
        "if lane == 1:\n    out[b, 0] = 1.0",
        "if lane > 0:\n    out[b, 0] = 1.0",
        "if lane == 0:\n    return\nout[b, 0] = 1.0",
        "if lane == 0 or n > 0:\n    out[b, 0] += 1.0",
        "if lane == 0:\n    own = 1.0\nout[b, 0] += own + 1.0",
        "out[b, 0] = total(wp.where(lane == 0, 1.0, 2.0))",
        "for k in range(lane, n, 64):\n    out[b, k] = 1.0",
        "for k in range(lane, 4 * wp.block_dim(), wp.block_dim()):\n    out[b, k] = 1.0",
        "for k in range(lane, n, 2 * wp.block_dim()):\n    out[b, k] = 1.0",
        WHOLE_GRID + "own += x[0, k]\nout[b, 0] = total(own)",
        "for k in range(wp.block_dim()):\n    own += 1.0\nout[b, 0] = own",
        "for k in range(n // wp.block_dim()):\n    own += 1.0\nout[b, 0] = own",
        "for k in range(0, n, wp.block_dim()):\n    out[b, k] = 1.0",
        "for k in range(0, n, wp.block_dim()):\n    out[b, k] = total(x[b, k + lane])",
        "d = wp.block_dim()\nwhile d > 1:\n    own += 1.0\n    d //= 2\nout[b, 0] += own",
        "t = wp.tile_zeros(1)\nt[0] += 1.0\nwp.tile_store(out[b], t)",
        "t = wp.tile_zeros(1)\nwp.tile_scatter_add(t, 0, 1.0, True)\nwp.tile_store(out[b], t)",
        "t = wp.tile_zeros(8)\nt[lane] = 1.0\nwp.tile_store(out[b], t)",
        STRIDED + "out[b, k] = float(lane)",
        STRIDED + "out[b, lane] += x[b, k]",
        STRIDED + "out[b, k] = total(x[b, k])",
        STRIDED + "own += x[b, k]\n    out[b, k] = own",
        PARTIAL + "out[b, 0] = total(own) / float(wp.block_dim())",
        PARTIAL + "out[b, 0] = total(own + 1.0)",
        PARTIAL + "out[b, 0] = total(own * own)",
        PARTIAL + "out[b, 0] = wp.tile_max(wp.tile(own))[0]",
        PARTIAL + "if lane == 0:\n    out[b, 0] = own",
        PARTIAL + "wp.tile_store(out[b], wp.tile(own))",
        COUNT + "out[b, 0] = float(total_count(count * count))",
        COUNT + "out[b, 0] = float(total_count(count + 1))",
        COUNT + "out[b, 0] = float(total_count(count // 2))",
        COUNT + "out[b, 0] = float(wp.tile_max(wp.tile(count))[0])",
        COUNT + "out[b, 0] = total(wp.sqrt(float(count)))",
        COUNT + "if count > 3:\n    out[b, 0] += 1.0",
        COUNT + "if count != 0:\n    out[b, 0] += 1.0",
        PARTIAL + "if own != 0.0:\n    out[b, 0] += 1.0",
        PARTIAL + "out[b, 0] = total(float(int(own)))",
        "k = lane\nwhile k < 4 * wp.block_dim():\n    out[b, k] = 1.0\n    k += wp.block_dim()",
        "k = lane\nwhile k < n:\n    out[b, k] = 1.0\n    k += 2 * wp.block_dim()",
        "for k in range(lane // 2, n, wp.block_dim()):\n    out[b, k] += 1.0",
        "for k in range(lane, n, wp.min(wp.block_dim(), 4)):\n    out[b, k] += 1.0",
        "k = 2 * lane\nwhile k < n:\n    out[b, k] = 1.0\n    k += wp.block_dim()",
        "for k in range(2 * lane, n, wp.block_dim()):\n    out[b, k] += 1.0",
        "for k in range(lane, n, wp.block_dim() + 1):\n    out[b, k] += 1.0",
        "for k in range(lane, n, wp.block_dim() // 2 + 1):\n    out[b, k] += 1.0",
        STRIDED + "if x[b, k] < 0.0:\n        break\n    out[b, k] = 1.0",
        STRIDED + "own = x[b, k]\nout[b, 0] += own",
        STRIDED + "own = wp.max(own, x[b, k])\nout[b, 0] += own",
        STRIDED + "own = wp.max(own, x[b, k])\nout[b, 0] = total(own)",
        STRIDED + "out[b, k] = own\n    own = x[b, k]",
        STRIDED + "own = 0.5 * own + x[b, k]\nout[b, 0] = total(own)",
        "own = 1.0\n" + PARTIAL + "out[b, 0] = total(own)",
    ],
}


@pytest.mark.parametrize(
    ("expected", "body"), [(kind, body) for kind, bodies in BODIES.items() for body in bodies]
)
def test_the_dependence_on_the_block_s_size_is_found(tmp_path, expected, body):
    kernel = load(tmp_path, SOURCE.format(textwrap.indent(body, "    "))).kernel
    assert kernel._block_use(_settings.in_force).dependence(1) is expected
