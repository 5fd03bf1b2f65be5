"""A kernel keeps the number that it first read, and a warning names one that has changed."""

import subprocess
import sys
import warnings
import weakref

import pytest

import treadle as wp
from support.cells import Cells, launched
from treadle._frontend import changed_globals

KERNEL = "@wp.kernel\ndef kernel(out: wp.array[float]):\n    out[0] = {}\nlaunched(kernel)\n"


@pytest.fixture
def cells(monkeypatch):
    monkeypatch.setattr(changed_globals, "_watched", weakref.WeakValueDictionary())
    made = Cells()
    made.run("""
        import types
        DT, TABLE, UP, config = 0.5, [1.0], wp.vec2(1.0), types.SimpleNamespace(step=1.0)

        @wp.func
        def helper():
            return DT
    """)
    return made


def warned():
    with warnings.catch_warnings(record=True, action="always") as caught:
        changed_globals.warn()
    return [str(each.message) for each in caught]


@pytest.mark.parametrize(
    "use, change, message",
    [
        ("DT", "DT = 2.0", "`DT` is now 2.0, but kernel `kernel` keeps the value"),
        ("helper()", "DT = 2.0", "`DT` is now 2.0"),
        ("TABLE[0]", "TABLE[0] = 2.0", "`TABLE` is now [2.0]"),
        ("UP.x", "UP[0] = 2.0", "`UP` is now vec2f([2.0, 1.0])"),
        ("config.step", "config.step = 2.0", "`config.step` is now 2.0"),
        ("config.step", "config = types.SimpleNamespace(step=2.0)", "`config.step` is now 2.0"),
    ],
)
def test_it_is_named_once(cells, use, change, message):
    cells.run(KERNEL.format(use))
    before = launched(cells.kernel)
    assert warned() == []
    cells.run(change)
    (only,) = warned()
    assert only.startswith(message)
    assert warned() == [] and launched(cells.kernel) == before


@pytest.mark.parametrize(
    "use, change",
    [
        ("DT", "DT = 1 / 2"),
        ("DT", "del DT"),
        ("DT", "old = kernel; DT = 2.0\n" + KERNEL.format("DT")),
        ("wp.static(DT)", "DT = 2.0"),
        ("helper()", "DT = 2.0\n@wp.func\ndef helper():\n    return DT"),
        ("1.0", "DT = 2.0; helper()"),
        ("1.0", "wp.map(lambda x: x * config.step, wp.ones(1)); config.step = 2.0"),
    ],
)
def test_nothing_is_said_where_no_kernel_is_misled(cells, use, change):
    cells.run(KERNEL.format(use))
    cells.run(change)
    assert warned() == []


def test_a_helper_that_its_own_cell_defines_again_is_named(cells):
    helper = "@wp.func\ndef f(x: {}):\n    return 1.0\n"
    cells.run(helper.format("float") + KERNEL.format("f(0.0)") + helper.format("int"))
    assert warned() == []
    cells.run(helper.format("float") + KERNEL.format("f(0.0)") + helper.format("float"))
    assert [each[:21] for each in warned()] == ["`f` was defined again"]


def test_a_script_is_told_at_exit(tmp_path):
    script = tmp_path / "script.py"
    launch = "wp.launch(kernel, 1, [wp.zeros(1)])"
    text = KERNEL.format("DT").replace("launched(kernel)", launch)
    script.write_text(f"import treadle as wp\nDT = 1.0\n{text}DT = 2.0\n{launch}")
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert "script.py:5: RuntimeWarning: `DT` is now 2.0" in done.stderr


def test_a_captured_variable_is_named(cells):
    number = 1.0

    @wp.kernel
    def read(out: wp.array[float]):
        out[0] = number

    launched(read)
    number = 2.0
    assert [each[:19] for each in warned()] == ["`number` is now 2.0"]


def test_a_derivative_that_was_replaced_is_forgotten(cells):
    rule = "@wp.func_jvp(same)\ndef _(x: float, dx: float):\n    return DT * dx\n"
    cells.run("@wp.func\ndef same(x: float):\n    return x")
    cells.run(rule + KERNEL.format("same(out[0])"))
    cells.run("DT = 2.0\n" + rule)
    assert warned() == []
