"""Runs a measurement that needs a process of its own."""

import json
import subprocess
import sys
from typing import Any


def report_of(*arguments: Any, **options: Any) -> Any:
    """Runs Python with `arguments`. The last line that it prints is JSON."""
    script = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)
    if script.returncode:
        raise RuntimeError(f"the script exited with {script.returncode}:\n{script.stderr}")
    return json.loads(script.stdout.splitlines()[-1])
