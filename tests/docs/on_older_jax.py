"""This needs a JAX before 0.8, so only `make test-versions` collects it."""

from docs import examples
from docs.pages import ROOT, Page


def test_the_page_on_older_jax_runs(tmp_path):
    assert not examples.faults(Page(ROOT / "docs/older-jax.md"), tmp_path)
