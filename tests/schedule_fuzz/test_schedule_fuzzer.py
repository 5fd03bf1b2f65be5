"""A seeded run finds nothing, reaches each kind of step, and does find a planted fault."""

import pytest

from schedule_fuzz.comparison import compare
from treadle._ir.builder import TRUE
from treadle._passes.reorder import running_sums


@pytest.mark.parametrize("start", range(0, 40, 10))
def test_machine_code_agrees_with_the_interpreter(start):
    for seed in range(start, start + 10):
        compare(seed)


def test_interpreted_steps_agree_and_are_of_every_kind():
    outcomes = " ".join(compare(seed, compiled=False) for seed in range(40, 200))
    assert all(word in outcomes for word in ("Gather", "Sweep", "turned", "declined", "out of"))


def test_a_sum_that_trusts_its_registers_is_caught(monkeypatch):
    monkeypatch.setattr(running_sums._InFloat64, "is_exact", lambda self, state: TRUE)
    with pytest.raises(AssertionError, match="the steps, interpreted"):
        for seed in range(300):
            compare(seed, compiled=False)
