"""The line that a long compile shows on a terminal."""

import os
import pty
import re
import select
import sys

import pytest

import treadle as wp
from support.oracle import load, settings
from treadle import _progress
from treadle._llvm import jit

DRAWN = re.compile(r"\x1b7\x1b\[\?7l\x1b\[K([^\x1b\n]*)\x1b\[\?7h\x1b8")
ERASED = "\x1b[K"

SOURCE = """
    @wp.kernel
    def first(y: wp.array[int]):
        y[0] = 1

    @wp.kernel
    def second(y: wp.array[int]):
        y[0] = 2

    @wp.kernel
    def broken(y: wp.array[int]):
        y[0] = undefined
"""


class Terminal:
    def __init__(self, screen, stream):
        self._screen, self.stream = screen, stream

    def read(self, patience=0.0):
        return os.read(self._screen, 1 << 16).decode() if self._has_more(patience) else ""

    def all(self):
        """A pty may pass text on a little late, so this reads up to a mark."""
        print("$", end="", file=self.stream, flush=True)
        text = ""
        while not text.endswith("$"):
            text += self.read(60)
        return text[:-1]

    def _has_more(self, patience):
        return select.select([self._screen], [], [], patience)[0]


@pytest.fixture
def terminal(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(_progress, "_line", _progress._Line())
    monkeypatch.setattr(_progress, "_SILENT_SECONDS", 0.0)
    monkeypatch.setattr(_progress, "_LONGEST_GAP_SECONDS", 600.0)
    screen, keyboard = pty.openpty()
    with open(keyboard, "w") as stream:
        yield Terminal(screen, stream)
    os.close(screen)


@pytest.fixture
def launch(tmp_path, monkeypatch):
    kernels = load(tmp_path, SOURCE)

    def launch(name, stderr):
        with monkeypatch.context() as patch, settings(cache_max_bytes=0):
            patch.setattr(sys, "stderr", stderr)
            wp.launch(getattr(kernels, name), 1, [wp.zeros(1, dtype=int)])

    return launch


def test_a_run_of_kernels_is_counted_and_the_line_is_gone_between_launches(terminal, launch):
    for number, name in enumerate(["first", "second"], 1):
        launch(name, terminal.stream)
        text = terminal.all()
        assert re.fullmatch(
            rf"treadle: compiling kernel {number} \(\d+ s\): {name}", DRAWN.findall(text)[-1]
        )
        assert text.endswith(ERASED) and not DRAWN.sub("", text).replace(ERASED, "")


def test_the_line_appears_while_one_kernel_is_still_in_llvm(terminal, launch, monkeypatch):
    seen, real = [], jit.object_code

    def slow(*args):
        monkeypatch.setattr(_progress, "_SILENT_SECONDS", 0.0)
        seen.append(terminal.read(60))
        return real(*args)

    monkeypatch.setattr(_progress, "_SILENT_SECONDS", 600.0)
    monkeypatch.setattr(jit, "object_code", slow)
    launch("first", terminal.stream)
    assert "compiling kernel 1" in seen[0] and terminal.all().endswith(ERASED)


def test_the_line_is_erased_ahead_of_an_error(terminal, launch):
    with pytest.raises(wp.CompileError):
        launch("broken", terminal.stream)
    assert terminal.all().endswith(ERASED)


def test_a_short_compile_shows_nothing(terminal, launch, monkeypatch):
    monkeypatch.setattr(_progress, "_SILENT_SECONDS", 600.0)
    launch("first", terminal.stream)
    assert terminal.all() == ""


@pytest.mark.parametrize("quiet", [{"quiet": True}, {"log_level": wp.LOG_WARNING}], ids=str)
def test_the_config_can_ask_for_quiet(terminal, launch, quiet):
    with settings(**quiet):
        launch("first", terminal.stream)
    assert terminal.all() == ""


def test_a_file_gets_nothing(terminal, launch, tmp_path):
    with open(tmp_path / "log", "w") as log:
        launch("first", log)
    assert (tmp_path / "log").read_text() == ""
