import pytest

from benchmarks.__main__ import main
from benchmarks.gpu.__main__ import suite
from benchmarks.gpu.workloads import WORKLOADS


@pytest.mark.parametrize("engine", ["gpu", "native"])
def test_every_workload_gives_the_right_answers(engine, capsys):
    assert main(["--small", "--rounds=1", "--seconds=0", f"--engines={engine}"], suite()) == 0
    rows = {line.split()[0] for line in capsys.readouterr().out.splitlines() if line}
    assert rows >= set(WORKLOADS)
