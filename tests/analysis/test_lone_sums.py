"""A loop's adds to a thread's own row are plain updates only if no cell gets two."""

import pytest

import treadle as wp
from treadle._analysis.strategies import LaunchFacts, needs_merging
from treadle._ir import ops
from treadle._pipeline.stages import optimised

TRIPS = 40


@pytest.mark.parametrize(
    ("start", "step", "may_repeat"),
    [(0, 1, False), (TRIPS - 1, -1, False), (-1, 1, True), (TRIPS - 2, -1, True), (3, 0, True)],
)
def test_a_loop_that_may_wrap_or_stand_still_needs_merging(start, step, may_repeat):
    @wp.kernel
    def add(x: wp.array[float], out: wp.array2d[float]):
        for k in range(TRIPS):
            wp.atomic_add(out, wp.tid(), start + step * k, x[k])

    kernel = optimised(add._program())
    sums = [x for x in kernel.body.walk() if x.op is ops.ACCUMULATE]
    assert needs_merging(kernel, sums, LaunchFacts(1, 0, True, True)) == may_repeat
