"""Splitting a kernel at its barriers, and which values that has to keep."""

import numpy as np
from tiles.block_kernels import CASES, ROWS, SIZE, relaxation, rows, softmax

import treadle as wp
from support.oracle import run_all
from treadle._ir import blocks, ops
from treadle._passes.fold import Folding

ROWS_ARE_BLOCKS = Folding(SIZE, 2, are_rows=True)


def test_a_launch_has_a_thread_for_each_block():
    extents = [(5, 8), (8,), (5, 16), (3, 7)]
    assert [Folding.of(each, 8)[1] for each in extents] == [(5,), (1,), (5, 2), (3,)]


def test_only_a_value_that_is_costly_and_outlives_a_barrier_is_spilled():
    function = softmax._folded(ROWS_ARE_BLOCKS)._program().function
    assert ops.DEVICE not in function.ops
    # The threads' tile, its total, its strands, and the weights. The indices are made again.
    sizes = [instr.attr for instr in function.body.walk() if instr.op is ops.ALLOCATE]
    assert sizes == [(SIZE,), (1,), (SIZE,), (SIZE,)]


def test_work_for_the_first_thread_needs_no_loop():
    @wp.kernel
    def first(out: wp.array[float]):
        row, lane = wp.tid()
        t = wp.tile_ones(1)
        if lane == 0:
            out[row] = t[0]

    function = first._folded(ROWS_ARE_BLOCKS)._program().function
    assert not any(x.op is ops.LOOP and blocks.is_over_threads(x) for x in function.body.walk())


def test_every_width_gives_the_interpreter_s_bits():
    _, out = run_all(relaxation._folded(ROWS_ARE_BLOCKS), ROWS, rows(), np.zeros_like(rows()))
    np.testing.assert_allclose(out, CASES[relaxation](rows()), rtol=1e-5)
