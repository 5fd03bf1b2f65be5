import subprocess
import sys

from docs.pages import ROOT


def test_the_reference_is_what_the_docstrings_say(update):
    command = [sys.executable, ROOT / "tools/write_reference.py", *["--check"] * (not update)]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
