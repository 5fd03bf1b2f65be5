"""The example and the page that need MJX run as a user runs them."""

import re

import numpy as np
import pytest

from docs import examples
from docs.pages import ROOT, Page
from support.examples import run_quick, share_in_colour


@pytest.mark.long
def test_the_dog_learns_a_gait_that_runs_on_the_c_engine_and_is_drawn(tmp_path):
    output, picture = run_quick("dog", tmp_path)
    first, *_, last = map(float, re.findall(r"speed (\S+) m/s", output))
    assert abs(first) < 0.01 and last > 0.7
    table = np.array(re.findall(r"^" + r" +(-?[\d.]+)" * 4 + "$", output, re.MULTILINE), float)
    assert len(table) == 4
    _, in_mjx, replayed, replayed_for_longer = table.T
    assert in_mjx.min() > 0.7
    np.testing.assert_allclose(replayed, in_mjx, rtol=0, atol=0.01)
    assert replayed_for_longer.min() > 6
    assert share_in_colour(picture) > 0.01


@pytest.mark.long
def test_the_manual_s_page_runs(tmp_path):
    assert not examples.faults(Page(ROOT / "docs/mjx.md"), tmp_path)
