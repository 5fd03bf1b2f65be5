"""The cache's folder under damage, a full disk, other users and a size limit."""

import errno
import os
import pathlib
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import treadle as wp
from support.oracle import settings
from treadle._llvm import cache

pytestmark = pytest.mark.filterwarnings("error")

ENTRY = {"lanes": 8}, b"code\n" * 200


def key(number):
    return f"{number:040x}"


@pytest.fixture
def folder(tmp_path):
    with settings(cache_dir=tmp_path / "cache"):
        cache.store(key(0), *ENTRY)
        yield tmp_path / "cache"


def file_of(folder, number):
    return folder / f"{key(number)}.kernel"


def give_away(path):
    if os.geteuid():
        pytest.skip("only root can give a file to another user")
    os.chown(path, 4321, -1)


def replaced_by(make):
    def replace(path):
        make(path, path.rename(path.with_suffix(".moved")))

    return replace


DAMAGE = {
    "emptied": lambda path: path.write_bytes(b""),
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-1]),
    "altered": lambda path: path.write_bytes(path.read_bytes().replace(b": 8", b": 4")),
    "foreign": lambda path: path.write_bytes(b"\x7fELF" * 100),
    "writable by all": lambda path: path.chmod(0o666),
    "another user's": give_away,
    "a link": replaced_by(pathlib.Path.symlink_to),
    "a pipe": replaced_by(lambda path, _: os.mkfifo(path)),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_doubtful_entry_is_a_miss_and_is_replaced(folder, kind):
    assert cache.fetch(key(0)) == ENTRY
    DAMAGE[kind](file_of(folder, 0))
    assert cache.fetch(key(0)) is None
    cache.store(key(0), *ENTRY)
    assert cache.fetch(key(0)) == ENTRY


@pytest.mark.parametrize("share", [lambda x: x.chmod(0o1777), lambda x: x.chmod(0o770), give_away])
def test_a_folder_that_others_can_write_to_is_neither_read_nor_written(folder, share):
    share(folder)
    assert cache.fetch(key(0)) is None
    with pytest.warns(RuntimeWarning, match="other users can write to it.*chmod go-w"):
        cache.store(key(1), *ENTRY)
    assert list(folder.iterdir()) == [file_of(folder, 0)]


def test_a_lax_umask_does_not_make_the_cache_untrusted(tmp_path):
    umask = os.umask(0)
    try:
        with settings(cache_dir=tmp_path / "new"):
            cache.store(key(0), *ENTRY)
            assert cache.fetch(key(0)) == ENTRY
    finally:
        os.umask(umask)


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_a_full_or_read_only_disk_warns_leaves_no_draft_and_still_serves(folder, monkeypatch, code):
    def fail(*args, **keywords):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "replace", fail)
    monkeypatch.setattr(os, "utime", fail)
    with pytest.warns(RuntimeWarning, match=os.strerror(code)):
        cache.store(key(1), *ENTRY)
    assert list(folder.iterdir()) == [file_of(folder, 0)]
    assert cache.fetch(key(0)) == ENTRY


def test_readers_see_whole_entries_among_writers(folder):
    def rewrite(size):
        for _ in range(30):
            cache.store(key(1), size, b"x" * size)
            found, code = cache.fetch(key(1))
            assert len(code) == found

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(rewrite, [1, 1000, 50_000, 200_000]))


def test_the_least_recently_used_entries_go_first(folder):
    (folder / "notes.kernel").write_bytes(b"x" * 50_000)
    abandoned, in_hand = folder / f"{key(1)}.draft", folder / f"{key(2)}.draft"
    for path in abandoned, in_hand:
        path.touch()
    os.utime(abandoned, (1, 1))
    with settings(cache_max_bytes=10_000):
        for number in range(1, 30):
            cache.store(key(number), *ENTRY)
            os.utime(file_of(folder, number), (number, number))
            assert cache.fetch(key(0)) == ENTRY
            assert sum(cache.sizes()) <= 10_000
    assert [number for number in range(30) if cache.fetch(key(number))] == [0, *range(23, 30)]
    assert (folder / "notes.kernel").exists() and in_hand.exists() and not abandoned.exists()


def test_a_limit_of_zero_turns_the_cache_off(folder):
    with settings(cache_max_bytes=0):
        cache.store(key(1), *ENTRY)
        assert cache.fetch(key(0)) is None
    assert list(folder.iterdir()) == [file_of(folder, 0)]


def test_the_key_changes_with_every_part_of_the_compiler(tmp_path, monkeypatch):
    package = tmp_path / "treadle"
    shutil.copytree(
        pathlib.Path(wp.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__")
    )
    monkeypatch.setattr(cache, "__file__", str(package / "_llvm" / "cache.py"))
    monkeypatch.setattr(cache, "_imported_at", time.time() + 3600)
    fingerprint = cache.compiler_fingerprint.__wrapped__
    seen = [fingerprint()]
    for part in "_frontend", "_library", "_types", "_autodiff", "_gpu/routines":
        with open(package / part / "__init__.py", "a") as file:
            file.write("\n")
        seen.append(fingerprint())
    assert fingerprint() == seen[-1]
    monkeypatch.setattr(cache, "_imported_at", time.time() - 60)  # Before those edits.
    assert len({*seen, fingerprint()}) == 7


def test_the_command_shows_the_machine_and_clears_the_cache(folder):
    def treadle(*arguments):
        variables = {"TREADLE_CACHE_DIR": str(folder), "TREADLE_NUM_THREADS": "3"}
        command = [sys.executable, "-m", "treadle", *arguments]
        return subprocess.check_output(command, env={**os.environ, **variables}, text=True)

    facts = dict(line.split(maxsplit=1) for line in treadle().splitlines())
    assert facts["treadle"] == wp.__version__ and facts["threads"].startswith("3;")
    assert facts["cpu"] and "lanes of float32" in facts["simd"]
    assert facts["cache"].startswith(f"{folder}: 1 kernel, 0.0 of 1,024.0 MiB")
    (folder / "notes.txt").touch()
    assert treadle("--clear-cache") == f"deleted 1 kernel from {folder}\n"
    assert [path.name for path in folder.iterdir()] == ["notes.txt"]
