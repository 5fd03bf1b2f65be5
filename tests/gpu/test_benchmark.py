import dataclasses
import re

import jax
import numpy as np
import pytest

from benchmarks.__main__ import main
from benchmarks.gpu.__main__ import suite
from benchmarks.gpu.workloads import SECTIONS
from support.both_devices import comparison
from support.oracle import assert_same_bits

QUICKLY = "--small", "--rounds=1", "--seconds=0"


def test_every_launch_gives_the_right_answers_and_the_targets_have_figures(capsys):
    titles = [title for title in SECTIONS if title != "training"]
    assert main([*titles, *QUICKLY, "--engines=gpu,native"], suite()) == 0
    tables, targets = capsys.readouterr().out.split("TARGETS")
    rows = {line.split()[0] for line in tables.splitlines() if line}
    assert rows >= {workload.name for title in titles for workload in SECTIONS[title]}
    assert len(re.findall(r"\d[%×] +[≥≤]", targets)) == 4


@pytest.mark.standin
def test_a_training_row_has_jax_for_its_peer(capsys):
    """JAX cannot use the stand-in, so here it has the CPU."""
    usual = suite()
    engines = {k: dataclasses.replace(x, jax_platform="cpu") for k, x in usual.engines.items()}
    assert main(["train-dense", *QUICKLY], usual._replace(engines=engines)) == 0
    assert re.search(r"TRAINING +gpu +jax-gpu", capsys.readouterr().out)


@pytest.mark.parametrize("row", SECTIONS["training"], ids=lambda row: row.name)
def test_each_kind_of_gradient_has_the_cpus_bits(row, request):
    variables, target, indices = row.arguments(row.small_size)

    def run():
        """The loss is left out, as XLA's own sums differ between devices."""
        result, pull_back = jax.vjp(lambda *given: row.model(*given, *indices), *variables)
        return list(map(np.asarray, (result, *pull_back(target))))

    with jax.default_device(jax.devices("cpu")[0]):
        expected = run()
    request.getfixturevalue("on_cuda")
    for actual, wanted in zip(run(), expected, strict=True):
        with comparison():
            assert_same_bits(actual, wanted)
