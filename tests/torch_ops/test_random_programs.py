"""A sample of the host fuzzer's programs, as PyTorch operations."""

import pytest
from fuzz.runner import PASSED
from host_fuzz import runner
from host_fuzz.comparisons import IN_TORCH


@pytest.mark.parametrize("comparison", IN_TORCH)
def test_random_programs_agree_with_plain_launches_and_tapes(comparison):
    campaign = runner.Campaign(only=[comparison])
    failures = [each for seed in range(8) for each in campaign.try_seed(seed)]
    assert not failures, "\n".join(map(str, failures))
    assert campaign.counts[comparison][PASSED, ""] >= 4, campaign
