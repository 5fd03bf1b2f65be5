"""What editors and type checkers see of the package."""

import ast
import pathlib
import re
import runpy
import subprocess
import sys

import treadle as wp

HERE = pathlib.Path(__file__).parent
STUB = pathlib.Path(wp.__file__).with_suffix(".pyi")


def test_the_stub_is_what_its_script_writes(monkeypatch):
    monkeypatch.syspath_prepend(tools := HERE.parents[1] / "tools")
    text = runpy.run_path(tools / "write_stubs.py")["stub_text"]()
    assert STUB.read_text(encoding="utf-8") == text, "run `python tools/write_stubs.py`"


def test_the_stub_offers_exactly_the_public_names():
    offered = set()
    for statement in ast.parse(STUB.read_text(encoding="utf-8")).body:
        if isinstance(statement, ast.ImportFrom):
            offered |= {each.name for each in statement.names if each.asname == each.name}
        elif isinstance(statement, ast.FunctionDef):
            offered.add(statement.name)
        elif isinstance(statement, ast.AnnAssign):
            offered.add(statement.target.id)
    assert offered == {*wp.__all__, "float", "int", "__version__"}


def test_the_typical_file_is_a_working_program():
    assert runpy.run_path(HERE / "typical.py")["simulate"]() == 9


def test_strict_mypy_passes_the_typical_file_and_finds_each_mistake(tmp_path):
    # Only `jax_kernel`'s own module mentions JAX, whose sources would take most of the time.
    (tmp_path / "mypy.ini").write_text("[mypy]\n[mypy-jax.*,xarray.*]\nfollow_imports = skip\n")
    command = [sys.executable, "-m", "mypy", "--strict", HERE / "typical.py", HERE / "mistaken.py"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    found = re.findall(r"(\w+\.pyi?):(\d+): error: .*\[([a-z-]+)\]$", result.stdout, re.MULTILINE)
    lines = enumerate((HERE / "mistaken.py").read_text().splitlines(), 1)
    expected = [
        ("mistaken.py", str(k), line.split("  # ")[1]) for k, line in lines if "  # " in line
    ]
    assert found == expected, result.stdout + result.stderr
