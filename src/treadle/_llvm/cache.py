"""The disk cache of compiled kernels: one file for each, named by all that shapes its code.

A file is a checksum, a line of JSON and the object code. It is written under another name and
renamed, so readers see all of it or none. One that fails its checksum is a miss, and is replaced.

Entries are code that will run, so only what this user or root alone can write is trusted. The
checks are made on open descriptors, which nobody can swap afterwards.
"""

import contextlib
import errno
import functools
import hashlib
import json
import os
import re
import stat
import time
from collections.abc import Iterator
from typing import Any

from treadle import _logs, _native, config

_CHECKSUM_SIZE = 32
# The folder may hold the user's files too.
_OUR_NAMES = re.compile(r"[0-9a-f]{16,}\.(kernel|draft)")
_ABANDONED_AFTER_SECONDS = 3600
# Listing the folder is slow, so it is done at random, this often for each limit's worth of bytes
# written. Trimming leaves an eighth free, which fills unnoticed with a chance of e^-16.
_TRIMS_PER_LIMIT = 128
_KEPT_SHARE = 7 / 8

_imported_at = time.time()


@functools.cache
def compiler_fingerprint() -> str:
    """Changes with any of Treadle's code, and with LLVM.

    A key has the kernel's IR, but the front end and the library also compile the GPU's routines.
    """
    import llvmlite

    # Every process pays for this, and `pathlib` would double the time.
    files = []
    for folder, subfolders, names in os.walk(os.path.dirname(os.path.dirname(__file__))):
        subfolders[:] = set(subfolders) - {"__pycache__"}
        files += [os.path.join(folder, name) for name in names if name.endswith((".py", ".pyi"))]
    digest = hashlib.sha256(llvmlite.__version__.encode())
    for path in [*sorted(files), _native.__file__]:
        with open(path, "rb", buffering=0) as file:
            digest.update(hashlib.sha256(file.read()).digest())
        if _imported_at < os.path.getmtime(path) <= time.time():
            # Upgraded under this process, whose output must not pass for the new compiler's.
            digest.update(_imported_at.hex().encode())
    return digest.hexdigest()


def _checksum(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()


def _is_private(status: os.stat_result) -> bool:
    is_shared = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return status.st_uid in (os.geteuid(), 0) and not is_shared


@contextlib.contextmanager
def _folder(trusted: bool = True) -> Iterator[int]:
    folder = os.open(config.cache_dir, os.O_RDONLY | os.O_DIRECTORY)
    try:
        if trusted and not _is_private(os.fstat(folder)):
            raise PermissionError(
                errno.EPERM,
                "other users can write to it, so it is not trusted; run `chmod go-w` on it, or "
                "set TREADLE_CACHE_DIR to a folder of your own",
            )
        yield folder
    finally:
        os.close(folder)


def _open(folder: int, name: str, flags: int) -> int:
    # Without O_NONBLOCK, a pipe in an entry's place would hang the reader.
    return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o644, dir_fd=folder)


def _remove(folder: int, name: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(name, dir_fd=folder)


def _files(folder: int) -> dict[str, os.stat_result]:
    found = {}
    for name in filter(_OUR_NAMES.fullmatch, os.listdir(folder)):
        with contextlib.suppress(FileNotFoundError):
            status = os.stat(name, dir_fd=folder, follow_symlinks=False)
            if not stat.S_ISDIR(status.st_mode):
                found[name] = status
    return found


def fetch(key: str) -> tuple[Any, bytes] | None:
    try:
        with (
            _folder() as folder,
            open(f"{key}.kernel", "rb", opener=functools.partial(_open, folder)) as file,
        ):
            status = os.fstat(file.fileno())
            is_file = stat.S_ISREG(status.st_mode)
            if not (is_file and _is_private(status) and status.st_size <= config.cache_max_bytes):
                return None
            checksum, content = file.read(_CHECKSUM_SIZE), file.read()
            with contextlib.suppress(OSError):  # A read-only cache still serves.
                os.utime(file.fileno())
    except OSError:
        return None
    if checksum != _checksum(key, content):
        return None
    description, _, code = content.partition(b"\n")
    return json.loads(description), code


def store(key: str, description: Any, code: bytes) -> None:
    content = json.dumps(description).encode() + b"\n" + code
    data, limit = _checksum(key, content) + content, config.cache_max_bytes
    if len(data) > limit * _KEPT_SHARE:
        return
    try:
        os.makedirs(config.cache_dir, mode=0o700, exist_ok=True)
        with _folder() as folder:
            _write(folder, f"{key}.kernel", data)
            if int.from_bytes(os.urandom(16), "little") % limit < len(data) * _TRIMS_PER_LIMIT:
                _trim(folder, limit * _KEPT_SHARE)
    except OSError as error:
        message = f"cannot write to the kernel cache in {config.cache_dir}: {error.strerror}"
        _logs.warn(message, RuntimeWarning, stacklevel=1)


def _write(folder: int, name: str, data: bytes) -> None:
    draft = f"{os.urandom(16).hex()}.draft"
    try:
        with open(draft, "xb", opener=functools.partial(_open, folder)) as file:
            file.write(data)
        with contextlib.suppress(FileNotFoundError):  # Another process has cleared the cache.
            os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
    finally:
        _remove(folder, draft)


def _trim(folder: int, room: float) -> None:
    """Keeps the most recently used entries that fit, and drafts that may still be in hand."""
    for name, status in sorted(_files(folder).items(), key=lambda file: -file[1].st_mtime_ns):
        if name.endswith(".draft"):
            if time.time() - status.st_mtime > _ABANDONED_AFTER_SECONDS:
                _remove(folder, name)
        elif (room := room - status.st_size) < 0:
            _remove(folder, name)


def sizes() -> list[int]:
    """The bytes in each entry. Raises `OSError` if the folder cannot be used."""
    with contextlib.suppress(FileNotFoundError), _folder() as folder:
        return [x.st_size for name, x in _files(folder).items() if name.endswith(".kernel")]
    return []


def clear() -> int:
    """Deletes every entry and draft, and says how many entries there were."""
    with contextlib.suppress(FileNotFoundError, NotADirectoryError), _folder(False) as folder:
        names = list(_files(folder))
        for name in names:
            _remove(folder, name)
        return sum(name.endswith(".kernel") for name in names)
    return 0
