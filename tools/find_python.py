"""Prints the newest working Python on PATH that can build the extension and is at most 3.N.

Usage: find_python.py N. The interpreter that runs this is preferred to others of its version.
"""

import shutil
import subprocess
import sys

OLDEST = 11
# A name on PATH may be a version manager's stub, or lack `venv` or the C headers.
PROBE = """
import ensurepip, os, sys, sysconfig
assert os.path.exists(os.path.join(sysconfig.get_path("include"), "Python.h"))
print(sys.executable)
"""


def find_python(newest: int) -> str | None:
    for minor in range(newest, OLDEST - 1, -1):
        if minor == sys.version_info.minor:
            return sys.executable
        if command := shutil.which(f"python3.{minor}"):
            probe = subprocess.run([command, "-c", PROBE], capture_output=True, text=True)
            if probe.returncode == 0:
                return probe.stdout.strip()
    return None


if __name__ == "__main__":
    limit = int(sys.argv[1])
    print(find_python(limit) or sys.exit(f"This needs Python 3.{OLDEST} to 3.{limit} on PATH."))
