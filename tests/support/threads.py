"""Thread counts for a block of a test, and scripts that run in a process of their own."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

from support.oracle import settings


def using_threads(count):
    return settings(num_threads=count)


def run_script(folder, source, **environment):
    """Runs `source`, which may import `support`, and returns its output. It must exit cleanly."""
    script = Path(folder, "script.py")
    script.write_text(textwrap.dedent(source))
    paths = [str(Path(__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
    result = subprocess.run(
        [sys.executable, "-W", "ignore::DeprecationWarning", script],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(paths), **environment},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert (result.returncode, result.stderr) == (0, ""), result.stderr
    return result.stdout
