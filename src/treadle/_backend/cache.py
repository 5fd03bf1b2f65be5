"""The disk cache of compiled kernels: one file for each, named by all that shapes its code.

A file is a checksum, a line of JSON and the object code. It is written under another name and
renamed, so readers see all of it or none. One that fails its checksum is a miss, and is replaced.
"""

import contextlib
import functools
import hashlib
import json
import os
import pathlib
import tempfile
import warnings
from typing import Any

from treadle import config

_CHECKSUM_SIZE = 32


@functools.cache
def compiler_fingerprint() -> str:
    """Changes with the source of the stages that follow the front end, and with LLVM."""
    import llvmlite

    digest = hashlib.sha256(llvmlite.__version__.encode())
    package = pathlib.Path(__file__).parent.parent
    for stage in ("_ir", "_analysis", "_passes", "_backend", "_gpu", "_pipeline"):
        for path in sorted((package / stage).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()


def _checksum(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()


def _path(key: str) -> pathlib.Path:
    return pathlib.Path(config.cache_dir, f"{key}.kernel")


def fetch(key: str) -> tuple[Any, bytes] | None:
    try:
        data = _path(key).read_bytes()
    except OSError:
        return None
    content = data[_CHECKSUM_SIZE:]
    if data[:_CHECKSUM_SIZE] != _checksum(key, content):
        return None
    description, _, code = content.partition(b"\n")
    return json.loads(description), code


def store(key: str, description: Any, code: bytes) -> None:
    content, path = json.dumps(description).encode() + b"\n" + code, _path(key)
    draft = None
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        handle, draft = tempfile.mkstemp(dir=path.parent, suffix=".draft")
        with os.fdopen(handle, "wb") as file:
            file.write(_checksum(key, content) + content)
        os.replace(draft, path)
    except OSError as error:
        if draft:
            with contextlib.suppress(OSError):
                os.unlink(draft)
        message = f"cannot write to the kernel cache in {path.parent}: {error.strerror}"
        warnings.warn(message, RuntimeWarning, stacklevel=1)
