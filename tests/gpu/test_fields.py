"""Field operators on fields whose arrays are on a GPU."""

import numpy as np

import treadle as wp
from support.shallow_water import I, J, state, step
from treadle import fields


@fields.field_operator
def step_and_total(h, u, v):
    h, u, v = step(h, u, v, 0.01)
    running = fields.scan_operator(lambda total, x: total + x, axis=J)(u)
    return h - fields.mean(h), running, fields.max_over(v, I)


def test_an_operator_has_the_bits_of_the_cpu():
    start = state(17, 5)
    there = [fields.as_field([I, J], wp.array(f.ndarray, device="cuda")) for f in start]
    for ours, theirs in zip(step_and_total(*there), step_and_total(*start), strict=True):
        assert ours.domain == theirs.domain
        assert ours.ndarray.device.is_cuda
        np.testing.assert_array_equal(ours.asnumpy(), theirs.ndarray, strict=True)
