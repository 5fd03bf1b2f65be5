"""No name or text can break the generated code, or the message that repeats it."""

import jax
import numpy as np
import pytest

import treadle as wp
from support.jax_kernels import fails_while_running
from support.oracle import floats, load
from treadle import fields

ODD = "é漢🙂 \"q\" 'r' \\ {0} {thread} }{ %s %n \n\r\t\0 */ ; @$"
TEXTS = pytest.mark.parametrize(
    "text", [ODD, "lone \udc80 \ud800 halves"], ids=["odd", "surrogate"]
)

SOURCE = """
    @wp.struct
    class Kö:
        значения: wp.array[float]

    @wp.func(name=TEXT, inline=False)
    def 関数(ξ: wp.array[float], ι: int):
        return ξ[ι]

    @wp.kernel(name=TEXT)
    def ядро(σ: Kö, ι: int, 結果: wp.array[float]):
        assert ι != 1, TEXT
        結果[0] += 関数(σ.значения, ι)
"""


def shown(text):
    """Half of a surrogate pair has no UTF-8, and a NUL would end a message, so both are escaped."""
    return text.encode(errors="backslashreplace").decode().replace("\0", r"\x00")


def odd_kernel(tmp_path, text):
    # Python makes a lone surrogate of each byte in a path that is not UTF-8.
    folder = tmp_path / text.replace("\0", "").replace("/", "").replace("\ud800", "")
    folder.mkdir()
    return load(folder, SOURCE.replace("TEXT", ascii(text))), shown(folder.name)


@TEXTS
def test_names_survive_a_launch_and_its_errors(tmp_path, text):
    module, folder = odd_kernel(tmp_path, text)
    holder, out = module.Kö(wp.array([5.0], dtype=float)), floats(0)
    wp.launch(module.ядро, 1, [holder, 0, out])
    assert out[0] == 5
    with pytest.raises(AssertionError) as failure:
        wp.launch(module.ядро, 1, [holder, 1, out])
    assert str(failure.value).startswith(f"kernel `{shown(text)}` at ")
    assert str(failure.value).endswith(f"ι != 1: {shown(text)}")
    assert folder in str(failure.value)
    with pytest.raises(IndexError, match="index 2 is out of bounds for `ξ`"):
        wp.launch(module.ядро, 1, [holder, 2, out])


@TEXTS
def test_names_stay_out_of_ptx(tmp_path, text):
    ptx = odd_kernel(tmp_path, text)[0].ядро.ptx()
    assert ".entry treadle_" in ptx and ptx.isascii() and "\0" not in ptx and '"q"' not in ptx


@TEXTS
def test_names_survive_jax_and_its_derivatives(text):
    @wp.kernel(name=text)
    def square(ξ: wp.array[float], 結果: wp.array[float]):
        assert ξ[wp.tid()] > 0.0, text
        結果[wp.tid()] = ξ[wp.tid()] * ξ[wp.tid()]

    function = wp.jax_kernel(square)
    assert jax.jit(jax.grad(lambda x: function(x)[0].sum()))(floats(3)).tolist() == [6]
    with fails_while_running("assertion failed"):
        jax.block_until_ready(function(floats(-1)))


@TEXTS
def test_a_dimension_may_have_any_name(text):
    @wp.kernel
    def shift(source: wp.array[float], out: wp.array[float]):
        out[wp.tid()] = source[wp.tid() + 1]

    axis = fields.Dimension(text)
    source, out = (fields.as_field([axis], np.float32(x)) for x in ([1, 2, 3], [0, 0, 0]))
    wp.launch(shift, fields.domain({axis: 2}), [source, out])
    assert out.asnumpy().tolist() == [2, 3, 0]
    with pytest.raises(IndexError) as failure:
        wp.launch(shift, fields.domain({axis: 3}), [source, out])
    assert shown(text) in str(failure.value)


@TEXTS
def test_any_text_is_printed_as_it_is(capfd, text):
    format = text.replace("%", "%%") + "%s %d"

    @wp.kernel
    def show(n: int):
        print(text, n)
        wp.printf(format, text, n)

    wp.launch(show, 1, [7])
    assert capfd.readouterr().out == shown(f"{text} 7\n{text}{text} 7").replace(r"\x00", "\0")


@pytest.mark.parametrize(
    "arguments",
    [
        '"%d"',
        '"", n',
        '"%", n',
        '"%f", n',
        '"%s", n',
        '"%d", "text"',
        '"%d", 1.5',
        '"%f", wp.vec3()',
        '"%d", (n, n)',
        '"%d", None',
        '"%1$d", n',
        '"%٣d", n',
        '"%\\0", n',
        '"%99999d", n',
        '"%999999999999s", "text"',
        '"%.999999999999s", "text"',
        '"%d", 2**70',
        "n",
    ],
)
def test_a_format_that_does_not_fit_is_a_compile_error(tmp_path, arguments):
    kernel = load(tmp_path, f"@wp.kernel\ndef k(n: int):\n    wp.printf({arguments})").k
    with pytest.raises(wp.CompileError, match=r"\.py:3:"):
        wp.launch(kernel, 1, [1])
