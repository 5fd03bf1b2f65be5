"""Cells that are run again, magics and `%autoreload`, in a real IPython kernel."""

import os
import time

START = """
import treadle as wp

def launched(kernel, *inputs):
    wp.launch(kernel, 1, [*inputs, out := wp.zeros(1)])
    return out.list()[0]
"""
HELPER = "@wp.func\ndef helper(x: float):\n    return {} * x\n"
KERNEL = "@wp.kernel\ndef kernel(out: wp.array[float]):\n    out[0] = {}\n"


def test_cells_that_are_run_again(notebook):
    for cell in START, HELPER.format(2.0), "C = 10.0", KERNEL.format("C + helper(1.0)"):
        notebook.run(cell)
    assert notebook.value("launched(kernel)") == "12.0"
    assert notebook.value(HELPER.format(3.0) + "launched(kernel)") == "13.0"
    notebook.run("%%time\n@wp.func\ndef helper(x: float, y: float = 4.0):\n    return x * y")
    assert notebook.value("launched(kernel)") == "14.0"
    notebook.run(HELPER.format(5.0) + "@wp.func\ndef helper(v: wp.vec2):\n    return 6.0")
    assert notebook.value("launched(kernel), helper(wp.vec2())") == "(15.0, 6.0)"

    assert "`C` is now 20.0, but kernel `kernel` keeps" in notebook.run("C = 20.0").warned
    outputs = notebook.run("launched(kernel)")
    assert (outputs.shown["text/plain"], outputs.warned) == ("15.0", "")
    outputs = notebook.run("C = 30.0\n" + KERNEL.format("C") + "launched(kernel)")
    assert (outputs.shown["text/plain"], outputs.warned) == ("30.0", "")


def test_kernels_in_magics(notebook):
    notebook.run(f"%%time\n{START}{KERNEL.format(1.0)}assert launched(kernel) == 1")
    magics = "%%time", "%%capture", "%%timeit -n1 -r2", "%%prun -q", "%%capture\n%%time"
    for number, magic in enumerate(magics):
        cell = f"{magic}\n\n{HELPER.format(number)}{KERNEL.format('wp.abs(helper(-1.0))')}"
        notebook.run(cell + "globals()['seen'] = launched(kernel)")
        assert notebook.value("seen") == f"{number}.0", magic

    for sign in "-", "+":
        factory = (
            f"def make(c):\n  @wp.kernel\n  def k(out: wp.array[float]):\n    out[0] = {sign}c"
        )
        notebook.run(f"%%time\n{factory}\n  return k")
        notebook.run("makers = [*globals().get('makers', []), make]")
    assert notebook.value("[launched(each(2.0)) for each in makers]") == "[-2.0, 2.0]"
    notebook.run("%time y = wp.map(lambda x: x + 2.0, wp.ones(1))")
    assert notebook.value("y.list()") == "[3.0]"

    notebook.run("%%time\n" + KERNEL.format("mistake"))
    cell = "%%time\ntry:\n    launched(kernel)\nexcept wp.CompileError as error:\n    print(error)"
    assert "out[0] = mistake" in notebook.run(cell).printed


MODULE = """
import treadle as wp

GAIN = 2.0

@wp.struct
class Body:
    mass: float = 1.0

@wp.func
def helper(x: float):
    return GAIN * x

@wp.kernel
def scale(x: wp.array[float], out: wp.array[float]):
    out[0] = helper(x[0]) + Body().mass

def make():
    @wp.kernel
    def made(out: wp.array[float]):
        out[0] = 7.0
    return made

call, product = wp.jax_kernel(scale), make()
"""


def test_autoreload(notebook, tmp_path):
    path, text, clock = tmp_path / "physics.py", MODULE, time.time()

    def edit(old, new):
        nonlocal text, clock
        assert old in text
        text, clock = text.replace(old, new), clock + 10
        path.write_text(text)
        os.utime(path, (clock, clock))

    path.write_text(text)
    notebook.run("%load_ext autoreload\n%autoreload 2")
    notebook.run(START + "import physics, numpy as np\nfrom physics import *")
    notebook.run("bodies, x = wp.array([Body()] * 2, Body), np.ones(1, np.float32)")

    def results():
        ways = "launched(scale, x), float(call(x)[0][0]), float(physics.call(x)[0][0])"
        outputs = notebook.run(f"{{{ways}}}")
        assert outputs.warned == ""
        return outputs.shown["text/plain"]

    assert results() == "{3.0}"
    for old, new, expected in [
        ("GAIN * x", "GAIN * x * 10.0", 21),
        ("GAIN = 2.0", "GAIN = 3.0", 31),
        ("+ Body()", "- Body()", 29),
        ("float = 1.0", "float = 2.0", 28),
        ("    mass: float", "    speed: wp.vec3\n    mass: float", 28),
    ]:
        edit(old, new)
        assert results() == f"{{{expected}.0}}", new
    assert notebook.value("Body is physics.Body, bodies.list()[1].mass") == "(True, 1.0)"

    edit("= 7.0", "= 8.0")
    assert notebook.value("launched(product), launched(make())") == "(8.0, 8.0)"
    edit("def make", KERNEL.format(9.0) + "def make")
    assert notebook.value("launched(physics.kernel)") == "9.0"
    edit("(x: wp.array[float], out", "(y: float, x: wp.array[float], out")
    assert notebook.value("launched(scale, 0.0, x)") == "28.0"


def test_what_cells_show(notebook):
    notebook.run(START + KERNEL.format(1.0))
    assert notebook.value("kernel.explain()") == notebook.run("print(kernel.explain(), end='')")[0]
    shown = notebook.run("wp.ones(2)").shown
    assert shown["text/plain"] == "array(shape=(2,), dtype=float32)\n0  1.0\n1  1.0"
    assert "<td>1.0</td>" in shown["text/html"]
    assert notebook.value("[wp.ones(2)]") == "[array(shape=(2,), dtype=float32)]"
    assert notebook.run("wp.array").warned == notebook.run("wp.array[float]").warned == ""
