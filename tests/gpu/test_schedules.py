"""Random nests of sums have the same bits on a GPU as under the CPU's reordered schedules."""

import pytest
from schedule_fuzz.comparison import compare_on_gpu

from support import both_devices, staging


@pytest.mark.parametrize("start", range(0, 24, 6))
def test_random_nests(start):
    staging.record.refusals.clear()
    before = both_devices.tally["equal"]
    finished = sum(map(compare_on_gpu, range(start, start + 6)))
    assert both_devices.tally["equal"] - before == finished > 0 and not staging.record.refusals
