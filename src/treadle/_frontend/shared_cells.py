"""Lets a notebook's worker processes find the text of kernels that they define themselves.

cloudpickle sends a function without its source. So cells in which a function has a decorated
function inside are written to a private folder, which workers know from the environment.
"""

import atexit
import hashlib
import os
import re
import secrets
import shutil
import tempfile
from pathlib import Path

from treadle._diagnostics import encodable

_VARIABLE = "_TREADLE_CELLS"
_INNER_DEFINITION = re.compile(r"^[ \t]+(@|.*\b(map|kernel|func)\()", re.MULTILINE)


def start_sharing() -> None:
    """Before any worker starts. The folder is made only if a cell needs it."""
    folder = os.path.join(tempfile.gettempdir(), f"treadle-cells-{secrets.token_hex(16)}")
    os.environ[_VARIABLE] = folder
    atexit.register(shutil.rmtree, folder, ignore_errors=True)


def share(cell: str) -> None:
    if _INNER_DEFINITION.search(cell):
        folder, content = Path(os.environ[_VARIABLE]), encodable(cell).encode()
        folder.mkdir(mode=0o700, exist_ok=True)
        (folder / hashlib.sha256(content).hexdigest()).write_bytes(content)


def shared() -> list[str]:
    """The latest first."""
    files = Path(os.environ[_VARIABLE]).glob("*") if _VARIABLE in os.environ else ()
    return [x.read_text("utf-8") for x in sorted(files, key=os.path.getmtime, reverse=True)]
