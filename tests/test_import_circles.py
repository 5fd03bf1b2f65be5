"""The contract that `make lint` uses against circles finds them wherever they are."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("importlinter")

ROOT = Path(__file__).parents[1]

# A small package with our name, since the contract knows about `treadle._native`.
PACKAGE = {
    "__init__.py": "from treadle import top",
    "top.py": "from treadle import _native, outer",
    "outer/__init__.py": "from treadle.outer.inner import first",
    "outer/inner/__init__.py": "",
    "outer/inner/first.py": "from treadle.outer.inner import second",
    "outer/inner/second.py": "from treadle import _native",
}
CONFIGURATION = """
[tool.importlinter]
root_package = "treadle"
contract_types = ["no_circles: tools.import_circles.NoCircles"]
contracts = [{ name = "No circles", type = "no_circles" }]
"""
# An editable installation's finder would give the real package.
LINT = """
import sys
sys.meta_path[:] = [x for x in sys.meta_path if "editable" not in type(x).__module__]
from importlinter.cli import lint_imports_command
lint_imports_command(["--no-cache"])
"""


def lint(folder, planted):
    for name, text in PACKAGE.items():
        path = folder / "treadle" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + "\n")
    with (folder / "treadle/outer/inner/second.py").open("a") as file:
        file.write(planted)
    (folder / "pyproject.toml").write_text(CONFIGURATION)
    environment = {**os.environ, "PYTHONPATH": str(ROOT), "COLUMNS": "200"}
    command = [sys.executable, "-c", LINT]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def test_importing_the_extension_is_no_circle(tmp_path):
    run = lint(tmp_path, "")
    assert run.returncode == 0 and "Analyzed 6 files" in run.stdout, run.stdout + run.stderr


@pytest.mark.parametrize(
    ("planted", "imported"),
    [
        ("from treadle.outer.inner import first", "treadle.outer.inner.first"),
        ("from treadle.outer import something", "treadle.outer"),
        ("from treadle import launch", "treadle"),
        ("def later():\n    import treadle.top", "treadle.top"),
        ("from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    import treadle", "treadle"),
    ],
)
def test_a_planted_circle_is_named(tmp_path, planted, imported):
    run = lint(tmp_path, planted)
    assert run.returncode == 1
    assert f"treadle.outer.inner.second -> {imported} (l." in run.stdout, run.stdout + run.stderr
